"""Sensor faults, modelled on the Robo3D benchmark (Kong et al., 2023)."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from engine.classes import IGNORE
from engine.scans.scan import Scan
from engine.weather.base import EffectNotApplicableError, Weathered, build_weathered
from engine.weather.pointwise_rng import PointwiseRng
from engine.weather.rings import get_ring_indices
from engine.weather.sensor import estimate_reflectivity

CROSSTALK_STD = 3.0  # metres
BLUR_JITTER_FRACTIONS = (0.1, 0.1, 0.05)  # each point's std along x, y and z, as a fraction of the scan's
# 0, 1/2, 1/4, 3/4, ...: the indices below any threshold are evenly spaced, and include those below a lower one.
_VAN_DER_CORPUT = np.array([int(f"{index:08b}"[::-1], 2) / 256 for index in range(256)], np.float32)


def simulate_motion_blur(scan: Scan, metres: float, rng: Generator) -> Weathered:
    """Return `scan` shifted by a Gaussian offset with a std of `metres`, plus a smaller jitter of each point."""
    scan_offset = rng.standard_normal(3, np.float32)
    point_rng = PointwiseRng(scan, rng)
    axis_offsets = [
        offset + jitter_fraction * point_rng.sample_normal()
        for offset, jitter_fraction in zip(scan_offset, BLUR_JITTER_FRACTIONS, strict=True)
    ]
    xyz = scan.xyz + np.stack(axis_offsets, 1) * np.float32(metres)
    return build_weathered(replace(scan, xyz=xyz), moved_mask=np.full(len(scan), metres > 0))


def simulate_beam_missing(scan: Scan, percent: float, rng: Generator) -> Weathered:
    """Return `scan` without a random `percent` of its rings."""
    rings = get_ring_indices(scan)
    ring_count = int(rings.max()) + 1
    is_ring_lost = rng.permutation(ring_count) < round(ring_count * percent / 100)
    return build_weathered(scan, is_ring_lost[rings])


def simulate_crosstalk(scan: Scan, percent: float, rng: Generator) -> Weathered:
    """Return `scan` with about `percent` of its points displaced as false returns, as by another LiDAR's pulses."""
    point_rng = PointwiseRng(scan, rng)
    false_return_mask = point_rng.sample_uniform() < percent / 100
    rows = np.flatnonzero(false_return_mask)
    xyz = scan.xyz.copy()
    xyz[rows] += CROSSTALK_STD * np.stack([point_rng.sample_normal(rows) for _ in "xyz"], 1)
    return build_weathered(replace(scan, xyz=xyz), false_return_mask=false_return_mask)


def simulate_incomplete_echo(scan: Scan, percent: float, rng: Generator) -> Weathered:
    """Return `scan` without the darkest `percent` of its vehicle points.

    Raises EffectNotApplicableError if the scan has no labels.
    """
    if (scan.labels == IGNORE).all():
        raise EffectNotApplicableError
    vehicle_rows = np.flatnonzero(np.isin(scan.labels, scan.classes.get_group_indices("vehicles"), kind="table"))
    lost_mask = np.zeros(len(scan), bool)
    if lost_count := round(len(vehicle_rows) * percent / 100):
        vehicle_points = scan.take(vehicle_rows)
        point_rng = PointwiseRng(vehicle_points, rng)
        tie_breakers = point_rng.sample_uniform()
        darkest_first = np.lexsort((tie_breakers, estimate_reflectivity(vehicle_points, point_rng)))
        lost_mask[vehicle_rows[darkest_first[:lost_count]]] = True
    return build_weathered(scan, lost_mask)


def simulate_cross_sensor(scan: Scan, percent: float, rng: Generator) -> Weathered:
    """Return `scan` as from a coarser sensor.

    `percent` of the rings are dropped evenly, and the same fraction of the points along the others, up to half.
    """
    rings = get_ring_indices(scan)
    sorted_positions = np.empty(len(scan), np.uint8)  # each point's index when sorted by ring, modulo 256
    sorted_positions[np.argsort(rings.astype(np.uint16), kind="stable")] = np.arange(len(scan)).astype(np.uint8)
    retained_fraction = 1 - percent / 100
    is_ring_lost = retained_fraction <= _VAN_DER_CORPUT
    is_position_lost = max(retained_fraction, 0.5) <= _VAN_DER_CORPUT
    return build_weathered(scan, is_ring_lost[rings.astype(np.uint8)] | is_position_lost[sorted_positions])


def simulate_intensity_gain(scan: Scan, gain: float, rng: Generator) -> Weathered:
    """Return `scan` with its intensities multiplied by `gain` and clipped at 1.

    This models another calibration, or a sensor that raises its power in fog. Raises EffectNotApplicableError if the
    scan has no intensity.
    """
    if not scan.intensity.any():
        raise EffectNotApplicableError
    return build_weathered(replace(scan, intensity=np.minimum(scan.intensity * np.float32(gain), 1)))
