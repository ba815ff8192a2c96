"""Check and time the Triton backend on a GPU. Usage: python -m benchmarks.gpu [SEMANTICKITTI]

Without SEMANTICKITTI it simulates its scans. It needs only engine/, with torch, Triton, NumPy, Numba, pydantic,
platformdirs, safetensors and xxhash. With spconv-triton installed it times that too. Without a GPU,
`TRITON_INTERPRET=1 python -m benchmarks.gpu --smoke-test` runs the same steps on a tiny input, with meaningless times.
"""

import argparse
import math
import tempfile
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers import PeerNet, SpconvAdapter
from benchmarks.workload import SquallNet, Workload, measure_device_seconds, measure_median_seconds
from engine.classes import SEMANTIC_KITTI
from engine.datasets import open_dataset
from engine.datasets.base import Frame
from engine.models.checkpoint import build_network
from engine.models.network import NetworkSegmenter
from engine.networks.inputs import Voxels, stack_voxels
from engine.networks.runtime import Runtime
from engine.recipe import Recipe, Training, resolve_recipe
from engine.scoring.evaluation import evaluate
from engine.sparse.triton_backend import TritonBackend
from engine.training.dataloader import build_training_voxels
from engine.training.trainer import Trainer
from engine.training.uncertainty_parity import check_runtime_uncertainty

FRAME_COUNT = 32
SMOKE_TEST_OVERRIDES = {"width": 0.125, "max_voxels": 100, "batch_size": 1, "steps": 2, "voxel_size": 0.5}


def write_simulated_frames(directory: Path, frame_count: int) -> list[Frame]:
    """Write simulated scans to `directory` and return their frames, so that loading costs as much as SemanticKITTI."""
    for name in ("velodyne", "labels"):
        (directory / "00" / name).mkdir(parents=True)
    for index, frame in enumerate(open_dataset("streets", "")["train"][:frame_count]):
        scan = frame.read()
        np.column_stack([scan.xyz, scan.intensity]).tofile(directory / f"00/velodyne/{index:06d}.bin")
        SEMANTIC_KITTI.export_ids[scan.labels].tofile(directory / f"00/labels/{index:06d}.label")
    return open_dataset("semantickitti", str(directory))["train"]


def check_parity(runtime: Runtime, recipe: Recipe, voxels: Voxels) -> None:
    """Print the error of `runtime` against the torch backend. Raises ParityError if it is too large."""
    error = runtime.check(build_network(recipe).to(runtime.device), voxels, recipe)
    check_runtime_uncertainty(runtime)
    print(f"Parity with torch in {runtime.dtype}: training and inference within {error:.1e}", flush=True)


def time_training(runtime: Runtime, recipe: Recipe, frames: list[Frame]) -> bool:
    """Print the times of a DGUIL step and of an evaluated scan. Return whether the loss decreased."""
    trainer = Trainer(Training(method="dguil", options={}, preset="paper", recipe=recipe, seed=0), runtime)
    steps = trainer.run(frames)
    warmup_step_count = math.ceil(recipe.steps / 4)
    timed_step_count = recipe.steps - warmup_step_count
    list(islice(steps, warmup_step_count))
    early_loss = trainer.read_losses()["segmentation"]
    step_seconds = measure_device_seconds(lambda: list(islice(steps, timed_step_count))) / timed_step_count
    late_loss = trainer.read_losses()["segmentation"]
    print(
        f"DGUIL with teacher and loading: {step_seconds * 1e3:.1f} ms a step; "
        f"loss {early_loss:.2f}, then {late_loss:.2f}",
        flush=True,
    )
    segmenter = NetworkSegmenter(trainer.net.eval(), trainer.training, runtime.get_validation_runtime())
    if runtime.device.type == "cuda":  # a whole scan would take the interpreter hours
        scans = list(islice(cycle(frames), 4 * FRAME_COUNT))
        scan_seconds = measure_median_seconds(lambda: evaluate(segmenter, scans), 3) / len(scans)
        print(f"Evaluation with loading and scoring: {scan_seconds * 1e3:.1f} ms a scan", flush=True)
    return late_loss < early_loss


def compare_engines(runtime: Runtime, batch: Voxels, one_scan: Voxels) -> None:
    """Print inference and training times in half precision, interleaved so that changes in load affect all engines."""
    engines = {
        "Squall": (
            Workload(SquallNet(runtime.backend), one_scan, "cuda", runtime.dtype).run_inference,
            Workload(SquallNet(runtime.backend), batch, "cuda", runtime.dtype).run_training_step,
        )
    }
    if find_spec("spconv_triton"):
        peer = SpconvAdapter("spconv_triton")
        # It follows autocast only in training, so for inference its weights and input are cast beforehand.
        half_scan = one_scan._replace(features=one_scan.features.astype(np.float16))
        engines["spconv-triton"] = (
            Workload(PeerNet(peer).half(), half_scan, "cuda", torch.float32).run_inference,
            Workload(PeerNet(peer), batch, "cuda", torch.float16).run_training_step,
        )
    rounds = [[[measure_median_seconds(task, 10) for task in tasks] for tasks in engines.values()] for _ in range(5)]
    medians = np.median(rounds, 0)
    for name, seconds in zip(engines, medians, strict=True):
        print("{}: inference {:.2f} ms, training step {:.2f} ms".format(name, *seconds * 1e3), flush=True)
    if len(medians) > 1:
        print("Ratios: inference {:.2f}x, training step {:.2f}x".format(*medians[1] / medians[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kitti", nargs="?")
    parser.add_argument("--smoke-test", action="store_true")
    arguments = parser.parse_args()
    is_smoke_test = arguments.smoke_test
    if not is_smoke_test and not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU.")
    device = torch.device("cpu" if is_smoke_test else "cuda")
    backend = TritonBackend()
    runtime = Runtime(device, "triton", backend, torch.float16 if is_smoke_test else backend.get_half_dtype(device))
    recipe = resolve_recipe("paper", 1, SMOKE_TEST_OVERRIDES if is_smoke_test else {"steps": 400})
    rng = np.random.default_rng(0)
    print(runtime)
    with tempfile.TemporaryDirectory() as directory:
        if arguments.kitti:
            frames = open_dataset("semantickitti", arguments.kitti)["train"][:FRAME_COUNT]
        else:
            frames = write_simulated_frames(Path(directory), 1 if is_smoke_test else FRAME_COUNT)
        scans = [build_training_voxels(frame.read(), recipe, rng) for frame in frames[: recipe.batch_size]]
        for dtype in (runtime.dtype, torch.float32):
            check_parity(Runtime(device, "triton", backend, dtype), recipe, stack_voxels(scans))
        has_loss_decreased = time_training(runtime, recipe, frames)
    if not is_smoke_test:
        if not has_loss_decreased:
            raise SystemExit("The loss did not decrease during training.")
        print(f"Batch of {sum(len(scan.keys) for scan in scans):,} voxels")
        compare_engines(runtime, stack_voxels(scans), scans[0])


if __name__ == "__main__":
    main()
