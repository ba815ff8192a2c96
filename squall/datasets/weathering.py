"""Applying simulated weather to a scan file, an array or a whole split."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from db.home import Home
from db.repositories.datasets import list_datasets, resolve_split
from engine import weather as simulation
from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.common.prefetch import prefetch
from engine.export.weathered_copies import NOTE_FILE_NAME, encode_frame_copies, get_condition_directory
from engine.export.writers import WEATHERED_OUTPUT_FORMATS, build_weathered_rows, encode_weathered_scan
from engine.scans.formats import get_suffix
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import StandaloneScan, read_array, read_scan_file
from engine.weather.base import Weathered
from engine.weather.condition import ALL, Condition
from engine.weather.suites import expand_conditions, parse_single_condition
from workers.files import OutputWriter

MAX_THREAD_COUNT = 8


def write_weathered_scan(
    home: Home, scan_path: Path, weather: str, output_path: Path, read_options: ReadOptions
) -> dict[str, Any]:
    """Write a copy of the scan in one simulated condition, and return what `squall weather --json` prints.

    Raise SquallError if the scan is invalid, or `output_path` is the scan or is inside a registered dataset.
    """
    condition = parse_single_condition(weather)
    output_format = get_suffix(output_path.name)
    if output_format not in WEATHERED_OUTPUT_FORMATS or output_path.is_dir():
        suffixes = ", .".join(WEATHERED_OUTPUT_FORMATS)
        raise SquallError(f"Cannot write {output_path}. --output must be a file that ends in .{suffixes}.")
    if not scan_path.is_file():
        raise SquallError(f"There is no file {scan_path}. For a whole dataset, pass --target.")
    if output_path.exists() and output_path.samefile(scan_path):
        raise SquallError(f"Output path {output_path} is also an input. Pass a different --output.")
    writer = OutputWriter(home)
    writer.validate_paths([output_path])
    _validate_outside_datasets(home, output_path)
    standalone_scan = read_scan_file(scan_path, str(scan_path), read_options)
    weathered = _apply_condition(standalone_scan, condition, str(scan_path))
    writer.write_bytes(output_path, encode_weathered_scan(output_format, standalone_scan, weathered))
    return {
        "scan": str(scan_path),
        "output": str(output_path),
        "condition": condition,
        "points": len(weathered.scan),
        "lost": 100 * float(weathered.lost.mean()),
        "false_returns": 100 * float(weathered.false.mean()),
        "warnings": standalone_scan.warnings,
    }


def apply_weather_to_array(
    points: ArrayLike, weather: str, labels: ArrayLike | None, read_options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weathered rows, with the columns of `points`, and their labels. Raise SquallError on invalid input."""
    standalone_scan = read_array(points, read_options)
    if labels is not None:
        label_array = np.asarray(labels)
        class_count = len(standalone_scan.scan.classes)
        valid_mask = standalone_scan.valid_mask
        if label_array.shape != valid_mask.shape or not np.isin(label_array, [*range(class_count), IGNORE]).all():
            raise SquallError(
                f"`labels` must hold one class index for each point: 0 to {class_count - 1}, or {IGNORE} for none."
            )
        labelled_scan = replace(standalone_scan.scan, labels=label_array[valid_mask].astype(np.uint8))
        standalone_scan = replace(standalone_scan, scan=labelled_scan)
    weathered = _apply_condition(standalone_scan, parse_single_condition(weather), "these points")
    column_count = np.shape(points)[1]
    return build_weathered_rows(standalone_scan, weathered)[:, :column_count], weathered.scan.labels


def write_weathered_dataset(
    home: Home,
    target: str,
    weather: list[str],
    output_directory: Path,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> dict[str, Any]:
    """Write a copy of the split for each condition, and return what `squall weather --json` prints.

    The clear scans are copied too, since scoring needs their predictions. `on_progress` receives the written and the
    total scan count. Raise SquallError unless `output_directory` is new, empty or an earlier copy of the same split.
    """
    split = resolve_split(home, target, "val")
    conditions = expand_conditions(weather)
    _validate_outside_datasets(home, output_directory)
    note = f"{split} under Squall's simulated weather, version {simulation.VERSION}.\n"
    _validate_output_directory(output_directory, note)
    frames = split.list_frames()
    for frame in frames:
        frame.validate()
    writer = OutputWriter(home)
    writer.write_bytes(output_directory / NOTE_FILE_NAME, note.encode())
    thread_count = min(os.cpu_count() or 1, MAX_THREAD_COUNT)
    copies = prefetch(partial(encode_frame_copies, weather=conditions), frames, thread_count)
    skip_counts = Counter[tuple[str, str]]()  # by effect and reason
    for written_count, (files, skip_reasons) in enumerate(copies, 1):
        for relative_path, data in files.items():
            writer.write_bytes(output_directory / relative_path, data)
        skip_counts.update(skip_reasons.items())
        on_progress(written_count, len(frames))
    return {
        "target": str(split),
        "output": str(output_directory),
        "scans": len(frames),
        "folders": {condition: get_condition_directory(condition) for condition in (ALL, *conditions)},
        "warnings": [
            f"{effect} left {count:,} of the scans unchanged: {reason}."
            for (effect, reason), count in skip_counts.items()
        ],
    }


def _apply_condition(standalone_scan: StandaloneScan, condition: Condition, scan_name: str) -> Weathered:
    weathered = simulation.apply_weather(standalone_scan.scan, condition, standalone_scan.sensor_z)
    if weathered.skip_reason:
        raise SquallError(f"{condition.effect} cannot apply to {scan_name}: {weathered.skip_reason}.")
    return weathered


def _validate_output_directory(directory: Path, note: str) -> None:
    """Raise SquallError unless `directory` is new, is empty, or has a note file with the text `note`."""
    note_path = directory / NOTE_FILE_NAME
    if note_path.is_file():
        existing_note = note_path.read_text("utf-8")
        if existing_note != note:
            raise SquallError(f"{directory} holds {existing_note.strip()} Pass a different --output.")
    elif directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise SquallError(f"{directory} is not an empty directory. Pass a different --output.")


def _validate_outside_datasets(home: Home, output_path: Path) -> None:
    """Raise SquallError if `output_path` is inside a registered dataset, which would then include the new scans."""
    for dataset in list_datasets(home).values():
        if dataset.path and output_path.resolve().is_relative_to(dataset.path):
            raise SquallError(f"{output_path} is inside the dataset {dataset.name}. Pass a different --output.")
