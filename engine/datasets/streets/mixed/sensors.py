"""Sensors of 16 to 128 beams at many heights, with the artefacts of beam divergence and miscalibration."""

from dataclasses import replace
from random import Random

import numpy as np

from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.datasets.streets.casting import MAX_RANGE, NO_ECHO
from engine.datasets.streets.mixed.scene import build_mixed_scene
from engine.datasets.streets.sensor import SENSORS, Sensor, add_ego_occlusion, cast_beams, convert_hits_to_scan
from engine.scans.scan import Scan

DEFAULT_HEIGHT_RANGE = 1.5, 2.3  # metres; a scan records its sensor's height only outside this range
_SEED_OFFSET = 1 << 20  # so that no scene has the layout of one in `streets`
_GROUND_LABELS = [SEMANTIC_KITTI.indices[name] for name in ("road", "parking", "sidewalk", "other-ground", "terrain")]


def _build_elevations(beam_count: int, below: list[float], band: tuple[float, float], above: list[float]) -> np.ndarray:
    """Return elevations in degrees: `below`, then the remaining beams evenly spaced over `band`, then `above`."""
    return np.concatenate([below, np.linspace(*band, beam_count - len(below) - len(above)), above])


# Approximations of the manufacturers' beam layouts, each with its sampling weight.
WEIGHTED_SENSORS = [
    (SENSORS[64], 11),
    (SENSORS[32], 3),
    (Sensor(np.linspace(-15, 15, 16), 1800), 1),  # Velodyne VLP-16
    (
        Sensor(
            _build_elevations(32, [-25, -15.6, -11.3, -8.8, -7.3, -6.1, -5.3], (-4.5, 2), [3.3, 4.7, 7, 10.3, 15]), 1800
        ),
        1,
    ),
    (Sensor(_build_elevations(64, [-25, -19, *range(-14, -6)], (-6, 2), [3, 5, 8, 11, 15]), 1800), 4),  # Hesai Pandar64
    (Sensor(np.linspace(-22, 22, 64), 1024), 1),  # Ouster OS1
    (Sensor(np.linspace(-22, 22, 128), 1024), 1),
    (Sensor(_build_elevations(128, [-25, -19.5, -16, -13.5, -11.7, -10.3, -9], (-8, 5), [6, 7, 8.5, 11, 15]), 1500), 1),
]


def simulate_mixed_street_scan(seed: int) -> Scan:
    """Return the scan of mixed scene `seed` by a sensor that the seed also selects."""
    scalar_rng = Random(seed + _SEED_OFFSET)
    rng = np.random.default_rng(seed + _SEED_OFFSET)
    scene = build_mixed_scene(scalar_rng, rng)
    (sensor,) = scalar_rng.choices(*zip(*WEIGHTED_SENSORS, strict=True))
    candidate_heights = (
        scalar_rng.uniform(0.9, 2.8),  # any mount
        scalar_rng.gauss(1.76, 0.06),  # KITTI's
        scalar_rng.uniform(1.8, 2.3),  # a high mount
    )
    (sensor_height,) = scalar_rng.choices(candidate_heights, (1, 8, 1) if sensor is SENSORS[64] else (1, 3, 6))
    scaled_elevations = sensor.elevations * scalar_rng.uniform(0.95, 1.05) + scalar_rng.uniform(-0.3, 1)
    elevations = np.radians(np.sort(scaled_elevations + rng.normal(0, 0.04, len(scaled_elevations))))
    hits = cast_beams(scene, elevations, sensor.column_count, sensor_height, rng)
    _perturb_dropout(hits, rng)
    _add_edge_returns(hits, rng)
    if scalar_rng.random() < 0.25:
        _add_airborne_returns(hits, rng)
    if scalar_rng.random() < 0.5:
        _add_multipath_returns(hits, rng)
    add_ego_occlusion(hits, elevations, scalar_rng)
    scan = _add_calibration_errors(convert_hits_to_scan(hits, elevations, rng), rng)
    min_height, max_height = DEFAULT_HEIGHT_RANGE
    return scan if min_height <= sensor_height <= max_height else replace(scan, height=sensor_height)


