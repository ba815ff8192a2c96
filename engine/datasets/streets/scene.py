"""Scene layout: a main road along x with the sensor on it, and its junctions, traffic and terrain heights."""

import math
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from engine.datasets.streets.ground import HEIGHT_MAP_AXIS, MAP_HALF_WIDTH, Ground, Surface
from engine.datasets.streets.roadside import BuilderSet, Roadside
from engine.datasets.streets.shapes import SHAPE_DTYPE, Placement

DISTRICT_WEIGHTS = {"suburb": 5, "town": 3, "country": 2.2, "highway": 0.5}  # relative frequencies
BUILT_HALF_LENGTH = 70.0  # metres from the sensor to each end of the main road's roadsides
CORNER_LOT_DEPTH = 22.0  # metres of a side street that border the main road's lots


class Scene(NamedTuple):
    """Everything that beams can hit."""

    ground: Ground
    shapes: np.ndarray  # of SHAPE_DTYPE
    kerbs: tuple[float, float]  # y of the main road's right and left edges


class Junction(NamedTuple):
    """Side streets that meet the main road between x = `start` and `end`, on the right (-1), the left (1) or both."""

    start: float
    end: float
    sides: tuple[int, ...]


def build_scene(rng: Random, roadside_class: type[Roadside] = Roadside, extra_width: float = 0.0) -> Scene:
    """Return a random scene whose roadsides `roadside_class` builds, with the road `extra_width` metres wider."""
    ground = Ground(rng)
    shapes = list[tuple[float, ...]]()
    (district,) = rng.choices(list(DISTRICT_WEIGHTS), list(DISTRICT_WEIGHTS.values()))
    width = rng.uniform(8, 13) if district == "highway" else rng.triangular(3.6, 13, 5)
    width += extra_width
    right_kerb = -rng.uniform(1.7, max(width / 2, 1.8))
    kerbs = {-1: right_kerb, 1: right_kerb + width} if rng.random() < 0.8 else {-1: -right_kerb - width, 1: -right_kerb}
    junctions = [] if district == "highway" else _sample_junctions(rng)

    for side, kerb in kerbs.items():
        roadside = roadside_class(rng, ground, shapes, kerb, side, is_side_street=False)
        side_district = district if district == "highway" or rng.random() < 0.75 else rng.choice(["suburb", "country"])
        junction_edges = [edge for junction in junctions if side in junction.sides for edge in junction[:2]]
        block_edges = [-BUILT_HALF_LENGTH, *junction_edges, BUILT_HALF_LENGTH]
        for start, end in zip(block_edges[::2], block_edges[1::2], strict=True):
            kerb_distance = _build_block(roadside, (start + 3, end - 3), side_district)
            corner_surface = Surface.GRASS if side_district == "country" else Surface.SIDEWALK
            roadside.fill_surface(corner_surface, (start, start + 3), (0, kerb_distance))
            roadside.fill_surface(corner_surface, (end - 3, end), (0, kerb_distance))
        for junction in junctions:
            if side in junction.sides:
                _build_side_street(roadside, junction, side_district)
    ground.fill_surface(Surface.ROAD, (-MAP_HALF_WIDTH, MAP_HALF_WIDTH), (kerbs[-1], kerbs[1]))
    if width > 5.8:
        center = kerbs[-1] + width / 2
        for dash_start in np.arange(-MAP_HALF_WIDTH, MAP_HALF_WIDTH, 9) + rng.uniform(0, 9):
            ground.fill_surface(Surface.MARKING, (dash_start, dash_start + 3), (center - 0.07, center + 0.07))
    _add_traffic(rng, shapes, kerbs, roadside_class.builders)
    _generate_height_map(rng, ground, kerbs, district)
    return Scene(ground, np.array(shapes, SHAPE_DTYPE), (kerbs[-1], kerbs[1]))


def _sample_junctions(rng: Random) -> list[Junction]:
    centers = [rng.uniform(min_x, min_x + 30) for min_x in (-60, -15, 30) if rng.random() < 0.45]
    return [
        Junction(x - rng.uniform(2.4, 4.5), x + rng.uniform(2.4, 4.5), rng.choice([(-1,), (1,), (-1, 1)]))
        for x in centers
    ]


