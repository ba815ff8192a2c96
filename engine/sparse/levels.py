"""The occupied cells of every resolution level.

They are computed on the host: if the GPU computed them, reading their counts back would force a synchronisation.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.sparse.keys import SCAN_SHIFT, get_parent_keys

LEVEL_COUNT = 5
TILE_ROWS = 64
PADDING_KEY = 1 << 62  # greater than every key, so a padded level is still sorted


class Levels(NamedTuple):
    """The sorted keys of all levels, finest first. The arrays are NumPy arrays or torch tensors."""

    keys: Any  # the levels concatenated, each padded with PADDING_KEY to a multiple of TILE_ROWS
    starts: Any  # the index in `keys` at which each level starts, then the length of `keys`
    row_counts: list[int]  # of each level, without the padding


def count_tiles(row_count: int) -> int:
    """Return how many tiles of TILE_ROWS rows cover `row_count` rows."""
    return -(-row_count // TILE_ROWS)


def find_levels(keys: np.ndarray) -> Levels:
    """Return the levels whose finest one is `keys`, which must be sorted and unique."""
    keys_by_level = [keys]
    while len(keys_by_level) < LEVEL_COUNT:
        parent_keys = np.sort(get_parent_keys(keys_by_level[-1]))
        keys_by_level.append(parent_keys.compress(np.diff(parent_keys, prepend=-1) > 0))
    return _pad_levels(keys_by_level)


def stack_levels(levels_by_scan: list[Levels]) -> Levels:
    """Return the levels of a batch, given the levels of each of its scans."""

    def stack_level(level: int) -> np.ndarray:
        keys_by_scan = (levels.keys[levels.starts[level] :][: levels.row_counts[level]] for levels in levels_by_scan)
        return np.concatenate([keys | scan_index << SCAN_SHIFT for scan_index, keys in enumerate(keys_by_scan)])

    return _pad_levels([stack_level(level) for level in range(LEVEL_COUNT)])


def _pad_levels(keys_by_level: list[np.ndarray]) -> Levels:
    row_counts = [len(keys) for keys in keys_by_level]
    starts = np.cumsum([0, *(count_tiles(row_count) * TILE_ROWS for row_count in row_counts)], dtype=np.int32)
    padded_keys = np.full(starts[-1], PADDING_KEY)
    for start, keys in zip(starts[:-1], keys_by_level, strict=True):
        padded_keys[start : start + len(keys)] = keys
    return Levels(padded_keys, starts, row_counts)