def _perturb_dropout(hits: np.ndarray, rng: np.random.Generator) -> None:
    """Restore some lost ground echoes, as a sensitive sensor would, and sometimes drop more, as on a wet road."""
    is_ground = np.isin(hits["label"], _GROUND_LABELS)
    reflectivity = hits["reflectivity"]
    samples = rng.random(hits.shape, np.float32)
    reflectivity[is_ground & (reflectivity < 0) & (samples < rng.uniform(-0.3, 1.3))] = 0.1
    if rng.random() < 0.25:
        reflectivity[1 - samples < rng.uniform(0, 0.25) + rng.uniform(0, 0.6) * hits["range"] / MAX_RANGE] = NO_ECHO


def _add_edge_returns(hits: np.ndarray, rng: np.random.Generator) -> None:
    """Make some beams that graze an edge return from it, or from between it and a surface close behind."""
    ranges = np.minimum(hits["range"], MAX_RANGE)
    column_step = rng.choice([-1, 1])
    column_indices, beam_indices = np.nonzero(ranges - np.roll(ranges, column_step, 0) > 0.25 + 0.02 * ranges)
    is_grazing = rng.random(len(column_indices)) < rng.uniform(0, 0.7)
    column_indices = column_indices[is_grazing]
    beam_indices = beam_indices[is_grazing]
    edge_hits = hits[(column_indices - column_step) % len(hits), beam_indices]
    range_difference = ranges[column_indices, beam_indices] - edge_hits["range"]
    edge_hits["range"] += (
        np.where(range_difference < 1.2, range_difference, 0.1) * rng.random(len(range_difference)) ** 3
    )
    hits[column_indices, beam_indices] = edge_hits


def _add_airborne_returns(hits: np.ndarray, rng: np.random.Generator) -> None:
    """Add unlabelled returns from the air around the sensor."""
    return_count = int(hits.size * rng.uniform(0, 0.3) ** 2)
    column_indices, beam_indices = (rng.integers(size, size=return_count) for size in hits.shape)
    airborne_hits = np.zeros(return_count, hits.dtype)
    airborne_hits["range"] = rng.uniform(1, rng.uniform(5, 25), return_count)
    airborne_hits["label"] = IGNORE
    is_nearer = airborne_hits["range"] < hits["range"][column_indices, beam_indices]
    hits[column_indices[is_nearer], beam_indices[is_nearer]] = airborne_hits[is_nearer]


def _add_multipath_returns(hits: np.ndarray, rng: np.random.Generator) -> None:
    """Add unlabelled returns that appear under the ground, as from beams reflected by a puddle or a car's side."""
    for _ in range(rng.integers(1, 12)):
        column = rng.integers(len(hits))
        beam = rng.integers(hits.shape[1] * 3 // 4)
        reflected_hits = hits[column : column + rng.integers(1, 8), beam : beam + rng.integers(1, 4)]
        reflected_hits["range"] *= rng.uniform(1.1, 2.5)
        reflected_hits["label"] = IGNORE


def _add_calibration_errors(scan: Scan, rng: np.random.Generator) -> Scan:
    """Return `scan` with an azimuth error for each laser, a tilted mount, and sometimes additional noise."""
    assert scan.rings is not None
    x, y, z = scan.xyz.T
    yaw_errors = rng.normal(0, rng.uniform(0, 0.002), 256).astype(np.float32)[scan.rings]
    pitch, roll = rng.normal(0, 0.03 if rng.random() < 0.15 else 0.004, 2).astype(np.float32)
    xyz = np.stack([x - yaw_errors * y - pitch * z, y + yaw_errors * x - roll * z, z + pitch * x + roll * y], 1)
    if rng.random() < 0.15:
        xyz += rng.standard_normal(xyz.shape, np.float32) * np.float32(rng.uniform(0, 0.015))
    return replace(scan, xyz=xyz)
