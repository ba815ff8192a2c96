"""Voxelisation of points, by the benchmark's rule."""

from typing import NamedTuple

import numpy as np

from engine.common.errors import SquallError
from engine.sparse.keys import MAX_CELL, pack

# A shift by a multiple of this changes nothing for a network that halves the grid up to six times.
_GRID_PERIOD_CELLS = 64


class KeyGroups(NamedTuple):
    """The rows of an array of keys, grouped by key."""

    keys: np.ndarray  # unique and sorted
    first_rows: np.ndarray  # for each unique key, the first row that has it
    inverse: np.ndarray  # for each row, the index of its key in `keys`


def rank_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique keys, and the index among them of each of `keys`.

    This equals `np.unique(keys, return_inverse=True)`, and is faster because its sort need not be stable.
    """
    order = np.argsort(keys)
    sorted_keys = keys[order]
    is_group_start = np.concatenate([[True], sorted_keys[1:] != sorted_keys[:-1]])
    inverse = np.empty_like(order)
    inverse[order] = np.cumsum(is_group_start) - 1
    return sorted_keys.compress(is_group_start), inverse


def group_keys(keys: np.ndarray) -> KeyGroups:
    """Return the same arrays as `np.unique(keys, return_index=True, return_inverse=True)`."""
    unique_keys, inverse = rank_keys(keys)
    first_rows = np.full(len(unique_keys), len(keys))
    np.minimum.at(first_rows, inverse, np.arange(len(keys)))
    return KeyGroups(unique_keys, first_rows, inverse)


def voxelise(xyz: np.ndarray, voxel_size: float, is_grid_fixed: bool = False) -> KeyGroups:
    """Round the points to cells, and return them grouped by cell. A cell's first point represents it.

    Cells are counted from the scan's minimum on each axis, so the coarser levels depend on that minimum unless
    `is_grid_fixed`. Raises SquallError if the scan spans more than MAX_CELL cells or has a non-finite coordinate.
    """
    cells = np.rint(np.ascontiguousarray(xyz.T) / np.float32(voxel_size))
    min_cells = cells.min(1, keepdims=True)
    cells -= min_cells // _GRID_PERIOD_CELLS * _GRID_PERIOD_CELLS if is_grid_fixed else min_cells
    if not cells.max() <= MAX_CELL:
        raise SquallError(
            f"A scan spans {cells.max() * voxel_size:,.0f} m, but the limit for a voxel size of {voxel_size} m is "
            f"{MAX_CELL * voxel_size:,.0f} m. Coordinates must be in metres, relative to the sensor."
        )
    return group_keys(pack(*cells.astype(np.int64)))
