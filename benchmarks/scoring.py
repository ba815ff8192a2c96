"""Time `squall score` against a plain NumPy loop. Usage: python -m benchmarks.scoring SEQUENCE [SCANS]

SEQUENCE is a labelled SemanticKITTI directory. Its frames are copied, with a few wrong labels, until there are SCANS.
"""

import shutil
import sys
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.timing import create_temporary_home, measure_seconds, print_timing, run_squall
from engine.classes import SEMANTIC_KITTI
from engine.datasets.description import load_built_in_kind


def write_predictions(sequence: Path, directory: Path, scan_count: int) -> None:
    """Copy `scan_count` frames of `sequence` to `directory`, with predictions that change 20% of the labels."""
    rng = np.random.default_rng(0)
    for name in ("velodyne", "labels", "predictions"):
        (directory / name).mkdir(parents=True)
    for index, scan_path in zip(range(scan_count), cycle(sequence.glob("velodyne/*.bin"))):
        shutil.copyfile(scan_path, directory / f"velodyne/{index:06d}.bin")
        labels = np.fromfile(sequence / f"labels/{scan_path.stem}.label", "<u4")
        labels.tofile(directory / f"labels/{index:06d}.label")
        error_mask = np.repeat(rng.random(len(labels) // 8 + 1) < 0.2, 8)[: len(labels)]
        predictions = np.where(error_mask, SEMANTIC_KITTI.export_ids[14], labels & 0xFFFF)
        predictions.tofile(directory / f"predictions/{index:06d}.label")


def score_with_numpy(directory: Path) -> None:
    """Sum a confusion matrix. This reads no scan and stores nothing, so it does less than `squall score`."""
    label_map = load_built_in_kind("semantickitti").build_label_map()
    lookup = np.minimum(np.frombuffer(label_map.lookup, np.uint8), len(SEMANTIC_KITTI)).astype(np.int32)
    confusion = np.zeros((len(SEMANTIC_KITTI) + 1,) * 2, np.int64)
    for path in sorted(directory.glob("labels/*.label")):
        truth = lookup[np.fromfile(path, np.int32) & 0xFFFF]
        predicted = lookup[np.fromfile(directory / "predictions" / path.name, np.int32) & 0xFFFF]
        np.add.at(confusion, (predicted, truth), 1)


def main() -> None:
    scan_count = int(sys.argv[2]) if sys.argv[2:] else 4071
    with create_temporary_home() as root:
        directory = root / "sequences/08"
        single_scan_directory = root / "tiny/08"
        write_predictions(Path(sys.argv[1]), directory, scan_count)
        write_predictions(Path(sys.argv[1]), single_scan_directory, 1)
        for name, path in {"full": directory, "tiny": single_scan_directory}.items():
            run_squall("dataset", "add", name, path, "--kind=semantickitti")
        operations = [
            partial(score_with_numpy, directory),
            partial(run_squall, "score", directory, "--target=full", "--name=a"),
            partial(run_squall, "score", single_scan_directory, "--target=tiny", "--name=a"),
        ]
        rounds = [[measure_seconds(operation) for operation in operations] for _ in range(6)]
        loop_durations, command_durations, startup_durations = np.array(rounds[1:]).T  # the first round warms up
        print(f"Scoring {scan_count:,} prediction files:")
        print_timing("the plain loop, in a running interpreter", list(loop_durations))
        durations_by_title = {
            "squall score, as a whole command": command_durations,
            "less what it takes on one scan": command_durations - startup_durations,
        }
        for title, durations in durations_by_title.items():
            print_timing(title, list(durations), f"{np.median(loop_durations) / np.median(durations):.1f}x")


if __name__ == "__main__":
    main()
