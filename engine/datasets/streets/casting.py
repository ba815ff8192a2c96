"""Ray casting. Each shape is tested only against the beams within its angular bounds, so no search tree is needed.

The kernels update `hits`, an array of HIT_DTYPE with shape (columns, beams), in place. `beam_slopes` are the tangents
of the beams' elevations, ascending. Lengths are in metres.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from engine.datasets.streets.ground import HEIGHT_CELL_SIZE, MAP_HALF_WIDTH, SURFACE_CELL_SIZE
from engine.sparse.cpu.machine import compile_serial_kernel

MAX_RANGE = 80.0
HIT_DTYPE = np.dtype([("range", np.float32), ("reflectivity", np.float32), ("label", np.uint8)], align=True)
NO_ECHO = -1.0  # the reflectivity of a hit that blocks the beam and returns no point
_GROUND_STEP_RATIO = 1.016  # of consecutive distances at which the ground is sampled
_NOISE_GRID = np.random.default_rng(0).random((16, 16, 16)) - 0.5


@compile_serial_kernel(inline="always")
def _interpolate_bilinear(
    grid: np.ndarray, i: int, j: int, i_next: int, j_next: int, weight_i: float, weight_j: float
) -> float:
    at_j = grid[i, j] + weight_i * (grid[i_next, j] - grid[i, j])
    at_j_next = grid[i, j_next] + weight_i * (grid[i_next, j_next] - grid[i, j_next])
    return at_j + weight_j * (at_j_next - at_j)


@compile_serial_kernel
def _sample_noise(x: float, y: float, z: float) -> float:
    """Return smooth value noise from -0.5 to 0.5, with a feature size of one unit."""
    x, y, z = x + 4096, y + 4096, z + 4096
    i, j, k = int(x), int(y), int(z)
    at_k = _interpolate_bilinear(_NOISE_GRID[k & 15], i & 15, j & 15, i + 1 & 15, j + 1 & 15, x - i, y - j)
    at_k_next = _interpolate_bilinear(_NOISE_GRID[k + 1 & 15], i & 15, j & 15, i + 1 & 15, j + 1 & 15, x - i, y - j)
    return at_k + (z - k) * (at_k_next - at_k)


@compile_serial_kernel
def sample_ground(
    surface_map: np.ndarray, height_map: np.ndarray, surface_properties: np.ndarray, x: float, y: float
) -> tuple[float, int]:
    """Return the ground's height and `Surface` at (x, y) in map coordinates, in which the main road is straight."""
    max_coordinate = 2 * MAP_HALF_WIDTH - SURFACE_CELL_SIZE
    x = min(max(x + MAP_HALF_WIDTH, 0), max_coordinate)
    y = min(max(y + MAP_HALF_WIDTH, 0), max_coordinate)
    surface_index = surface_map[int(x * (1 / SURFACE_CELL_SIZE)), int(y * (1 / SURFACE_CELL_SIZE))]
    x, y = x * (1 / HEIGHT_CELL_SIZE), y * (1 / HEIGHT_CELL_SIZE)
    i, j = int(x), int(y)
    height = _interpolate_bilinear(height_map, i, j, i + 1, j + 1, x - i, y - j)
    return height + surface_properties[surface_index]["height_offset"], surface_index


