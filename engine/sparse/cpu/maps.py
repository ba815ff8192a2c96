"""Kernel maps on the CPU.

Pairs are grouped by tile of output rows and then by kernel offset, so that a tile's accumulators stay in cache.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import prange, uint64

from engine.sparse.cpu.machine import compile_parallel_kernel, compile_serial_kernel
from engine.sparse.keys import X_STEP, Y_STEP

MAX_ROWS_PER_TILE = 512
MIN_TILES_PER_THREAD = 6
_SENTINEL_KEY = np.iinfo(np.int64).max


class TiledPairs(NamedTuple):
    """The Numba backend's `KernelMap.pairs`."""

    sources: np.ndarray  # (tiles, kernel offsets, rows per tile) input rows
    targets: np.ndarray  # the same shape: output rows, relative to the tile's first row
    pair_counts: np.ndarray  # (tiles, kernel offsets) the number of valid entries in `sources` and `targets`
    thread_starts: np.ndarray  # each thread's first tile, then the tile count; balanced by the number of pairs
    row_count: int  # of the output

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The four arrays, in the order in which the kernels take them."""
        return self[:4]


def build_tiled_pairs(
    fill_pairs: Callable[..., None], inputs: list[np.ndarray], offset_count: int, row_count: int, thread_count: int
) -> TiledPairs:
    """Return the pairs that `fill_pairs(sources, targets, pair_counts, *inputs)` writes, split among the threads."""
    tile_count = min(row_count, max(-(-row_count // MAX_ROWS_PER_TILE), MIN_TILES_PER_THREAD * thread_count))
    shape = (tile_count, offset_count, -(-row_count // tile_count))
    sources = np.empty(shape, np.uint32)
    targets = np.empty(shape, np.uint16)
    pair_counts = np.zeros(shape[:2], np.int64)
    fill_pairs(sources, targets, pair_counts, *inputs)
    pairs_per_tile = pair_counts.sum(1)
    tile_midpoints = pairs_per_tile.cumsum() - pairs_per_tile / 2
    thread_starts = np.searchsorted(tile_midpoints, np.arange(thread_count) * pairs_per_tile.sum() / thread_count)
    return TiledPairs(sources, targets, pair_counts, np.append(thread_starts, tile_count), row_count)


@compile_serial_kernel
def fill_listed_pairs(
    sources: np.ndarray,
    targets: np.ndarray,
    pair_counts: np.ndarray,
    source_rows: np.ndarray,
    target_rows: np.ndarray,
    kernel_offsets: np.ndarray,
) -> None:
    """Fill the first three arrays of a TiledPairs with each (source_rows[i], target_rows[i]) at kernel_offsets[i]."""
    rows_per_tile = sources.shape[2]
    tile = 0
    for pair in range(len(source_rows)):
        # The division is rarely needed, since the targets are nearly in order.
        if not 0 <= target_rows[pair] - tile * rows_per_tile < rows_per_tile:
            tile = target_rows[pair] // rows_per_tile
        index = uint64(tile), uint64(kernel_offsets[pair]), uint64(pair_counts[tile, kernel_offsets[pair]])
        target_in_tile = target_rows[pair] - tile * rows_per_tile
        sources[index] = source_rows[pair]
        targets[index] = target_in_tile
        pair_counts[index[:2]] += 1


@compile_parallel_kernel
def fill_neighbour_pairs(sources: np.ndarray, targets: np.ndarray, pair_counts: np.ndarray, keys: np.ndarray) -> None:
    """Fill the first three arrays of a TiledPairs with the pairs of a 3x3x3 kernel over `keys`.

    The kernel has 9 vertical columns of 3 cells. Keys are sorted along z, so one forward scan per column finds its
    lower, middle and upper neighbour for every row. Indices are unsigned, which avoids Numba's negative-index check.
    """
    rows_per_tile = sources.shape[2]
    padded_keys = np.append(keys, np.full(2, _SENTINEL_KEY))
    for tile in prange(-(-len(keys) // rows_per_tile)):
        tile_keys = keys[tile * rows_per_tile : (tile + 1) * rows_per_tile]
        for column in range(9):
            key_step = (column % 3 - 1) * X_STEP + (column // 3 - 1) * Y_STEP - 1
            tile_sources = sources[tile]
            tile_targets = targets[tile]
            lower_count = uint64(0)
            middle_count = uint64(0)
            upper_count = uint64(0)
            cursor = uint64(np.searchsorted(padded_keys, tile_keys[0] + key_step))
            for row in range(len(tile_keys)):
                lower_key = tile_keys[row] + key_step
                # Branches here would be mispredicted. So the cursor's first two steps are taken arithmetically, and
                # every pair is written unconditionally, then counted only if its key matches.
                cursor += uint64(padded_keys[cursor] < lower_key) + uint64(padded_keys[cursor + uint64(1)] < lower_key)
                while padded_keys[cursor] < lower_key:
                    cursor += uint64(1)

                tile_sources[column, lower_count] = cursor
                tile_targets[column, lower_count] = row
                is_match = uint64(padded_keys[cursor] == lower_key)
                lower_count += is_match

                candidate = cursor + is_match
                tile_sources[column + 9, middle_count] = candidate
                tile_targets[column + 9, middle_count] = row
                is_match = uint64(padded_keys[candidate] == lower_key + 1)
                middle_count += is_match

                candidate += is_match
                tile_sources[column + 18, upper_count] = candidate
                tile_targets[column + 18, upper_count] = row
                upper_count += uint64(padded_keys[candidate] == lower_key + 2)
            pair_counts[tile, column] = lower_count
            pair_counts[tile, column + 9] = middle_count
            pair_counts[tile, column + 18] = upper_count
