"""A network's input features, computed for the point that represents each voxel."""

import numpy as np

from engine.recipe import Feature
from engine.scans.scan import Scan
from engine.sparse.voxels import rank_keys

_RANGE_SCALE_METRES = 25.0  # brings range to about the magnitude of the other features
_GROUND_CELL_METRES = 1.6  # the ground under a point is the minimum z in the 3 x 3 square cells of this size around it
_X_KEY_STRIDE = 1 << 32  # the difference between the keys of ground cells that are adjacent along x


def compute_feature(name: Feature, points: Scan, voxel_size: float) -> np.ndarray:
    """Return the value of feature `name` for each point."""
    match name:
        case "x" | "y" | "z":
            return points.xyz[:, "xyz".index(name)]
        case "dx" | "dy" | "dz":  # the offset from the voxel's centre, from -1 to 1, which reveals a kerb or a wall
            voxel_coordinates = points.xyz[:, "xyz".index(name[1])] / np.float32(voxel_size)
            return 2 * (voxel_coordinates - np.rint(voxel_coordinates))
        case "height":  # logarithmic, for more resolution near the ground
            return np.log1p(10 * _compute_height_above_ground(points.xyz)) / 2 - 1
        case "intensity":
            return points.intensity
        case "range":
            return points.compute_ranges() / _RANGE_SCALE_METRES
        case "one":
            return np.ones(len(points), np.float32)


def _compute_height_above_ground(xyz: np.ndarray) -> np.ndarray:
    cell_x, cell_y = np.floor(xyz.T[:2] / np.float32(_GROUND_CELL_METRES)).astype(np.int64)
    cell_keys, cell_index_by_point = rank_keys(cell_x * _X_KEY_STRIDE + cell_y)
    min_z = np.full(len(cell_keys), np.inf, xyz.dtype)
    np.minimum.at(min_z, cell_index_by_point, xyz[:, 2])
    neighbour_keys = cell_keys[:, None] + [dx * _X_KEY_STRIDE + dy for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    neighbour_indices = np.searchsorted(cell_keys, neighbour_keys).clip(max=len(cell_keys) - 1)
    is_occupied = cell_keys[neighbour_indices] == neighbour_keys
    ground_z = np.where(is_occupied, min_z[neighbour_indices], np.inf).min(1)
    return xyz[:, 2] - ground_z[cell_index_by_point]
