"""Copies of a dataset's scans in simulated weather, for models that run outside Squall."""

from pathlib import PurePosixPath

import numpy as np

from engine.datasets.base import Frame
from engine.scoring.submission import get_submission_path
from engine.weather import apply_weather
from engine.weather.condition import Condition

CLEAR_DIRECTORY = "clear"
NOTE_FILE_NAME = "squall-weather.txt"  # its presence also marks an output directory as safe to overwrite


def get_condition_directory(condition: Condition) -> str:
    """Return the directory name for `condition`. It has no colon, which Windows and scp do not accept."""
    return f"{condition.effect}-{condition.level}" if condition.simulated else CLEAR_DIRECTORY


def encode_frame_copies(
    frame: Frame, weather: tuple[Condition, ...]
) -> tuple[dict[PurePosixPath, bytes], dict[str, str]]:
    """Return the contents of the frame's files by relative path, and the reason for each effect that was skipped.

    There is a scan and a label file for clear weather and for each condition. They have SemanticKITTI's layout, and
    the dataset's columns, intensity scale and raw ids. False returns get id 0.
    """
    scan = frame.read()
    raw_scan = frame.read_raw()
    copy_by_directory = {CLEAR_DIRECTORY: (raw_scan.rows, raw_scan.raw_labels)}
    skip_reasons: dict[str, str] = {}
    for condition in weather:
        weathered = apply_weather(scan, condition)
        raw_intensity = weathered.scan.intensity * raw_scan.intensity_scale
        rows = np.column_stack([weathered.scan.xyz, raw_intensity, raw_scan.rows[~weathered.lost, 4:]])
        raw_labels = np.where(weathered.false, 0, raw_scan.raw_labels)[~weathered.lost]
        copy_by_directory[get_condition_directory(condition)] = rows, raw_labels
        if weathered.skip_reason:
            skip_reasons[condition.effect] = weathered.skip_reason
    submission_path = get_submission_path(frame.name)
    files = {}
    for directory, (rows, raw_labels) in copy_by_directory.items():
        sequence_directory = directory / submission_path.parents[1]
        files[sequence_directory / "velodyne" / f"{submission_path.stem}.bin"] = rows.tobytes()
        files[sequence_directory / "labels" / submission_path.name] = raw_labels.tobytes()
    return files, skip_reasons
