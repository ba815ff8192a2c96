"""Time data loading and whole training steps. Usage: python -m benchmarks.pipeline SCAN.bin...

The first scan must be in SemanticKITTI's layout, with its labels.
"""

import argparse
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.workload import measure_device_seconds, measure_median_seconds
from engine.datasets import open_dataset
from engine.methods import find_method_files
from engine.models.checkpoint import read_checkpoint
from engine.models.header import STARTER, STARTER_FILE
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.inputs import Voxels
from engine.networks.runtime import start_runtime
from engine.recipe import Training, resolve_recipe
from engine.scans.standalone import read_scan_bytes
from engine.training.dataloader import StepDataset
from engine.training.trainer import Trainer

SAMPLE_COUNT = 20


def _load_samples(dataset: StepDataset) -> list[list[Voxels]]:
    return [dataset._load_sample(step, 0) for step in range(SAMPLE_COUNT)]


def time_loading(scan_directory: Path) -> None:
    """Print each method's time to load one training sample."""
    print("\nReading, augmenting and voxelising a training scan with the paper preset, on one core:")
    frames = open_dataset("semantickitti", str(scan_directory))["train"]
    for method in find_method_files():
        recipe = resolve_recipe("paper", 1)
        dataset = StepDataset(frames, Training(method=method, options={}, preset="paper", recipe=recipe, seed=0))
        mean = measure_median_seconds(partial(_load_samples, dataset), 3) / SAMPLE_COUNT
        print(f"  {method:16}{mean * 1e3:6.1f} ms")


def time_simulation() -> None:
    """Print the time to simulate one scan of the streets dataset."""
    frames = open_dataset("streets", "")["train"]
    indices = count()
    print(f"\nMaking a street: {measure_median_seconds(lambda: frames[next(indices)].read(), 40) * 1e3:6.1f} ms")


def compare_precisions(scan_paths: list[Path]) -> None:
    """Print the fraction of each scan's labels that are equal in fp32 and in mixed precision."""
    print("\nLabels of the starter model that stay the same in mixed precision:")
    checkpoint = read_checkpoint(STARTER_FILE.read_bytes(), STARTER)
    net = checkpoint.build_predictor()
    training = checkpoint.header.training
    for path in scan_paths:
        scan = read_scan_bytes(path.read_bytes(), path.name).scan
        runtimes = (start_runtime(Compute(precision=precision), False) for precision in ("fp32", "mixed"))
        fp32_labels, mixed_labels = (NetworkSegmenter(net, training, runtime)(scan).labels for runtime in runtimes)
        print(f"  {path.name:16}{np.mean(fp32_labels == mixed_labels):8.2%}")


def time_steps(scan_directory: Path) -> None:
    """Print each method's time for a training step at two batch sizes."""
    print("\nA training step with the quick preset, loading included, and with ten times the batch:")
    frames = open_dataset("semantickitti", str(scan_directory))["train"]
    for method in find_method_files():
        durations = []
        for batch_size, repeat_count in ((2, 9), (20, 1)):
            recipe = resolve_recipe("quick", 1, {"batch_size": batch_size})
            training = Training(method=method, options={}, preset="quick", recipe=recipe, seed=0)
            steps = Trainer(training, start_runtime(Compute(), training=True)).run(frames)
            durations.append(measure_median_seconds(partial(next, steps), repeat_count))
        print(f"  {method:16}{durations[0]:6.2f} s{durations[1]:6.2f} s", flush=True)


def compare_networks(scan_directory: Path, round_count: int = 20) -> None:
    """Print the mean step time of three combinations of method and backbone, measured in interleaved rounds."""
    print("\nA step with the quick preset, interleaved, and its ratio to DGUIL's on MinkUNet:")
    frames = open_dataset("semantickitti", str(scan_directory))["train"]
    steps_by_name = {}
    for method, backbone in (("dguil", "minkunet"), ("dguil", "spvcnn"), ("grc", "minkunet")):
        recipe = resolve_recipe("quick", 1, {"backbone": backbone})
        training = Training(method=method, options={}, preset="quick", recipe=recipe, seed=0)
        steps_by_name[f"{method} on {backbone}"] = Trainer(training, start_runtime(Compute(), training=True)).run(
            frames
        )
    rounds = [
        [measure_device_seconds(partial(next, steps)) for steps in steps_by_name.values()]
        for _ in range(round_count + 2)
    ]
    means = np.mean(rounds[2:], 0)  # the first steps load kernels
    for name, mean in zip(steps_by_name, means, strict=True):
        print(f"  {name:20}{mean:6.2f} s{mean / means[0]:6.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    scan_paths = parser.parse_args().scans
    time_loading(scan_paths[0].parent)
    time_simulation()
    compare_precisions(scan_paths)
    time_steps(scan_paths[0].parent)
    compare_networks(scan_paths[0].parent)


if __name__ == "__main__":
    main()
