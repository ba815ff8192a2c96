"""Time fingerprinting a large dataset and queueing a large study on it. Usage: python -m benchmarks.planning"""

import time
from functools import partial

from benchmarks.timing import create_temporary_home, measure_seconds, print_timing, run_squall
from db.file_digests import MIN_FILE_AGE_SECONDS
from tests.support.scans import make_synthetic_scan, write_frame

SCAN_COUNT_BY_SEQUENCE = {"00": 19_000, "08": 4000}
STUDY_ARGUMENTS = ["study", "dguil", "--source=many", "--target=many", "--seeds=20"]
GRID_OPTION = f"--grid=steps={','.join(map(str, range(1, 201)))}"


def main() -> None:
    with create_temporary_home() as directory:
        for sequence, scan_count in SCAN_COUNT_BY_SEQUENCE.items():  # distinct files, since links would share a digest
            for index in range(scan_count):
                write_frame(
                    directory / "many" / sequence, f"{index:06d}", make_synthetic_scan([int(sequence), index], 300)
                )
        time.sleep(MIN_FILE_AGE_SECONDS)
        add_arguments = ["dataset", "add", "many", directory / "many", "--kind=semantickitti"]
        run_squall("study", "dguil", "--source=streets", "--target=streets", "--dry-run")  # describes the methods
        commands = {
            f"dataset add, {sum(SCAN_COUNT_BY_SEQUENCE.values()):,} small scans": add_arguments,
            "the same again": add_arguments,
            "planning a study of 20 runs": [*STUDY_ARGUMENTS, "--dry-run"],
            "queueing a study of 4,000 runs": [*STUDY_ARGUMENTS, GRID_OPTION, "--queue"],
            "cancelling it": ["runs", "cancel", "--study", 1],
        }
        for title, arguments in commands.items():
            print_timing(title, [measure_seconds(partial(run_squall, *arguments))])


if __name__ == "__main__":
    main()
