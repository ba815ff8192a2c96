"""Checking a dataset's files before a run reads them, and collecting statistics of their contents."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.common.frozen import FrozenModel
from engine.common.prefetch import prefetch
from engine.datasets.base import Frame, Splits
from engine.datasets.description import FOLDER_KIND, DatasetKind
from engine.datasets.file_frame import FileFrame
from engine.datasets.official_counts import describe_split_difference
from engine.scans.ground import find_ground
from engine.scans.scan import DEFAULT_SENSOR_HEIGHT, HEIGHT_TOLERANCE, Scan
from engine.scans.sensor_transform import compute_centre_and_radius, subsample_rows

MAX_SAMPLED_FRAMES = 12
INTENSITY_BINS = 40
_HISTOGRAM_STRIDE = 7  # a histogram needs only a fraction of the points
_MAX_OVERFLOW_FRACTION = 0.05  # of the intensities that may exceed `intensity_scale`
# Limits in metres of the radius that holds half of a scan. They admit both a room and an aerial survey.
_MIN_SCAN_RADIUS = 0.3
_MAX_SCAN_RADIUS = 300
_MAX_READER_THREADS = 8
_PATH_TAIL_PATTERN = re.compile(r"[^/]+/[^/]+/[^/]+?\.[a-z.]+(?= |$)", re.IGNORECASE)  # a path's last three parts


class DatasetReport(FrozenModel):
    """Statistics and errors of a dataset. The field names are stored JSON keys."""

    scans: dict[str, dict[str, int]]  # scan counts by split, then by condition, which is "" if none is recorded
    labelled: int  # the number of labelled scans
    read: int  # the number of those that were read
    class_points: list[int]  # point counts by class index, followed by the count of ignored points
    intensity: list[int]  # a histogram from 0 to 1
    official: list[str]  # the splits that have the official number of scans in every sequence
    notes: list[str]  # how the other splits differ, and `DatasetKind.list_notes`
    problems: list[str]  # error messages


class DatasetCheck(NamedTuple):
    """The result of `check_dataset`."""

    report: DatasetReport
    preview: Scan | None  # the first scan without an error


class _FrameStatistics(NamedTuple):
    scan: Scan
    class_histogram: np.ndarray
    intensity_histogram: np.ndarray


def list_labelled_frames(splits: Splits) -> list[Frame]:
    """Return all frames, except those of a test split whose labels are withheld."""
    has_test_labels = any(frame.has_labels for frame in splits.get("test", []))
    return [frame for name, frames in splits.items() if name != "test" or has_test_labels for frame in frames]


def check_dataset(
    kind: DatasetKind,
    splits: Splits,
    read_all: bool,
    on_scan: Callable[[int], None] = lambda _: None,
    earlier_problems: Sequence[str] = (),
) -> DatasetCheck:
    """Read the labelled scans and return a report. Errors in files are listed in the report, not raised.

    Without `read_all`, only a sample and the files that the messages in `earlier_problems` name are read.
    `on_scan` is called after each scan with the total number to read.
    """
    labelled_frames = list_labelled_frames(splits)
    frames = labelled_frames
    if not read_all:
        frames = list(dict.fromkeys(_sample_frames(frames) + _find_frames_named_in(earlier_problems, frames)))
    class_histogram = np.zeros(IGNORE + 1, np.int64)
    intensity_histogram = np.zeros(INTENSITY_BINS, np.int64)
    problems: list[str] = []
    preview = None
    for result in prefetch(_check_frame, frames, min(os.cpu_count() or 1, _MAX_READER_THREADS)):
        if isinstance(result, str):
            problems.append(result)
        else:
            preview = preview or result.scan
            class_histogram += result.class_histogram
            intensity_histogram += result.intensity_histogram
        on_scan(len(frames))
    if read_all and not problems and not class_histogram[:IGNORE].any():
        problems.append("No scan has a labelled point.")
    differences = {
        name: describe_split_difference(kind.name, name, splits[name]) for name in splits if name in kind.official
    }
    report = DatasetReport(
        scans={name: Counter(frame.condition or "" for frame in splits[name]) for name in splits},
        labelled=len(labelled_frames),
        read=len(frames),
        class_points=[*class_histogram[: len(kind.resolved_classes)], class_histogram[IGNORE]],
        intensity=intensity_histogram.tolist(),
        official=[name for name, difference in differences.items() if not difference],
        notes=[*filter(None, differences.values()), *kind.list_notes()],
        problems=problems,
    )
    return DatasetCheck(report, preview)


def validate_intensity_scale(splits: Splits) -> None:
    """Raise SquallError if the intensities of every sampled scan contradict the kind's `intensity_scale`.

    Unlike other errors, this one would not fail a run: it would silently give wrong predictions.
    """
    errors = [_describe_intensity_error(frame, scan) for frame, scan in _read_sampled_scans(splits)]
    if errors and all(errors):
        raise SquallError(errors[0])


def validate_sample_readable(splits: Splits) -> None:
    """Raise SquallError if no sampled scan can be read, or if their size suggests the wrong `units`."""
    results = [_check_frame(frame) for frame in _sample_frames(list_labelled_frames(splits))]
    if not results:
        return
    scans = [result.scan for result in results if not isinstance(result, str)]
    if not scans:
        raise SquallError(str(results[0]))
    radius = float(np.median([compute_centre_and_radius(subsample_rows(scan.xyz))[1] for scan in scans]))
    if not _MIN_SCAN_RADIUS < radius < _MAX_SCAN_RADIUS:
        raise SquallError(
            f"Half of a scan lies within {radius:.3g} m of its centre, and {_MIN_SCAN_RADIUS} to {_MAX_SCAN_RADIUS} m "
            "is expected. Check `units` in the classes file."
        )


def measure_sensor_height(splits: Splits) -> float | None:
    """Return the median height in metres of the origin above the ground, or None if it is close to the default."""
    grounds = [find_ground(subsample_rows(scan.xyz)) for _, scan in _read_sampled_scans(splits)]
    heights = [ground.height for ground in grounds if ground]
    height = round(float(np.median(heights or [DEFAULT_SENSOR_HEIGHT])), 1)
    return height if abs(height - DEFAULT_SENSOR_HEIGHT) > HEIGHT_TOLERANCE else None


def _sample_frames(frames: list[Frame]) -> list[Frame]:
    return frames[:: len(frames) // MAX_SAMPLED_FRAMES + 1]


def _read_sampled_scans(splits: Splits) -> Iterator[tuple[Frame, Scan]]:
    """Yield a sample of all splits, without labels. Unreadable frames are skipped: `check_dataset` reports them."""
    for frame in _sample_frames(list(chain.from_iterable(splits.values()))):
        with suppress(SquallError, OSError):
            yield frame, frame.read_unlabelled()


def _find_frames_named_in(messages: Sequence[str], frames: list[Frame]) -> list[Frame]:
    """Return the frames whose scan or label path occurs in one of `messages`, even if the dataset has moved since."""
    path_tails = {tail for message in messages for tail in _PATH_TAIL_PATTERN.findall(message)}
    if not path_tails:
        return []
    return [
        frame
        for frame in frames
        if isinstance(frame, FileFrame)
        and any("/".join(path.parts[-3:]) in path_tails for path in (frame.scan_path, frame.label_path))
    ]


def _describe_intensity_error(frame: Frame, scan: Scan) -> str | None:
    """Return an error message if the intensities exceed `intensity_scale` or are already normalized, or else None."""
    if not isinstance(frame, FileFrame):
        return None
    scale = frame.kind.intensity_scale
    max_intensity = float(scan.intensity.max())
    exceeds_scale = (scan.intensity > 1).mean() > _MAX_OVERFLOW_FRACTION
    is_already_normalized = scale > 1 and 0 < max_intensity <= 1 / scale
    if not exceeds_scale and not is_already_normalized:
        return None
    observed = f"{frame.scan_path} has intensities up to {max_intensity * scale:g}"
    if frame.kind.name == FOLDER_KIND:
        return f"{observed}, but the classes file has intensity_scale = {scale:g}. Set it to the sensor's maximum."
    if scale == 1 and frame.kind.columns is None:
        hint = "Check the --kind: wads reads this layout and SemanticKITTI's ids, with intensities up to 255"
    else:
        hint = "Check the --kind, or save the scans with that scale"
    return f"{observed}, but those of the kind {frame.kind.name} range from 0 to {scale:g}. {hint}."


def _check_frame(frame: Frame) -> _FrameStatistics | str:
    """Return the frame's statistics, or an error message."""
    try:
        scan = frame.read()
    except (SquallError, OSError) as error:
        return str(error)
    if message := _describe_intensity_error(frame, scan):
        return message
    bin_indices = (scan.intensity[::_HISTOGRAM_STRIDE] * INTENSITY_BINS).clip(0, INTENSITY_BINS - 1).astype(int)
    return _FrameStatistics(
        scan, np.bincount(scan.labels, minlength=IGNORE + 1), np.bincount(bin_indices, minlength=INTENSITY_BINS)
    )