def _build_block(roadside: Roadside, interval: tuple[float, float], district: str) -> float:
    """Build a block in segments with independent pavements. Return the width of the last pavement, in metres."""
    rng = roadside.rng
    segment_count = max(round((interval[1] - interval[0]) / rng.uniform(30, 90)), 1)
    boundaries = np.linspace(*interval, segment_count + 1).tolist()
    kerb_distance = 0.0
    for segment in pairwise(boundaries):
        has_parking_lane = district in ("town", "suburb") and rng.random() < 0.4
        kerb_distance = roadside.add_pavement(segment, district, has_parking_lane)
        roadside.add_lots(segment, kerb_distance, district)
    return kerb_distance


def _build_side_street(main_roadside: Roadside, junction: Junction, district: str) -> None:
    rng = main_roadside.rng
    ground = main_roadside.ground
    main_kerb = main_roadside.kerb_coordinate
    main_sign = main_roadside.outward_sign
    main_roadside.fill_surface(Surface.ROAD, junction[:2], (0, 2 * MAP_HALF_WIDTH))

    def make_interval(near: float, far: float) -> tuple[float, float]:
        ends = main_kerb + main_sign * near, main_kerb + main_sign * far
        return min(ends), max(ends)

    for outward_sign, kerb in ((-1, junction.start), (1, junction.end)):
        roadside = type(main_roadside)(rng, ground, main_roadside.shapes, kerb, outward_sign, is_side_street=True)
        if district != "country":
            roadside.fill_surface(Surface.SIDEWALK, make_interval(0, CORNER_LOT_DEPTH), (0, rng.uniform(1.3, 2.5)))
            for position in roadside.sample_positions(make_interval(8, CORNER_LOT_DEPTH), 5.5, 25):
                roadside.add_parked_vehicle(position, -1, 0, main_roadside.builders.vehicles)
        _build_block(roadside, make_interval(CORNER_LOT_DEPTH, 55), district)
        radius = rng.uniform(2.5, 6)
        ground.fill_corner(Surface.ROAD, kerb, main_kerb, outward_sign * radius, main_sign * radius)


def _add_traffic(rng: Random, shapes: list[tuple[float, ...]], kerbs: dict[int, float], builders: BuilderSet) -> None:
    moving_builders = [*builders.vehicles, *builders.riders]
    for nominal_x in range(-60, 61, 10):
        x = nominal_x + rng.uniform(-2, 2)
        y = rng.uniform(kerbs[-1] + 1, kerbs[1] - 1)
        is_clear_of_sensor = abs(x) > 9 or abs(y) > 2.5
        if is_clear_of_sensor and rng.random() < 0.16:
            rng.choice(moving_builders)(Placement(shapes, x, y, rng.choice([0, math.pi])), rng)


def _generate_height_map(rng: Random, ground: Ground, kerbs: dict[int, float], district: str) -> None:
    x, y = HEIGHT_MAP_AXIS[:, None], HEIGHT_MAP_AXIS[None, :]

    def sample_sine_wave(axis: np.ndarray, min_wavelength: float, max_wavelength: float) -> np.ndarray:
        return np.sin(axis * math.tau / rng.uniform(min_wavelength, max_wavelength) + rng.uniform(0, math.tau))

    center = (kerbs[1] + kerbs[-1]) / 2
    half_width = (kerbs[1] - kerbs[-1]) / 2
    height_map = (
        rng.gauss(0, 0.5) * sample_sine_wave(x, 120, 400)
        + rng.gauss(0, 0.008) * x
        + rng.gauss(0, 0.015) * np.clip(y, -25, 25)
    )
    height_map -= rng.uniform(0.005, 0.03) * np.minimum(np.abs(y - center), half_width)  # the road's crown
    height_map += 0.02 * sample_sine_wave(x, 6, 20) * sample_sine_wave(y, 6, 20)
    for side, kerb in kerbs.items():
        kerb_distance = side * (y - kerb)
        steepness = rng.gauss(0.03, 0.18 if district in ("country", "highway") else 0.04)
        height_map += (
            steepness
            * np.clip(kerb_distance - rng.uniform(2, 6), 0, rng.uniform(3, 12))
            * (1 + 0.6 * sample_sine_wave(x, 30, 120))
        )
        height_map += (
            rng.uniform(0, 0.15)
            * np.clip((kerb_distance - 3) / 5, 0, 1)
            * sample_sine_wave(x, 7, 25)
            * sample_sine_wave(y, 7, 25)
        )
    ground.height_map = height_map
