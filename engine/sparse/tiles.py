"""Splitting a large scan into overlapping tiles, so that a network labels each as it would label the full scan."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.sparse.keys import unpack


class Tile(NamedTuple):
    """A rectangle of a scan in x and y, with its margin. Every voxel is in the interior of exactly one tile."""

    rows: np.ndarray  # ascending indices into the scan's keys
    is_interior: np.ndarray  # for each of `rows`; False in the margin, which is only context


def split_into_tiles(keys: np.ndarray, max_row_count: int, margin: int) -> Iterator[Tile]:
    """Yield tiles that cover `keys`, by splitting at the median of the longer axis.

    A tile has at most `max_row_count` rows, unless its interior is already narrower than `margin`, which is in cells.
    """
    xy_cells = np.stack(unpack(keys)[1:3]).astype(np.int32)
    pending_tiles = [Tile(np.arange(len(keys)), np.ones(len(keys), bool))]
    while pending_tiles:
        tile = pending_tiles.pop()
        rows, is_interior = tile
        if len(rows) <= max_row_count:
            yield tile
            continue
        extents = np.ptp(xy_cells[:, rows[is_interior]], axis=1)
        if extents.max() < margin:
            yield tile
            continue
        positions = xy_cells[extents.argmax(), rows]
        interior_positions = positions[is_interior]
        split = np.clip(int(np.median(interior_positions)), interior_positions.min() + 1, interior_positions.max())
        lower_half = (positions < split + margin, positions < split)
        upper_half = (positions >= split - margin, positions >= split)
        for is_included, is_in_half in (lower_half, upper_half):
            pending_tiles.append(Tile(rows[is_included], (is_interior & is_in_half)[is_included]))
