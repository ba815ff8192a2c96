"""Scene layout: a street as in `streets`, plus islands, a curved branch, uneven ground and sometimes lying snow."""

import math
from random import Random

import numpy as np

from engine.classes import SEMANTIC_KITTI
from engine.datasets.streets import static_objects
from engine.datasets.streets.ground import (
    HEIGHT_CELL_SIZE,
    HEIGHT_MAP_AXIS,
    MAP_HALF_WIDTH,
    SURFACE_CELL_SIZE,
    Ground,
    Surface,
)
from engine.datasets.streets.mixed import people
from engine.datasets.streets.mixed.roadside import MixedRoadside
from engine.datasets.streets.scene import Scene, build_scene
from engine.datasets.streets.shapes import SHAPE_DTYPE, Placement

WINTER_PROBABILITY = 0.15
_BRANCH_HALF_EXTENT = 45.0  # metres from the sensor along each axis, beyond which a branch is not drawn
_BUILDERS = MixedRoadside.builders


def build_mixed_scene(rng: Random, array_rng: np.random.Generator) -> Scene:
    """Return a random scene. `rng` samples scalars and `array_rng` arrays."""
    ground, shapes, kerbs = build_scene(rng, MixedRoadside, rng.uniform(2, 12) if rng.random() < 0.2 else 0)
    if rng.random() < 0.25:
        shapes = _add_branch(rng, ground, shapes, kerbs)
    added_shapes = list[tuple[float, ...]]()
    if kerbs[1] - kerbs[0] > 10 and rng.random() < 0.6:
        _add_island(rng, ground, added_shapes, kerbs)
    _add_near_traffic(rng, added_shapes, shapes, kerbs)
    shapes = np.concatenate([shapes, np.array(added_shapes, SHAPE_DTYPE)])
    _sample_surface_properties(rng, ground)
    _perturb_height_map(rng, array_rng, ground, kerbs)
    if rng.random() < WINTER_PROBABILITY:
        _add_lying_snow(rng, ground, shapes, kerbs)
    return Scene(ground, shapes, kerbs)


def _match_labels(shapes: np.ndarray, *names: str) -> np.ndarray:
    return np.isin(shapes["label"], [SEMANTIC_KITTI.indices[name] for name in names])


def _add_branch(rng: Random, ground: Ground, shapes: np.ndarray, kerbs: tuple[float, float]) -> np.ndarray:
    """Add a circular branch road to `ground`. Return the shapes that do not obstruct it or are on the main road."""
    radius = rng.uniform(12, 50)
    half_width = rng.uniform(2.2, 4.5)
    sidewalk_width = rng.choice([0, rng.uniform(1.5, 3)])
    x = rng.uniform(-20, 20)  # (x, y) is the centre of the circle
    y = rng.choice([-1, 1]) * radius * rng.uniform(0.6, 1)
    cells = slice(
        round((MAP_HALF_WIDTH - _BRANCH_HALF_EXTENT) / SURFACE_CELL_SIZE),
        round((MAP_HALF_WIDTH + _BRANCH_HALF_EXTENT) / SURFACE_CELL_SIZE),
    )
    axis = np.arange(cells.start, cells.stop, dtype=np.float32) * SURFACE_CELL_SIZE - MAP_HALF_WIDTH
    centerline_distance = np.abs(np.sqrt((axis[:, None] - x) ** 2 + (axis - y) ** 2) - radius)
    surface_map = ground.surface_map[cells, cells]
    is_road = (surface_map == Surface.ROAD.value) | (surface_map == Surface.MARKING.value)
    is_border = (centerline_distance < half_width + (sidewalk_width or 2)) & ~is_road
    surface_map[is_border] = Surface.SIDEWALK if sidewalk_width else Surface.GRASS
    surface_map[centerline_distance < half_width] = Surface.ROAD
    clearance = half_width + np.where(
        _match_labels(shapes, "building"), 8, np.where(_match_labels(shapes, "vegetation", "trunk"), 2, 0.3)
    )
    is_obstructing = np.abs(np.hypot(shapes["x"] - x, shapes["y"] - y) - radius) < clearance
    return shapes[~is_obstructing | ((kerbs[0] < shapes["y"]) & (shapes["y"] < kerbs[1]))]


def _add_island(rng: Random, ground: Ground, shapes: list[tuple[float, ...]], kerbs: tuple[float, float]) -> None:
    """Add a traffic island along the road, on the wider side of the sensor."""
    side = 1 if kerbs[1] > -kerbs[0] else -1
    available_width = max(kerbs[1], -kerbs[0]) - 2.8
    sensor_distance = rng.uniform(1.6, max(available_width / 2, 1.7))
    width = rng.uniform(0.8, max(available_width - sensor_distance, 1))
    start = rng.uniform(-60, 10)
    island = MixedRoadside(rng, ground, shapes, side * sensor_distance, side, is_side_street=False)
    interval = (start, start + rng.uniform(15, 90))
    island.fill_surface(
        rng.choice([Surface.GRASS, Surface.GRASS, Surface.SIDEWALK, Surface.YARD]), interval, (0, width)
    )
    for x, radius_x in ((interval[0], width / 2), (interval[1], -width / 2)):
        ground.fill_corner(Surface.ROAD, x, side * sensor_distance, radius_x, side * width / 2)
        ground.fill_corner(Surface.ROAD, x, side * (sensor_distance + width), radius_x, -side * width / 2)
    if rng.random() < 0.35:
        make_builder = rng.choice(
            [static_objects.make_guard_rail_builder, _BUILDERS.make_fence_builder, _BUILDERS.make_hedge_builder]
        )
        add_panel = make_builder(rng)
        island.add_boundary(add_panel, (interval[0], width / 2), (interval[1], width / 2))
    for position in island.sample_positions(interval, 5, 20):
        builder = rng.choice([_BUILDERS.add_sign, _BUILDERS.add_lamp, _BUILDERS.add_tree])
        builder(island.make_placement(position, width / 2), rng)


