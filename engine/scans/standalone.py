"""Standalone scans: those that belong to no dataset, so that their layout, scale and sensor pose are inferred."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.common.text import format_count
from engine.scans.formats import read_points, validate_scan_file
from engine.scans.formats.points import MAX_POINTS, Points
from engine.scans.formats.raw import infer_column_count
from engine.scans.read_options import METRES_PER_UNIT, UP_AXIS_ROTATIONS, ReadOptions, resolve_unit
from engine.scans.scan import DEFAULT_SENSOR_HEIGHT, HEIGHT_TOLERANCE, Scan, estimate_sensor_z
from engine.scans.sensor_calibration import SensorCalibration
from engine.scans.sensor_transform import (
    SensorTransform,
    compute_centre_and_radius,
    describe_scene_anomaly,
    estimate_transform,
    subsample_rows,
)

MAX_RANGE = 1000.0  # metres; no vehicle's LiDAR sees this far, so rows beyond it are not returns
MAX_SURVEY_RANGE = 6000.0  # metres; the extent of the voxel grid at a voxel size of 5 cm
_MIN_IN_RANGE_FRACTION = 0.9
_MAX_OVERSHOOT_FRACTION = 0.02  # crosstalk and retro-reflectors exceed a sensor's intensity scale


class InputRequirements(NamedTuple):
    """The input that a model was trained on."""

    sensor_height: float | None  # None for an external model, whose input is not translated
    intensity: bool  # whether the model uses it
    voxel_size: float


class ModelAlignment(NamedTuple):
    """The translation that aligns a scan with one model's training data, with messages for the user."""

    shift: tuple[float, float, float]  # metres
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class StandaloneScan:
    """A scan file's rows, and the normalised scan that was derived from them."""

    points: Points  # as in the file
    options: ReadOptions
    valid_mask: np.ndarray  # for each row of the file, whether it is a return
    scan: Scan  # the valid rows, in metres around the sensor with z up
    intensity_scale: float | None  # None if no intensity is used
    transform: SensorTransform
    warnings: list[str]

    @property
    def sensor_height(self) -> float | None:
        """The origin's height above the ground, from the options or the ground plane. None if neither has it."""
        return self.transform.height if self.options.sensor_height is None else self.options.sensor_height

    @property
    def sensor_z(self) -> float:
        """The sensor's height above the origin."""
        return estimate_sensor_z(self.sensor_height)

    @property
    def calibration(self) -> SensorCalibration:
        return SensorCalibration(self.transform, self.intensity_scale, self.points.layout)

    @cached_property
    def notes(self) -> list[str]:
        """Sentences that tell the user how the file was read."""
        row_count = len(self.valid_mask)
        notes = [
            f"Read {row_count:,} points as {self.points.layout}.",
            f"Intensity runs from 0 to {self.intensity_scale:g}." if self.intensity_scale else "No intensity is used.",
        ]
        if invalid_count := row_count - len(self.scan):
            notes.append(f"Label 0 goes to {format_count(invalid_count, 'row')} without a return.")
        if duplicate_count := _count_duplicates(self.scan.xyz):
            notes.append(f"It has {format_count(duplicate_count, 'duplicate')}, and equal points get the same label.")
        unit = resolve_unit(self.points, self.options, "")
        if unit != "m":
            notes.append(f"Coordinates are in {unit}.")
        notes += self.transform.notes
        if self.sensor_height is not None:
            notes.append(f"The origin is {self.sensor_height:.2f} m above the ground.")
        return notes

    def expand_to_file_rows(self, values: np.ndarray, fill_value: int) -> np.ndarray:
        """Return an array with an entry for each row of the file: `values` at valid rows, `fill_value` elsewhere."""
        expanded = np.full(len(self.valid_mask), fill_value, values.dtype)
        expanded[self.valid_mask] = values
        return expanded

    def compute_alignment(self, requirements: InputRequirements) -> ModelAlignment:
        """Return how to translate the scan for a model. The warnings include the scan's own."""
        warnings = list(self.warnings)
        if requirements.intensity and not self.intensity_scale:
            warnings.append("This model relies on intensity, and the scan has none. The starter model does without it.")
        z_shift = self._compute_z_shift(requirements)
        grid_offset = 0.0 if requirements.sensor_height is None else _compute_grid_offset(requirements.voxel_size)
        direction = "up" if z_shift > 0 else "down"
        notes = [f"For this model it is moved {abs(z_shift):g} m {direction}."] if z_shift else []
        return ModelAlignment((grid_offset, grid_offset, grid_offset + z_shift), notes, warnings)

    def _compute_z_shift(self, requirements: InputRequirements) -> float:
        if self.options.sensor_height is not None:
            return round(self.options.sensor_height - (requirements.sensor_height or DEFAULT_SENSOR_HEIGHT), 2)
        if requirements.sensor_height is None or self.sensor_height is None:
            return 0
        difference = self.sensor_height - requirements.sensor_height
        # Rounded to decimetres, so that a file format's rounding does not change it.
        return round(difference, 1) if abs(difference) > HEIGHT_TOLERANCE else 0


def read_scan_file(path: Path, name: str, options: ReadOptions) -> StandaloneScan:
    """Read and normalise the scan at `path`. Raises SquallError, which calls the file `name`, if it is invalid."""
    return normalize_scan(read_file_points(path, name, options), name, options)


def read_file_points(path: Path, name: str, options: ReadOptions) -> Points:
    """Parse the file at `path` without normalising it. Raises SquallError if it is a directory or is invalid.

    Unless `options.columns` is set, the size of ../labels/STEM.label gives the column count of a .bin file.
    """
    if path.is_dir():
        raise SquallError(f"{name} is a directory, not one scan. Pass it to `squall segment` or `squall triage`.")
    size = path.stat().st_size
    validate_scan_file(name, size)
    columns = options.columns
    label_path = path.absolute().parent.parent / "labels" / f"{path.stem}.label"
    if not columns and label_path.is_file():
        columns = infer_column_count(size, label_path.stat().st_size)
    return read_points(path.read_bytes(), name, columns)