@compile_serial_kernel
def cast_ground(
    hits: np.ndarray,
    beam_slopes: np.ndarray,
    surface_map: np.ndarray,
    height_map: np.ndarray,
    surface_properties: np.ndarray,
    curvature: float,
    sensor_z: float,
    rng: Generator,
) -> None:
    """Record in `hits` where each beam meets the ground.

    Marches outward along each azimuth. Beams meet the ground in order of elevation, so one pass serves a column.
    """
    column_count, beam_count = hits.shape
    for column in range(column_count):
        cos, sin = np.cos(2 * np.pi * column / column_count), np.sin(2 * np.pi * column / column_count)
        beam = 0
        distance = 2.0
        previous_height = np.nan
        while beam < beam_count and distance < MAX_RANGE:
            distance *= _GROUND_STEP_RATIO
            x, y = distance * cos, distance * sin
            map_y = y - curvature * x * x / 2
            height, surface_index = sample_ground(surface_map, height_map, surface_properties, x, map_y)
            surface = surface_properties[surface_index]
            height -= sensor_z
            if surface["roughness"] > 0.01 and height + 0.6 > beam_slopes[beam] * distance:
                height += surface["roughness"] * (3 * _sample_noise(x * 1.3, y * 1.3, 0.0) + rng.random() - 0.5)
            while beam < beam_count and beam_slopes[beam] * distance <= height:
                previous_distance = distance / _GROUND_STEP_RATIO
                previous_clearance = beam_slopes[beam] * previous_distance - previous_height
                overshoot = height - beam_slopes[beam] * distance
                step_fraction = previous_clearance / (previous_clearance + overshoot) if previous_clearance > 0 else 0
                hit_distance = previous_distance + (distance - previous_distance) * step_fraction
                hit = hits[column, beam]
                hit["range"] = hit_distance * np.sqrt(1 + beam_slopes[beam] ** 2)
                hit["label"] = surface["label"]
                hit["reflectivity"] = surface["reflectivity"] * (1 + 0.4 * _sample_noise(x * 0.7, y * 0.7, 3.0))
                # Smooth ground reflects a grazing beam away from the sensor.
                if rng.random() < (hit_distance - 22) / (30 if surface["roughness"] < 0.01 else 90):
                    hit["reflectivity"] = NO_ECHO
                beam += 1
            previous_height = height


@compile_serial_kernel(inline="always")
def _clip_to_half_space(near: float, far: float, offset: float, rate: float) -> tuple[float, float]:
    """Return the interval of t within [near, far] where offset + rate * t is not positive."""
    if rate < 0:
        return max(near, -offset / rate), far
    return near, min(far, -offset / (rate + 1e-12))


@compile_serial_kernel(inline="always")
def _intersect_shape(shape: Any, x: float, y: float, z: float, dx: float, dy: float, dz: float) -> tuple[float, float]:
    """Return the ranges at which a beam enters and leaves `shape`. It misses unless the first is the smaller.

    The beam's origin (x, y, z) and direction are in axes in which the shape's base spans -1 to 1 and its top is at 1.
    """
    near, far = _clip_to_half_space(0.0, MAX_RANGE, -z, -dz)
    near, far = _clip_to_half_space(near, far, z - 1, dz)
    for origin, direction, widening in ((x, dx, shape["top_length"] - 1), (y, dy, shape["top_width"] - 1)):
        near, far = _clip_to_half_space(near, far, origin - 1 - widening * z, direction - widening * dz)
        near, far = _clip_to_half_space(near, far, -origin - 1 - widening * z, -direction - widening * dz)
    if near < far and shape["cut_x"] + shape["cut_y"] > 0:
        x, y, z = x * shape["cut_x"], y * shape["cut_y"], (2 * z - 1) * shape["cut_z"]
        dx, dy, dz = dx * shape["cut_x"], dy * shape["cut_y"], 2 * dz * shape["cut_z"]
        a = dx * dx + dy * dy + dz * dz
        b = x * dx + y * dy + z * dz
        discriminant = b * b - a * (x * x + y * y + z * z - 1)
        if discriminant <= 0:
            return far, near
        near, far = max(near, (-b - np.sqrt(discriminant)) / a), min(far, (-b + np.sqrt(discriminant)) / a)
    return near, far


@compile_serial_kernel
def _apply_material(
    hit: Any, shape: Any, near: float, far: float, x: float, y: float, z: float, rng: Generator
) -> None:
    """Update `hit` for a beam that enters `shape` at range `near`, at (x, y, z) from the centre of its base."""
    if shape["pass_probability"] > 0 and rng.random() < shape["pass_probability"]:
        return
    dropout_probability = shape["dropout_probability"]
    if shape["bump_height"] > 0:
        coarse_noise = _sample_noise(x * 1.1 + shape["x"], y * 1.1 + shape["y"], z * 1.1)
        noise = coarse_noise + 0.6 * _sample_noise(x * 3.7, y * 3.7, z * 3.7)
        near += shape["bump_height"] * (0.4 + 1.5 * noise)
        if shape["penetration_depth"] > 0:
            near += rng.standard_exponential() * shape["penetration_depth"] * max(1 + 2.5 * noise, 0.15)
            if near > far:
                return
    if shape["window_spacing"] > 0:
        bay = (x + y) / shape["window_spacing"] + 64
        storey = (z - 1.5 + shape["bump_height"] * 8) / 2.8
        if bay % 1 < 0.42 and 0.36 < storey % 1 < 0.85:
            # One value per window: low is shuttered, high is bare glass, and curtains are in between.
            window_noise = _NOISE_GRID[int(bay) & 15, int(storey) & 15, int(shape["x"]) & 15]
            near += 0.2 + (rng.random() * 3 if window_noise > 0 and rng.random() < 0.25 else 0)
            dropout_probability = 0.35 + 1.4 * window_noise
    if near < hit["range"]:
        hit["range"] = near
        hit["label"] = shape["label"]
        is_dropped = dropout_probability > 0 and rng.random() < dropout_probability
        hit["reflectivity"] = NO_ECHO if is_dropped else shape["reflectivity"]


