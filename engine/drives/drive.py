"""`Drive`, whose sweeps are read one at a time and normalised with one sensor calibration."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.common.errors import SquallError, validate_utf8_names
from engine.common.frozen import FrozenModel
from engine.common.text import format_count
from engine.drives.discovery import find_recording_files, find_scan_files
from engine.drives.recording import count_sweeps_by_topic, read_message_points, read_recording, select_topic
from engine.scans.formats.points import Points
from engine.scans.read_options import ReadOptions
from engine.scans.sensor_calibration import SensorCalibration, select_median_calibration
from engine.scans.standalone import StandaloneScan, normalize_scan, read_file_points

CALIBRATION_SAMPLE_COUNT = 7
_MAX_LEADING_ATTEMPTS = 100  # sweeps from the start of the drive that `read_first_scan` tries


class DriveRef(FrozenModel):
    """Identifies a drive in a job spec."""

    name: str  # the path as the user wrote it
    path: str  # absolute
    topic: str | None = None

    @classmethod
    def from_path(cls, path: Path, topic: str | None = None) -> "DriveRef":
        """Return a reference to `path`, which may be relative or start with ~."""
        return cls(name=str(path), path=str(path.expanduser().absolute()), topic=topic)


class Sweep(NamedTuple):
    """One scan of a drive, whose points are read on demand."""

    name: str
    stem: str  # of its output files
    time: float | None  # when it was recorded, in seconds since the Unix epoch
    read_points: Callable[[], Points]


@dataclass(frozen=True)
class Drive:
    """The sweeps of a recording's topic, of a directory of scans or of one scan file, in order."""

    sweeps: list[Sweep]
    files: list[Path]
    options: ReadOptions
    topic: str | None = None  # None for scan files
    topic_sweep_counts: dict[str, int] = field(default_factory=dict)  # for every topic that has point clouds
    warnings: tuple[str, ...] = ()

    @cached_property
    def calibration(self) -> SensorCalibration | None:
        """The calibration for all sweeps, or None if each is normalised on its own.

        It is sampled along the whole drive, since any one sweep may be on a ramp or behind a lorry.
        """
        if len(self.sweeps) == 1:
            return None
        samples = []
        for sweep in self._sample_sweeps():
            with suppress(SquallError):
                samples.append(normalize_scan(sweep.read_points(), "", self.options).calibration)
        return select_median_calibration(samples, is_single_sensor=self.topic is not None)

    def read_sweep(self, sweep: Sweep) -> StandaloneScan:
        """Return `sweep`, normalised with the drive's calibration. Raises SquallError if it is invalid."""
        return normalize_scan(sweep.read_points(), sweep.name, self.options, self.calibration)

    def read_first_scan(self) -> StandaloneScan:
        """Return the first readable sweep. Raises SquallError if all leading and sampled sweeps are invalid."""
        errors = []
        for sweep in chain(self.sweeps[:_MAX_LEADING_ATTEMPTS], self._sample_sweeps()):
            try:
                return self.read_sweep(sweep)
            except SquallError as error:
                errors.append(error)
        if len(self.sweeps) == 1:
            raise errors[0]
        raise SquallError(f"No sweep that was tried can be read. {errors[0]}")

    def get_elapsed_seconds(self, sweep: Sweep) -> float | None:
        """Return the time from the first sweep to `sweep`, or None if the drive has no timestamps."""
        start = self.sweeps[0].time
        return None if start is None or sweep.time is None else round(sweep.time - start, 3)

    def compute_signature(self) -> str:
        """Return a hash of the files' names, sizes and modification times, the topic and the sweep count.

        Triage runs store it, so the hashed text must not change.
        """
        file_states = []
        for path in self.files:
            stat = path.stat()
            file_states.append((path.name, stat.st_size, stat.st_mtime_ns))
        return hashlib.sha256(repr((file_states, self.topic, len(self.sweeps))).encode()).hexdigest()

    def _sample_sweeps(self) -> list[Sweep]:
        indexes = np.linspace(0, len(self.sweeps) - 1, CALIBRATION_SAMPLE_COUNT).round().astype(int)
        return [self.sweeps[index] for index in np.unique(indexes)]


def open_drive(ref: DriveRef, options: ReadOptions) -> Drive:
    """Return the drive at `ref.path`, with its sweeps listed.

    Raises SquallError if it is missing or has no sweep, or if `ref.topic` or `options.columns` does not apply to it.
    Raises AmbiguousTopicError if it has several point cloud topics and `ref.topic` is None.
    """
    path = Path(ref.path)
    if not path.exists():
        raise SquallError(f"There is no file or directory {ref.name}.")
    if recording_files := find_recording_files(path):
        return _open_recording(ref, recording_files, options)
    if ref.topic:
        raise SquallError(f"{ref.name} is not a recording, so it has no topic '{ref.topic}'. Omit --topic.")
    if path.is_dir():
        names = {scan_path: str(Path(ref.name, scan_path.relative_to(path))) for scan_path in find_scan_files(path)}
    else:
        names = {path: ref.name}
    validate_utf8_names(names.values())
    sweeps = [
        Sweep(name, scan_path.stem, None, partial(read_file_points, scan_path, name, options))
        for scan_path, name in names.items()
    ]
    return Drive(sweeps, list(names), options)


def _open_recording(ref: DriveRef, files: list[Path], options: ReadOptions) -> Drive:
    if options.columns:
        raise SquallError(
            f"{ref.name} names its own fields. Omit --columns {options.columns}, which is for .bin files."
        )
    recording = read_recording(files)
    topic = select_topic(recording, ref.name, ref.topic)
    sweeps = []
    for index, message in enumerate(recording.topics[topic].clouds):
        stem = f"{index:06d}"
        name = f"{ref.name}:{stem}"
        sweeps.append(Sweep(name, stem, message.time_ns / 1e9, partial(read_message_points, message, name)))
    truncation_warning = f"{ref.name} was cut off. What it holds is read: {format_count(len(sweeps), 'sweep')}."
    warnings = (truncation_warning,) if recording.is_truncated else ()
    return Drive(sweeps, files, options, topic, count_sweeps_by_topic(recording), warnings)
