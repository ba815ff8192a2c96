"""Time each command and page in a new home. Usage: python -m benchmarks.product SEMANTICKITTI [SECTION...]

SEMANTICKITTI is a directory with a few labelled training frames and some of sequence 08.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.timing import (
    create_temporary_home,
    go_to_page,
    measure_seconds,
    open_browser,
    print_timing,
    run_squall,
    serve_dashboard,
    wait_for_text,
)
from db.home import Home
from engine.classes import SEMANTIC_KITTI
from engine.export.writers import OUTPUT_FORMATS, encode_labelled_scan
from engine.models.segmenter import Prediction
from engine.scans.standalone import read_scan_bytes
from tests.support.formats import WRITERS

FORMATS = ["kitti.bin", "rows.npy", "a.las", "a.laz", "plain.csv", "spreadsheet.csv"]
FORMATS += ["ascii.pcd", "binary.pcd", "packed.PCD", "ascii.ply", "binary.ply"]
ONE_STEP_OPTIONS = ["--set=steps=1", "--method=dguil", "--target=kitti"]
# Each text is on screen once its page has loaded.
PAGE_TEXTS = {"Runs": "Also under simulated", "Studies": "No study yet", "Inspect": "Try a simulated sample"}
PAGE_TEXTS |= {"Datasets": "Class shares", "Published": "Copied from papers", "Leaderboard": "Spread is the"}


def create_linked_dataset(kitti_root: Path, directory: Path, scan_counts: dict[str, int]) -> Path:
    """Fill `directory` with `scan_counts[sequence]` symlinks to a few cached files, so that no disk reads are timed."""
    for sequence, scan_count in scan_counts.items():
        source_paths = cycle(
            path for path in sorted(kitti_root.rglob("*.bin")) if ("08" in path.parts) == (sequence == "08")
        )
        for name in ("velodyne", "labels"):
            (directory / sequence / name).mkdir(parents=True)
        for index, scan_path in zip(range(scan_count), source_paths, strict=False):
            label_path = scan_path.parent.with_name("labels") / f"{scan_path.stem}.label"
            (directory / f"{sequence}/velodyne/{index:06d}.bin").symlink_to(scan_path)
            (directory / f"{sequence}/labels/{index:06d}.label").symlink_to(label_path)
    return directory


def time_command(*arguments: object, repeat_count: int = 3, note: str = "") -> None:
    """Run `squall arguments` `repeat_count` times, and print its timing."""
    command_text = " ".join(argument.name if isinstance(argument, Path) else str(argument) for argument in arguments)
    print_timing(
        f"squall {command_text}"[:57],
        [measure_seconds(partial(run_squall, *arguments)) for _ in range(repeat_count)],
        note,
    )


def time_commands(kitti_root: Path, directory: Path) -> None:
    scan = next(kitti_root.rglob("*.bin"))
    for arguments in (
        ["--help"],
        ["leaderboard"],
        ["leaderboard", "--format=latex"],
        ["runs", "list"],
        ["model", "list"],
    ):
        time_command(*arguments, repeat_count=5)
    time_command("scan", "info", scan)
    time_command("segment", scan, "-o", directory / "a.label")
    large_scan_path = directory / "ten scans.bin"
    large_scan_path.write_bytes(b"".join(path.read_bytes() for path in sorted(kitti_root.rglob("*.bin"))[:10]))
    time_command("segment", large_scan_path, "-o", directory / "a.label")
    time_command("model", "export", "starter", "-o", directory / "m.safetensors")
    time_command("model", "import", directory / "m.safetensors", "--name=copy", repeat_count=1)
    time_command("compare", "starter", "starter", "--target=kitti")
    time_command("train", "--source=kitti", *ONE_STEP_OPTIONS)
    time_command("doctor", repeat_count=1)


def time_datasets(kitti_root: Path, directory: Path) -> None:
    for name, scan_counts in {"tenth": {"00": 1900, "08": 400}, "full": {"00": 19_000, "08": 4000}}.items():
        note = f"{sum(scan_counts.values()):,} scans"
        path = create_linked_dataset(kitti_root, directory / name, scan_counts)
        time_command("dataset", "add", name, path, "--kind=semantickitti", repeat_count=1, note=note)
        time_command("dataset", "check", name, repeat_count=1, note=note)
        time_command("train", f"--source={name}", *ONE_STEP_OPTIONS, repeat_count=1, note=note)


def time_many_scans(kitti_root: Path, directory: Path) -> None:
    from benchmarks.workload import measure_median_seconds
    from db.repositories.models import get_model
    from engine.networks.compute import Compute
    from workers.execution.segmenters import get_cached_segmenter

    for scan_count in (3, 30):
        path = create_linked_dataset(kitti_root, directory / f"{scan_count} scans", {"08": scan_count})
        run_squall("dataset", "add", f"val{scan_count}", path, "--kind=semantickitti")
        time_command("evaluate", "starter", f"--target=val{scan_count}", repeat_count=1)
        time_command("evaluate", "starter", f"--target=val{scan_count}", "--weather=fog", repeat_count=1)
        time_command("predict", "starter", f"--target=val{scan_count}", "-o", directory / "p.zip", repeat_count=1)
    reports = json.loads(run_squall("segment", path / "08/velodyne", "-o", directory / "out", "--json"))
    home = Home()
    segmenter = get_cached_segmenter(home, get_model(home, "starter"), Compute())
    # The links cycle through three scans, so the first three are distinct and are averaged together.
    scan_paths = sorted(path.glob("08/velodyne/*.bin"))[:3]
    scans = [read_scan_bytes(scan_path.read_bytes(), scan_path.name).scan for scan_path in scan_paths]
    network_seconds = measure_median_seconds(lambda: [segmenter(scan) for scan in scans], 15) / len(scans)
    command_seconds = float(np.median(np.reshape([report["seconds"] for report in reports], (-1, 3)).mean(1)))
    print(
        f"  segment takes {command_seconds * 1e3:.0f} ms for each scan of a directory, "
        f"and the network alone {network_seconds * 1e3:.0f} ms."
    )


def time_formats(kitti_root: Path, directory: Path) -> None:
    scans = [np.fromfile(path, "<f4").reshape(-1, 4) for path in sorted(kitti_root.rglob("*.bin"))[:10]]
    clouds = scans[0], np.concatenate(scans)
    print(f"  Milliseconds for {len(clouds[0]):,} and {len(clouds[1]):,} points:")

    def print_row(name: str, operations: list[Callable[[], object]]) -> None:
        print(
            f"  {name:24}",
            *(f"{min(measure_seconds(operation) for _ in range(2)) * 1e3:8.0f}" for operation in operations),
            flush=True,
        )

    for name in FORMATS:
        print_row(f"read {name}", [partial(read_scan_bytes, WRITERS[name](cloud), name) for cloud in clouds])
    standalone_scans = [read_scan_bytes(cloud.tobytes(), "a.bin") for cloud in clouds]
    for file_format in OUTPUT_FORMATS:
        operations = []
        for standalone in standalone_scans:
            prediction = Prediction(np.zeros(len(standalone.scan), np.uint8), confidence=standalone.scan.intensity)
            operations.append(partial(encode_labelled_scan, file_format, standalone, prediction, SEMANTIC_KITTI))
        print_row(f"write {file_format}", operations)


def time_pages(kitti_root: Path, directory: Path) -> None:
    def time_open(name: str) -> float:
        page.wait_for_timeout(700)
        return measure_seconds(lambda: (go_to_page(page, name), wait_for_text(page, PAGE_TEXTS[name])))

    with open_browser() as page:
        start_time = time.perf_counter()
        with serve_dashboard() as (url, _):
            page.goto(url)
            wait_for_text(page, "Ranks hold within a group")
            print_timing("squall up, until the overview is on screen", [time.perf_counter() - start_time])
            page.wait_for_timeout(8000)
            rounds = [[time_open(name) for name in PAGE_TEXTS] for _ in range(4)]
    for name, (first, *later) in zip(PAGE_TEXTS, zip(*rounds, strict=True), strict=True):
        print_timing(f"the {name} page", later, f"the first time {first:.2f} s")


SECTIONS = {
    "commands": time_commands,
    "pages": time_pages,
    "formats": time_formats,
    "many_scans": time_many_scans,
    "datasets": time_datasets,
}


def main() -> None:
    kitti_root = Path(sys.argv[1]).resolve()
    with create_temporary_home() as directory:
        run_squall("dataset", "add", "kitti", kitti_root, "--kind=semantickitti")
        run_squall("evaluate", "starter", "--target=kitti", "--target=streets")
        for section in sys.argv[2:] or SECTIONS:
            print(f"{section}:", flush=True)
            SECTIONS[section](kitti_root, directory)


if __name__ == "__main__":
    main()
