"""Indicators of prediction errors in one sweep, which need no ground truth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.models.segmenter import Prediction
from engine.scans.scan import Scan

ROTATION_DEGREES = 5.0
CLUTTER_CELL_SIZE = 0.5  # metres
CLUTTER_RANGE = 15.0  # metres; within it, a surface puts several points in a cell
DENSE_POINT_COUNT = 60_000  # a sweep with fewer points gets larger cells
_MAX_CLUTTER_POINTS_PER_CELL = 3


class SweepIndicators(NamedTuple):
    """One sweep's indicators. Fractions are of its points, from 0 to 1."""

    point_count: int
    range_p98: float  # metres, within which 98% of the points lie
    clutter_fraction: float  # isolated points near the sensor
    uncertainty: float | None  # one minus the mean confidence, or None if the model gives no confidence
    unstable_fraction: float  # points whose label changes when the scan is rotated
    disputed_fraction: float | None  # points on which a second model disagrees, or None without one


def rotate_scan(scan: Scan) -> Scan:
    """Return `scan` rotated by ROTATION_DEGREES about the z axis."""
    cos = np.cos(np.radians(ROTATION_DEGREES))
    sin = np.sin(np.radians(ROTATION_DEGREES))
    return replace(scan, xyz=scan.xyz @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], np.float32))


def compute_indicators(
    scan: Scan, prediction: Prediction, unstable_mask: np.ndarray, disputed_mask: np.ndarray | None
) -> SweepIndicators:
    """Return the indicators of `scan`. Each mask has a value for each point."""
    ranges = scan.compute_ranges()
    cell_size = CLUTTER_CELL_SIZE * max(1, DENSE_POINT_COUNT / len(scan)) ** 0.5
    return SweepIndicators(
        point_count=len(scan),
        range_p98=float(np.percentile(ranges, 98)),
        clutter_fraction=_count_isolated_points(scan.xyz[ranges < CLUTTER_RANGE], cell_size) / len(scan),
        uncertainty=None if prediction.confidence is None else 1 - float(prediction.confidence.mean()),
        unstable_fraction=float(unstable_mask.mean()),
        disputed_fraction=None if disputed_mask is None else float(disputed_mask.mean()),
    )


def _count_isolated_points(xyz: np.ndarray, cell_size: float) -> int:
    grid_size = 2 * int(CLUTTER_RANGE / cell_size) + 2  # cells along each axis
    cell_strides = np.array([grid_size * grid_size, grid_size, 1], np.int32)
    cell_keys = (xyz / cell_size + grid_size / 2).astype(np.int32) @ cell_strides
    counts = np.bincount(cell_keys)
    return int(counts[counts <= _MAX_CLUTTER_POINTS_PER_CELL].sum())