def read_scan_bytes(data: bytes, name: str, options: ReadOptions = ReadOptions()) -> StandaloneScan:  # noqa: B008
    """Parse and normalise `data`, the content of a file called `name`. Raises SquallError if it is invalid."""
    return normalize_scan(read_points(data, name, options.columns), name, options)


def read_array(points: ArrayLike, options: ReadOptions) -> StandaloneScan:
    """Normalise rows of x, y, z, an optional intensity and any extra columns. Raises SquallError for other arrays."""
    rows = np.asarray(points)
    if (
        rows.ndim != 2
        or not 3 <= rows.shape[1] <= 16
        or rows.dtype.kind not in "iuf"
        or not 0 < len(rows) <= MAX_POINTS
    ):
        raise SquallError(
            f"A scan is up to {MAX_POINTS:,} rows of x, y, z and an optional intensity, not {rows.dtype} values of "
            f"shape {rows.shape}."
        )
    intensity = rows[:, 3] if rows.shape[1] > 3 else None
    return normalize_scan(Points(rows[:, :3], intensity, "an array", extra_columns=rows[:, 4:]), "The array", options)


@np.errstate(all="ignore")
def normalize_scan(
    points: Points, name: str, options: ReadOptions, calibration: SensorCalibration | None = None
) -> StandaloneScan:
    """Return `points` in metres around the sensor, with z up and intensities from 0 to 1.

    A drive's `calibration` is applied unless the scan is evidently from another sensor. Raises SquallError if the unit
    is unknown, if no row is a return, or if over a tenth of the returns are out of range.
    """
    unit = resolve_unit(points, options, name)
    initial_transform = SensorTransform(METRES_PER_UNIT[unit], UP_AXIS_ROTATIONS[options.up])
    x, y, z = points.xyz.T
    has_return = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
    if not has_return.any():
        raise SquallError(f"{name} has no usable point: every row is at the origin or not a number.")
    sample = points.xyz[subsample_rows(np.flatnonzero(has_return))].astype(float)
    if not (calibration and calibration.is_single_sensor):
        estimate = estimate_transform(sample, initial_transform, points.pose, options.sensor_height, options.level)
        if not (calibration and calibration.layout == points.layout and calibration.compute_distance(estimate) < 1):
            calibration = SensorCalibration(estimate, None, "")
    transform = calibration.transform

    _, radius = compute_centre_and_radius(transform.apply(sample))
    max_range = min(max(MAX_RANGE, 10 * radius), MAX_SURVEY_RANGE)
    xyz = transform.apply(points.xyz)
    valid_mask = has_return & (np.einsum("ij,ij->i", xyz, xyz) < max_range**2)
    if valid_mask.sum() < _MIN_IN_RANGE_FRACTION * has_return.sum():
        raise SquallError(
            f"{name} has {has_return.sum() - valid_mask.sum():,} of {has_return.sum():,} points beyond the range limit "
            f"of {max_range:,.0f} m. If it is not in metres, pass --units."
        )
    xyz = np.ascontiguousarray(xyz if valid_mask.all() else xyz[valid_mask])
    intensity, intensity_scale = _normalize_intensity(points, valid_mask, options.intensity_scale, calibration)

    # A height that the user states is trusted, so it causes no warning.
    height = transform.height if options.sensor_height is None else DEFAULT_SENSOR_HEIGHT
    anomaly = describe_scene_anomaly(subsample_rows(xyz), len(xyz), height)
    warnings = [f"This is not a street scan as models know them: {anomaly}. Expect wrong labels."] if anomaly else []
    scan = Scan(xyz, intensity, np.full(len(xyz), IGNORE, np.uint8))
    return StandaloneScan(
        points, options, valid_mask, scan, intensity_scale, transform, [*warnings, *transform.warnings]
    )


def _compute_grid_offset(voxel_size: float) -> float:
    """Return a shift of under 1 cm after which rounding to millimetres moves no point across a voxel boundary.

    Without it, the boundaries lie on the grid that LAS files round to, and 2% of the labels depend on the format.
    """
    return (voxel_size / 2 - 0.0045) % 0.01


def _normalize_intensity(
    points: Points, valid_mask: np.ndarray, scale: float | None, calibration: SensorCalibration
) -> tuple[np.ndarray, float | None]:
    """Return the valid rows' intensities from 0 to 1, and the file's scale, which is inferred if `scale` is None."""
    raw_values = np.zeros(len(valid_mask)) if points.intensity is None else points.intensity
    values = np.nan_to_num(raw_values[valid_mask].astype(np.float32), copy=False, posinf=0, neginf=0)
    if scale == 0 or not values.any():
        return np.zeros_like(values), None
    scale = scale or calibration.resolve_intensity_scale(_infer_intensity_scale(values))
    return (values / scale).clip(0, 1), scale


def _infer_intensity_scale(values: np.ndarray) -> int:
    for scale in (1, 255, 4095):
        if np.count_nonzero(values > scale) < _MAX_OVERSHOOT_FRACTION * len(values):
            return scale
    return 65535


def _count_duplicates(xyz: np.ndarray) -> int:
    """Count the float32 rows that repeat another, by sorting a 64-bit hash of each."""
    x, y, z = xyz.view(np.uint32).T.astype(np.uint64)
    hashes = np.sort((x << 32 | y) ^ z * 0x9E3779B97F4A7C15)
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))
