"""The simulated LiDAR: its beam layout, and the noise and dropout of its returns."""

from random import Random
from typing import NamedTuple

import numpy as np

from engine.datasets.streets.casting import HIT_DTYPE, MAX_RANGE, NO_ECHO, cast_ground, cast_shapes, sample_ground
from engine.datasets.streets.scene import Scene, build_scene
from engine.scans.scan import Scan


class Sensor(NamedTuple):
    """The beam layout of a spinning LiDAR."""

    elevations: np.ndarray  # degrees, from the lowest beam up
    column_count: int  # firings per revolution


SENSORS = {
    64: Sensor(np.concatenate([np.linspace(-24.33, -8.83, 32), np.linspace(-8.33, 2, 32)]), 2083),  # Velodyne HDL-64E
    32: Sensor(np.linspace(-30.67, 10.67, 32), 1085),  # Velodyne HDL-32E at 20 Hz
}


def simulate_street_scan(seed: int, beam_count: int) -> Scan:
    """Return the scan of scene `seed` by the sensor `SENSORS[beam_count]`."""
    scalar_rng = Random(seed)
    rng = np.random.default_rng(seed)
    sensor = SENSORS[beam_count]
    scene = build_scene(scalar_rng)
    sensor_height = scalar_rng.gauss(1.74, 0.04) if scalar_rng.random() < 0.7 else scalar_rng.uniform(1.6, 2.3)
    # Elevations vary between units of the same sensor model.
    perturbed_degrees = sensor.elevations + scalar_rng.uniform(-0.2, 0.8) + rng.normal(0, 0.04, beam_count)
    elevations = np.radians(np.sort(perturbed_degrees))
    hits = cast_beams(scene, elevations, sensor.column_count, sensor_height, rng)
    add_ego_occlusion(hits, elevations, scalar_rng)
    return convert_hits_to_scan(hits, elevations, rng)


def cast_beams(
    scene: Scene, elevations: np.ndarray, column_count: int, sensor_height: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a HIT_DTYPE record for each column and beam, with an infinite range where the beam hits nothing.

    `elevations` are in radians, and `sensor_height` is in metres above the ground.
    """
    ground, shapes, _ = scene
    maps = ground.surface_map, ground.height_map, ground.surface_properties
    sensor_z = sample_ground(*maps, 0.0, 0.0)[0] + sensor_height
    hits = np.zeros((column_count, len(elevations)), HIT_DTYPE)
    hits["range"] = np.inf
    cast_ground(hits, np.tan(elevations), *maps, ground.curvature, sensor_z, rng)
    nearest_first = shapes[np.argsort(np.hypot(shapes["x"], shapes["y"]), kind="stable")]
    cast_shapes(hits, np.tan(elevations), nearest_first, *maps, ground.curvature, sensor_z, rng)
    return hits


def add_ego_occlusion(hits: np.ndarray, elevations: np.ndarray, rng: Random) -> None:
    """Set some of the lowest beams to NO_ECHO in place, as blocked by the ego vehicle's roof and equipment."""
    for _ in range(rng.randint(0, 8)):
        center_column = rng.randrange(len(hits))
        half_width = rng.uniform(0.005, 0.06) * len(hits)
        top_degrees = rng.uniform(-24, -15)
        column_offsets = np.arange(-int(half_width), int(half_width) + 1)
        max_elevations = np.radians(top_degrees - 8 * (column_offsets / half_width) ** 2)
        offset_indices, beam_indices = np.nonzero(elevations < max_elevations[:, None])
        hits["reflectivity"][(center_column + column_offsets[offset_indices]) % len(hits), beam_indices] = NO_ECHO


def convert_hits_to_scan(hits: np.ndarray, elevations: np.ndarray, rng: np.random.Generator) -> Scan:
    """Return the hits that have an echo as points, with noise and random dropout.

    As in KITTI's files, points are ordered ring by ring from the top, and each ring starts straight ahead.
    """
    column_count = len(hits)
    beam_count = len(elevations)
    ranges, reflectivity, labels = (hits[name].T[::-1].ravel() for name in ("range", "reflectivity", "label"))
    is_retained = rng.random(len(ranges), np.float32) > rng.uniform(0.005, 0.05)
    rows = np.flatnonzero((ranges < MAX_RANGE) & (reflectivity >= 0) & is_retained)
    rings, column_indices = np.divmod(rows.astype(np.int32), column_count)
    noise = rng.standard_normal((2, len(rows)), np.float32)
    # Each laser has its own range bias and gain.
    range_bias = rng.normal(0, rng.uniform(0.005, 0.035), beam_count).astype(np.float32)
    gain = rng.normal(1, 0.12, beam_count).astype(np.float32)
    ranges = ranges[rows] + range_bias[rings] + noise[0] * np.float32(rng.uniform(0.006, 0.025))
    azimuths = (2 * np.pi * (np.arange(column_count) + 0.01) / column_count).astype(np.float32)
    ring_elevations = elevations[::-1].astype(np.float32)
    horizontal_ranges = ranges * np.cos(ring_elevations)[rings]
    xyz = np.stack(
        [
            horizontal_ranges * np.cos(azimuths)[column_indices],
            horizontal_ranges * np.sin(azimuths)[column_indices],
            ranges * np.sin(ring_elevations)[rings],
        ],
        1,
    )
    # Each laser also has an elevation error, and the vehicle pitches and rolls.
    xyz[:, 2] += ranges * rng.normal(0, rng.uniform(0, 0.0012), beam_count).astype(np.float32)[rings]
    xyz[:, 2] += xyz[:, 0] * np.float32(rng.normal(0, 0.008)) + xyz[:, 1] * np.float32(rng.normal(0, 0.008))
    intensity = reflectivity[rows] * gain[rings] * np.minimum(1.25 - ranges / 70, 1) + noise[1] * np.float32(0.045)
    return Scan(xyz, intensity.clip(0, 0.99).round(2), labels[rows], rings=rings.astype(np.uint8))