@compile_serial_kernel
def cast_shapes(
    hits: np.ndarray,
    beam_slopes: np.ndarray,
    shapes: np.ndarray,
    surface_map: np.ndarray,
    height_map: np.ndarray,
    surface_properties: np.ndarray,
    curvature: float,
    sensor_z: float,
    rng: Generator,
) -> None:
    """Overwrite each of `hits` for which one of `shapes` stops the beam at a shorter range."""
    column_count = len(hits)
    azimuths = 2 * np.pi * np.arange(column_count) / column_count
    cos_elevations = 1 / np.sqrt(1 + beam_slopes * beam_slopes)
    cosines, sines = np.cos(azimuths), np.sin(azimuths)
    for shape in shapes:
        yaw = shape["yaw"] + np.arctan(curvature * shape["x"])
        world_x, world_y = shape["x"], shape["y"] + curvature * shape["x"] ** 2 / 2
        cos, sin = np.cos(yaw), np.sin(yaw)
        # (x, y, z) is the sensor's position in the shape's frame.
        x = -world_x * cos - world_y * sin - shape["forward"]
        y = world_x * sin - world_y * cos - shape["left"]
        ground_z = sample_ground(surface_map, height_map, surface_properties, shape["x"], shape["y"])[0]
        z = sensor_z - ground_z - shape["bottom"]
        half_length = shape["length"] / 2
        half_width = shape["width"] / 2
        height = shape["height"]
        lean = shape["lean"]
        half_extent_x = half_length + abs(lean) * height
        min_distance = np.hypot(max(abs(x) - half_extent_x, 0), max(abs(y) - half_width, 0))
        max_distance = np.hypot(abs(x) + half_extent_x, abs(y) + half_width)
        if not 1 < min_distance < MAX_RANGE:  # the ego vehicle occupies the first metre
            continue
        start_beam = np.searchsorted(beam_slopes, min(-z / min_distance, -z / max_distance))
        end_beam = np.searchsorted(beam_slopes, max((height - z) / min_distance, (height - z) / max_distance))
        center_azimuth = np.arctan2(-y, -x)
        max_angle = 0.0
        min_angle = 0.0
        for corner_x, corner_y in (
            (half_extent_x, half_width),
            (half_extent_x, -half_width),
            (-half_extent_x, half_width),
            (-half_extent_x, -half_width),
        ):
            corner_angle = (np.arctan2(corner_y - y, corner_x - x) - center_azimuth + np.pi) % (2 * np.pi) - np.pi
            max_angle = max(max_angle, corner_angle)
            min_angle = min(min_angle, corner_angle)
        first_column = int(np.floor((yaw + center_azimuth + min_angle) / azimuths[1]))
        for unwrapped_column in range(first_column, first_column + int((max_angle - min_angle) / azimuths[1]) + 2):
            column = unwrapped_column % column_count
            heading_x = cosines[column] * cos + sines[column] * sin
            heading_y = sines[column] * cos - cosines[column] * sin
            for beam in range(start_beam, end_beam):
                hit = hits[column, beam]
                if hit["range"] < min_distance:
                    continue
                dx = heading_x * cos_elevations[beam]
                dy = heading_y * cos_elevations[beam]
                dz = beam_slopes[beam] * cos_elevations[beam]
                near, far = _intersect_shape(
                    shape,
                    (x - lean * z) / half_length,
                    y / half_width,
                    z / height,
                    (dx - lean * dz) / half_length,
                    dy / half_width,
                    dz / height,
                )
                if near < far and near < hit["range"]:
                    _apply_material(hit, shape, near, far, x + near * dx, y + near * dy, z + near * dz, rng)
