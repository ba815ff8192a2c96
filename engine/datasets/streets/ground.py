"""The ground: a surface map and a height map, in coordinates in which the main road is straight."""

from enum import IntEnum
from random import Random

import numpy as np

from engine.classes import SEMANTIC_KITTI

MAP_HALF_WIDTH = 82.0  # metres from the sensor to each edge of the maps
SURFACE_CELL_SIZE = 0.1  # metres
HEIGHT_CELL_SIZE = 1.0  # metres
_SURFACE_MAP_SIZE = round(2 * MAP_HALF_WIDTH / SURFACE_CELL_SIZE)
_HEIGHT_MAP_SIZE = round(2 * MAP_HALF_WIDTH / HEIGHT_CELL_SIZE) + 2
HEIGHT_MAP_AXIS = np.arange(_HEIGHT_MAP_SIZE) * HEIGHT_CELL_SIZE - MAP_HALF_WIDTH

SURFACE_DTYPE = np.dtype([(name, np.float64) for name in ("label", "height_offset", "roughness", "reflectivity")])


class Surface(IntEnum):
    """The values of `Ground.surface_map`, which index `Ground.surface_properties`."""

    GRASS = 0
    MEADOW = 1
    ROAD = 2
    MARKING = 3
    PARKING = 4
    SIDEWALK = 5
    DRIVEWAY = 6
    YARD = 7
    UNDERGROWTH = 8


class Ground:
    """Square maps centred on the sensor and indexed by [x, y]. They start as level grass."""

    def __init__(self, rng: Random) -> None:
        self.surface_map = np.zeros((_SURFACE_MAP_SIZE, _SURFACE_MAP_SIZE), np.uint8)
        self.curvature = rng.choice([0.0, rng.gauss(0, 0.002), rng.uniform(-0.014, 0.014)])  # of the main road, in 1/m
        self.height_map = np.zeros((_HEIGHT_MAP_SIZE, _HEIGHT_MAP_SIZE))
        kerb_height = rng.uniform(0.05, 0.15)
        asphalt_reflectivity = rng.uniform(0.12, 0.3)
        surface_properties = [  # the fields of SURFACE_DTYPE, in the order of Surface
            (
                "terrain",
                kerb_height + rng.uniform(-0.05, 0.08),
                rng.triangular(0.011, 0.05, 0.015),
                rng.uniform(0.3, 0.45),
            ),
            ("terrain", kerb_height + rng.uniform(-0.08, 0.12), rng.uniform(0.04, 0.1), rng.uniform(0.25, 0.45)),
            ("road", 0, 0, asphalt_reflectivity),
            ("road", 0, 0, rng.uniform(0.4, 0.7)),
            (
                "parking",
                rng.choice([0.01, 0.03, kerb_height / 2]),
                0.006,
                asphalt_reflectivity + rng.uniform(-0.03, 0.1),
            ),
            ("sidewalk", kerb_height, 0.003, rng.uniform(0.2, 0.38)),
            ("sidewalk", kerb_height * 0.8, 0.005, rng.uniform(0.2, 0.38)),
            ("other-ground", kerb_height, 0.012, rng.uniform(0.15, 0.35)),
            ("vegetation", kerb_height + 0.2, rng.uniform(0.15, 0.3), rng.uniform(0.2, 0.4)),
        ]
        self.surface_properties = np.array(
            [(SEMANTIC_KITTI.indices[label], *values) for label, *values in surface_properties], SURFACE_DTYPE
        )

    def fill_surface(self, surface: Surface, x_interval: tuple[float, float], y_interval: tuple[float, float]) -> None:
        """Set the rectangle `x_interval` by `y_interval`, in metres, to `surface`."""
        self.surface_map[_to_cell_slice(x_interval), _to_cell_slice(y_interval)] = surface

    def fill_corner(self, surface: Surface, x: float, y: float, radius_x: float, radius_y: float) -> None:
        """Round a block's corner at (x, y) by setting the cells outside an elliptical arc to `surface`.

        The signs of `radius_x` and `radius_y` point from the corner into the block.
        """
        rows = _to_cell_slice((x, x + radius_x))
        columns = _to_cell_slice((y, y + radius_y))
        cell_x, cell_y = (
            (np.arange(cells.start, cells.stop) + 0.5) * SURFACE_CELL_SIZE - MAP_HALF_WIDTH for cells in (rows, columns)
        )
        is_outside_arc = ((cell_x[:, None] - x) / radius_x - 1) ** 2 + ((cell_y - y) / radius_y - 1) ** 2 > 1
        self.surface_map[rows, columns][is_outside_arc] = surface


def _to_cell_slice(interval: tuple[float, float]) -> slice:
    start, stop = (round((end + MAP_HALF_WIDTH) / SURFACE_CELL_SIZE) for end in sorted(interval))
    return slice(min(max(start, 0), _SURFACE_MAP_SIZE), min(max(stop, 0), _SURFACE_MAP_SIZE))