def _add_near_traffic(
    rng: Random, added_shapes: list[tuple[float, ...]], shapes: np.ndarray, kerbs: tuple[float, float]
) -> None:
    """Add up to six vehicles or people near the sensor, where the road is unoccupied."""
    occupied_positions = [(0.0, 0.0), *{(x, y) for x, y in shapes[["x", "y"]].tolist() if kerbs[0] < y < kerbs[1]}]
    for _ in range(rng.randint(0, 6)):
        x = rng.gauss(0, 16)
        y = rng.uniform(kerbs[0] + 0.8, kerbs[1] - 0.8)
        if all(abs(x - other_x) > 8 or abs(y - other_y) > 2.6 for other_x, other_y in occupied_positions):
            occupied_positions.append((x, y))
            placement = Placement(added_shapes, x, y, rng.choice([0, math.pi]) + rng.gauss(0, 0.12))
            rng.choice([*_BUILDERS.vehicles, *_BUILDERS.riders, *[people.add_person] * 5])(placement, rng)


def _sample_surface_properties(rng: Random, ground: Ground) -> None:
    height_offset = ground.surface_properties["height_offset"]
    roughness = ground.surface_properties["roughness"]
    kerb_height = rng.triangular(0.03, 0.2, 0.1)
    height_offset[[Surface.SIDEWALK, Surface.DRIVEWAY, Surface.YARD]] = (
        kerb_height,
        kerb_height * rng.uniform(0.25, 0.9),
        kerb_height * rng.uniform(0.3, 1.2),
    )
    height_offset[[Surface.GRASS, Surface.MEADOW]] = (
        kerb_height + rng.uniform(-0.1, 0.08),
        kerb_height + rng.uniform(-0.1, 0.2),
    )
    height_offset[Surface.PARKING] = rng.uniform(0, 0.04)
    roughness[[Surface.GRASS, Surface.MEADOW]] = rng.triangular(0.0101, 0.06, 0.022), rng.uniform(0.04, 0.17)
    roughness[Surface.UNDERGROWTH] = rng.uniform(0.2, 0.4)


def _perturb_height_map(
    rng: Random, array_rng: np.random.Generator, ground: Ground, kerbs: tuple[float, float]
) -> None:
    """Add unevenness, more to soil than to paving, a drainage slope toward the road, and sometimes a ditch or bank."""
    cells = np.minimum(
        np.arange(len(HEIGHT_MAP_AXIS)) * round(HEIGHT_CELL_SIZE / SURFACE_CELL_SIZE), len(ground.surface_map) - 1
    )
    is_soil = np.isin(ground.surface_map[np.ix_(cells, cells)], [Surface.GRASS, Surface.MEADOW, Surface.UNDERGROWTH])
    bumps = array_rng.standard_normal(ground.height_map.shape)
    ground.height_map += bumps * np.where(is_soil, rng.uniform(0.005, 0.04), rng.uniform(0, 0.007))
    for kerb_distance in (kerbs[0] - HEIGHT_MAP_AXIS, HEIGHT_MAP_AXIS - kerbs[1]):
        ground.height_map += rng.uniform(0, 0.04) * kerb_distance.clip(0, 4)
        if rng.random() < 0.4:
            ground.height_map += (
                is_soil * rng.gauss(0, 0.3) * np.exp(-(((kerb_distance - rng.uniform(2, 7)) / rng.uniform(1, 3)) ** 2))
            )
    ground.height_map += rng.gauss(0, 0.008) * HEIGHT_MAP_AXIS[:, None] + rng.gauss(0, 0.008) * HEIGHT_MAP_AXIS


def _add_lying_snow(rng: Random, ground: Ground, shapes: np.ndarray, kerbs: tuple[float, float]) -> None:
    """Roughen the ground, add ploughed banks, and coat vehicles, poles and people. Labels are unchanged."""
    roughness = ground.surface_properties["roughness"]
    roughness[:] = np.maximum(roughness, rng.uniform(0.002, 0.018))
    for kerb_distance in (kerbs[0] - HEIGHT_MAP_AXIS, HEIGHT_MAP_AXIS - kerbs[1]):
        ground.height_map += rng.uniform(0, 0.6) * np.exp(-((kerb_distance - 1.5) ** 2)) * (kerb_distance > 0.5)
    # The shapes of one vehicle have the same x, so hashing x coats 75% of the vehicles, each entirely.
    is_coated = _match_labels(shapes, "car", "truck", "other-vehicle") & ((shapes["x"] * 100) % 1 < 0.75)
    shapes["pass_probability"][is_coated] *= 0.1
    shapes["dropout_probability"][is_coated] *= 0.2
    shapes["bump_height"][is_coated] = rng.uniform(0.03, 0.12)
    shapes["cut_z"][is_coated] += rng.uniform(0, 0.2)  # rounder
    snow_depth = rng.uniform(0.02, 0.2)
    for name in ("length", "width", "height"):
        shapes[name][is_coated] += snow_depth
        shapes[name][_match_labels(shapes, "pole", "person")] += snow_depth / 3
