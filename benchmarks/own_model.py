"""Time Squall's overhead on a model file. Usage: python -m benchmarks.own_model MODEL.py SCANS [PYTHON]"""

import subprocess
import sys
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks.timing import create_temporary_home, measure_seconds, print_timing, run_squall

# The baseline: read each scan, call the model, and save its labels.
PLAIN_LOOP = """
import pathlib, runpy, sys
import numpy as np
segment = runpy.run_path(sys.argv[1])["segment"]
for path in sorted(pathlib.Path(sys.argv[2]).glob("*.bin")):
    output = np.asarray(segment(np.fromfile(path, "<f4").reshape(-1, 4)))
    (output.argmax(1) if output.ndim == 2 else output).astype("<u4").tofile(f"{sys.argv[3]}/{path.stem}.label")
"""
SCAN_COUNTS = (30, 200)
ROUND_COUNT = 3


def main() -> None:
    model_path = Path(sys.argv[1]).absolute()
    source_paths = sorted(Path(sys.argv[2]).absolute().rglob("*.bin"))
    python = sys.argv[3] if sys.argv[3:] else sys.executable
    with create_temporary_home() as directory:
        run_squall("model", "add", "mine", model_path, f"--python={python}")
        loop_medians = []
        squall_medians = []
        for scan_count in SCAN_COUNTS:
            scan_directory = directory / f"scans{scan_count}"
            output_directory = directory / f"out{scan_count}"
            scan_directory.mkdir()
            output_directory.mkdir()
            for index, source_path in zip(range(scan_count), cycle(source_paths)):
                (scan_directory / f"{index:06d}.bin").symlink_to(source_path)
            loop_command = [python, "-c", PLAIN_LOOP, model_path, scan_directory, output_directory]
            run_loop = partial(subprocess.check_call, loop_command, cwd=model_path.parent)
            run_segment = partial(run_squall, "segment", scan_directory, "--model=mine", "-o", output_directory)
            loop_durations = []
            squall_durations = []
            for _ in range(ROUND_COUNT):
                loop_durations.append(measure_seconds(run_loop))
                squall_durations.append(measure_seconds(run_segment))
            loop_medians.append(median(loop_durations))
            squall_medians.append(median(squall_durations))
            overhead = squall_medians[-1] / loop_medians[-1] - 1
            print_timing(f"{scan_count} scans, a plain loop", loop_durations)
            print_timing(f"{scan_count} scans, squall segment", squall_durations, f"{overhead:+.0%}")
        marginal_overhead = (squall_medians[1] - squall_medians[0]) / (loop_medians[1] - loop_medians[0]) - 1
        print(f"For each further scan: {marginal_overhead:+.0%}")


if __name__ == "__main__":
    main()
