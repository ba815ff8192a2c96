"""Time whole commands on a CPU, alternating between this checkout and a baseline checkout.

Usage: python -m benchmarks.against_release CHECKOUT SEMANTICKITTI [segment] [evaluate] [sharing]
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import SQUALL, measure_seconds

STEP_COUNT = 12
TRAIN_COMMAND = "train --method=dguil --source=kitti --target=kitti --json --set=steps="


class Checkout:
    """Runs the commands of the source tree at `path`, with a separate home in `directory`."""

    def __init__(self, name: str, path: Path, directory: Path, kitti_root: Path) -> None:
        self.name = name
        self.directory = directory
        self.kitti_root = kitti_root
        self.environment = os.environ | {"PYTHONPATH": str(path.resolve()), "SQUALL_HOME": str(directory / "home")}
        directory.mkdir()
        self.run_command(f"dataset add kitti {kitti_root} --kind=semantickitti --json")

    def run_command(self, command: str) -> Any:
        """Run `squall command` and return its parsed JSON output."""
        return json.loads(subprocess.check_output([SQUALL, *command.split()], env=self.environment, cwd=self.directory))

    def time_segment(self, scan_count: int) -> float:
        """Return the seconds that `squall segment` takes on a directory of `scan_count` scans."""
        scan_directory = self.directory / f"scans{scan_count}"
        scan_directory.mkdir(exist_ok=True)
        source_paths = sorted(self.kitti_root.rglob("*.bin"))
        for index in range(scan_count):
            shutil.copy(source_paths[index % len(source_paths)], scan_directory / f"{index}.bin")
        command = f"segment {scan_directory} --model=starter -o out{scan_count} --json"
        return measure_seconds(lambda: self.run_command(command))

    def time_evaluate(self, options: str) -> float:
        """Return the seconds that `squall evaluate` takes with the extra `options`."""
        return measure_seconds(lambda: self.run_command(f"evaluate starter --target=kitti {options} --json"))

    def time_training_step(self) -> float:
        """Return the seconds per step that a run records, which exclude start-up and scoring."""
        model_name = self.run_command(f"{TRAIN_COMMAND}{STEP_COUNT}")["model"]
        query = "SELECT training_seconds FROM models WHERE name = ?"
        with closing(sqlite3.connect(self.directory / "home/squall.db")) as database:
            return database.execute(query, [model_name]).fetchone()[0] / STEP_COUNT


@contextmanager
def _run_in_background(command: list[str], **options: Any) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.terminate()


def compare_checkouts(title: str, checkouts: list[Checkout], measure: Callable[[Checkout], float]) -> None:
    """Print the seconds that `measure` returns for the baseline and for the candidate, and their ratio."""
    baseline, candidate = map(measure, checkouts)
    speedup = baseline / candidate
    print(f"{title}: baseline {baseline:.3f} s, candidate {candidate:.3f} s, {speedup:.2f} times as fast", flush=True)


def time_cpu_contention(checkout: Checkout) -> None:
    """Print the time of a training step, and its slowdown beside a busy loop and beside a second run."""
    checkout.time_training_step()  # compiles the training kernels
    idle_seconds = checkout.time_training_step()
    with _run_in_background([sys.executable, "-c", "while True: pass"]):
        busy_loop_slowdown = checkout.time_training_step() / idle_seconds
    second_run = [SQUALL, *f"{TRAIN_COMMAND}100000".split()]
    with _run_in_background(second_run, env=checkout.environment, cwd=checkout.directory):
        second_run_slowdown = checkout.time_training_step() / idle_seconds
    print(
        f"A step of the {checkout.name}: {idle_seconds:.3f} s; "
        f"{busy_loop_slowdown:.2f}x beside a busy core, {second_run_slowdown:.2f}x beside a run"
    )


def _time_additional_scan(checkout: Checkout) -> float:
    return (checkout.time_segment(44) - checkout.time_segment(4)) / 40


def _time_additional_pass(checkout: Checkout) -> float:
    return (checkout.time_evaluate("--weather=all") - checkout.time_evaluate("")) / 90


def main() -> None:
    baseline_path, kitti_root, *sections = sys.argv[1:]
    sections = sections or ["segment", "evaluate", "sharing"]
    paths = {"baseline": Path(baseline_path), "candidate": Path(__file__).parents[1]}
    with tempfile.TemporaryDirectory() as directory:
        checkouts = [
            Checkout(name, path, Path(directory, name), Path(kitti_root).resolve()) for name, path in paths.items()
        ]
        for checkout in checkouts:
            checkout.time_segment(4)  # compiles the kernels
        # Both measure a difference of two commands, which cancels the start-up time.
        if "segment" in sections:
            compare_checkouts("segment, each further scan", checkouts, _time_additional_scan)
        if "evaluate" in sections:
            compare_checkouts("evaluate, each pass", checkouts, _time_additional_pass)
        if "sharing" in sections:
            for checkout in checkouts:
                time_cpu_contention(checkout)


if __name__ == "__main__":
    main()
