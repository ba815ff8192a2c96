"""Time commands and playback on a ROS 2 bag and on a directory of the same scans.

Usage: python -m benchmarks.drives SEMANTICKITTI [SWEEPS...]
"""

import argparse
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.timing import (
    create_temporary_home,
    measure_seconds,
    open_browser,
    print_timing,
    run_squall,
    serve_dashboard,
)
from db.home import Home
from engine.datasets import open_dataset
from squall.drives.triage_runs import list_triage_runs
from tests.support.drives import to_rows, write_recording, write_scan_directory


def measure_playback_rate(url: str, run_id: int, sweep_count: int) -> float:
    """Play the triaged drive `run_id` to its end in a browser, and return the sweeps per second."""
    with open_browser() as page:
        page.goto(f"{url}/inspect?source=Drive&run={run_id}")
        page.locator("canvas[data-drawn]").wait_for()
        page.get_by_role("button", name="Play").click()
        start_time = time.perf_counter()
        page.wait_for_function("location.search.includes('sweep=')", polling=20, timeout=0)  # set once it has stopped
        return (sweep_count - 1) / (time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kitti")
    parser.add_argument("sweeps", nargs="*", type=int, default=[20, 200])
    arguments = parser.parse_args()
    frames = open_dataset("semantickitti", arguments.kitti)["train"][:10] + open_dataset("streets", "")["val"][:10]
    scans = [to_rows(frame.read()) for frame in frames]
    for sweep_count in arguments.sweeps:
        print(f"{sweep_count} sweeps, half real and half simulated:")
        with create_temporary_home() as directory:
            sweeps = list(islice(cycle(scans), sweep_count))
            drives: dict[str, Path] = {"directory": write_scan_directory(directory / "scans", sweeps)}
            drives["ROS 2 bag"] = write_recording(directory, "mcap", sweeps)
            run_squall("segment", drives["directory"] / "000000.bin", "-o", directory / "first")  # compiles the kernels
            for command in (["scan", "info"], ["segment"], ["triage"]):
                for name, drive in drives.items():
                    options = ["-o", directory / f"labels of {name}"] if command == ["segment"] else []
                    print_timing(
                        f"{command[0]}, {name}", [measure_seconds(partial(run_squall, *command, drive, *options))]
                    )
            with serve_dashboard("web") as (url, _):
                for name, (job, _) in zip(drives, reversed(list_triage_runs(Home())), strict=True):
                    print(
                        f"  Playing the {name}: {measure_playback_rate(url, job.id, sweep_count):.1f} sweeps a second"
                    )


if __name__ == "__main__":
    main()
