"""Kernel maps on the GPU, built without synchronising: each type of map for all levels at once.

A neighbour table has a row for each kernel offset and a column for each entry of `Levels.keys`. The columns of each
level are then sorted by the set of offsets that they use, so that a tile of columns can skip its unused offsets.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.sparse.keys import SCAN_SHIFT, X_STEP, Y_STEP
from engine.sparse.levels import LEVEL_COUNT, PADDING_KEY, TILE_ROWS, Levels, count_tiles

_LEVEL_COUNT = tl.constexpr(LEVEL_COUNT)
_TILE_ROWS = tl.constexpr(TILE_ROWS)
_PADDING_KEY = tl.constexpr(PADDING_KEY)
_X_STEP = tl.constexpr(X_STEP)
_Y_STEP = tl.constexpr(Y_STEP)
_CELL_MASK = tl.constexpr((1 << SCAN_SHIFT) - 1)  # removes the scan index from a key
_BLOCK_TILES = tl.constexpr(1024)  # tiles in one iteration of `list_tiles_by_offset`


class TablePairs(NamedTuple):
    """The Triton backend's `KernelMap.pairs`. The tensors are views into those of all levels."""

    sources: Tensor  # (kernel offsets, tiles * TILE_ROWS) input rows, or -1
    targets: Tensor  # (tiles * TILE_ROWS,) output rows; padding entries are `row_count` or more
    offsets_by_tile: Tensor  # (tiles, kernel offsets) each row starts with the offsets that the tile uses
    offset_counts: Tensor  # (tiles,) the number of valid entries in each row of `offsets_by_tile`
    tiles_by_offset: Tensor  # (kernel offsets, tiles) each row starts with the tiles that use the offset
    tile_counts: Tensor  # (kernel offsets,) the number of valid entries in each row of `tiles_by_offset`
    row_count: int  # of the output
    total_tile_count: int  # of all levels, which determines the strides of `sources` and `tiles_by_offset`


def build_level_pairs(levels: Levels, offset_count: int, level_step: int) -> list[TablePairs]:
    """Return, for each output level, its pairs from level + `level_step`, for a kernel of 1, 8 or 27 offsets."""
    keys, starts, row_counts = levels
    total_tile_count = len(keys) // TILE_ROWS
    offset_constants = (offset_count, triton.next_power_of_2(offset_count))
    grid = (count_tiles(row_counts[0]), LEVEL_COUNT)

    def allocate_int32(*shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.int32, device=keys.device)

    table = allocate_int32(offset_count, len(keys))
    sort_keys = allocate_int32(len(keys))
    search_step_count = (grid[0] * TILE_ROWS).bit_length()
    find_sources[grid](
        keys, starts, table, sort_keys, total_tile_count, search_step_count, level_step, *offset_constants
    )

    order = sort_keys.argsort(stable=True) if offset_count > 1 else None
    sources = allocate_int32(offset_count, len(keys))
    targets = allocate_int32(len(keys))
    offsets_by_tile = allocate_int32(total_tile_count, offset_count)
    offset_counts = allocate_int32(total_tile_count)
    usage_flags = allocate_int32(offset_count, total_tile_count)
    outputs = (sources, targets, offsets_by_tile, offset_counts, usage_flags)
    reorder_columns[grid](table, order, starts, *outputs, total_tile_count, *offset_constants)

    tiles_by_offset = allocate_int32(offset_count, total_tile_count)
    tile_counts = allocate_int32(LEVEL_COUNT, offset_count)
    list_tiles_by_offset[offset_count, LEVEL_COUNT](usage_flags, starts, tiles_by_offset, tile_counts, total_tile_count)

    tiles_per_level = [count_tiles(row_count) for row_count in row_counts]
    columns_per_level = [tile_count * TILE_ROWS for tile_count in tiles_per_level]
    fields_by_level = zip(
        sources.split(columns_per_level, 1),
        targets.split(columns_per_level),
        offsets_by_tile.split(tiles_per_level),
        offset_counts.split(tiles_per_level),
        tiles_by_offset.split(tiles_per_level, 1),
        tile_counts,
        row_counts,
        strict=True,
    )
    return [TablePairs._make((*fields, total_tile_count)) for fields in fields_by_level]


@triton.jit
def _get_source_keys(
    target_keys: tl.tensor, offsets: tl.tensor, LEVEL_STEP: tl.constexpr, OFFSET_COUNT: tl.constexpr
) -> tl.tensor:
    """Return the key that each target cell reads at each kernel offset, or -1.

    engine/sparse/keys.py defines the key layout and the order of the offsets.
    """
    octant = (offsets >> 2) * _X_STEP + (offsets >> 1 & 1) * _Y_STEP + (offsets & 1)
    cell = target_keys & _CELL_MASK
    if OFFSET_COUNT == 27:
        source_keys = target_keys + (offsets % 3 - 1) * _X_STEP + (offsets // 3 % 3 - 1) * _Y_STEP + offsets // 9 - 1
    elif LEVEL_STEP == -1:  # the children
        source_keys = target_keys + cell + octant
    elif LEVEL_STEP == 1:  # the parent, at the offset of the cell's own octant
        low_bits = cell & (_X_STEP + _Y_STEP + 1)
        source_keys = tl.where(low_bits == octant, target_keys - cell + ((cell - low_bits) >> 1), -1)
    else:
        source_keys = target_keys + offsets
    return tl.where((target_keys != _PADDING_KEY) & (offsets < OFFSET_COUNT), source_keys, -1)


@triton.jit(do_not_specialize=["total_tile_count", "search_step_count"])
def find_sources(
    keys: tl.tensor,
    starts: tl.tensor,
    table: tl.tensor,
    sort_keys: tl.tensor,
    total_tile_count: tl.tensor,
    search_step_count: tl.tensor,
    LEVEL_STEP: tl.constexpr,
    OFFSET_COUNT: tl.constexpr,
    BLOCK_OFFSETS: tl.constexpr,
) -> None:
    """Fill one tile of `table` by binary search, and of `sort_keys` with the level and a bitmask of used offsets."""
    level = tl.program_id(1)
    first_column = tl.load(starts + level) + tl.program_id(0) * _TILE_ROWS
    if first_column < tl.load(starts + level + 1):
        columns = first_column + tl.arange(0, _TILE_ROWS)
        offsets = tl.arange(0, BLOCK_OFFSETS)[:, None]
        source_keys = _get_source_keys(tl.load(keys + columns)[None, :], offsets.to(tl.int64), LEVEL_STEP, OFFSET_COUNT)
        # A source level that does not exist gets a row count of 0.
        source_start = tl.load(starts + tl.maximum(level + LEVEL_STEP, 0))
        source_row_count = tl.load(starts + tl.minimum(level + LEVEL_STEP + 1, _LEVEL_COUNT)) - source_start
        lower_bound = tl.zeros([BLOCK_OFFSETS, _TILE_ROWS], tl.int32)
        for search_step in range(search_step_count):
            probe = lower_bound + (1 << (search_step_count - 1 - search_step))
            is_valid = (probe <= source_row_count) & (source_keys >= 0)
            probed_keys = tl.load(keys + source_start + probe - 1, is_valid, 0)
            lower_bound = tl.where(is_valid & (probed_keys < source_keys), probe, lower_bound)
        is_valid = (lower_bound < source_row_count) & (source_keys >= 0)
        is_match = is_valid & (tl.load(keys + source_start + lower_bound, is_valid, 0) == source_keys)
        table_pointers = table + offsets * total_tile_count * _TILE_ROWS + columns[None, :]
        tl.store(table_pointers, tl.where(is_match, lower_bound, -1), offsets < OFFSET_COUNT)
        tl.store(sort_keys + columns, (level << OFFSET_COUNT) + tl.sum(is_match.to(tl.int32) << offsets, 0))


@triton.jit(do_not_specialize=["total_tile_count"])
def reorder_columns(
    table: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    sources: tl.tensor,
    targets: tl.tensor,
    offsets_by_tile: tl.tensor,
    offset_counts: tl.tensor,
    usage_flags: tl.tensor,
    total_tile_count: tl.tensor,
    OFFSET_COUNT: tl.constexpr,
    BLOCK_OFFSETS: tl.constexpr,
) -> None:
    """Gather one tile's columns of `table` in `order` (None keeps their order), and list the offsets that they use."""
    level_start = tl.load(starts + tl.program_id(1))
    tile = level_start // _TILE_ROWS + tl.program_id(0)
    if tile * _TILE_ROWS < tl.load(starts + tl.program_id(1) + 1):
        columns = tile * _TILE_ROWS + tl.arange(0, _TILE_ROWS)
        offsets = tl.arange(0, BLOCK_OFFSETS)
        table_columns = columns
        if order is not None:
            table_columns = tl.load(order + columns).to(tl.int32)
        row_starts = offsets[:, None] * total_tile_count * _TILE_ROWS
        offset_mask = (offsets < OFFSET_COUNT)[:, None]
        source_rows = tl.load(table + row_starts + table_columns[None, :], offset_mask, -1)
        tl.store(sources + row_starts + columns[None, :], source_rows, offset_mask)
        tl.store(targets + columns, table_columns - level_start)
        is_used = (tl.max(source_rows, 1) >= 0).to(tl.int32)
        tl.store(usage_flags + offsets * total_tile_count + tile, is_used, offsets < OFFSET_COUNT)
        list_indices = tl.sum(tl.where(offsets[None, :] < offsets[:, None], is_used[None, :], 0), 1)
        tl.store(offsets_by_tile + tile * OFFSET_COUNT + list_indices, offsets, is_used > 0)
        tl.store(offset_counts + tile, tl.sum(is_used, 0))


@triton.jit(do_not_specialize=["total_tile_count"])
def list_tiles_by_offset(
    usage_flags: tl.tensor,
    starts: tl.tensor,
    tiles_by_offset: tl.tensor,
    tile_counts: tl.tensor,
    total_tile_count: tl.tensor,
) -> None:
    """List the tiles of one level that use one kernel offset."""
    kernel_offset = tl.program_id(0)
    level = tl.program_id(1)
    first_tile = tl.load(starts + level) // _TILE_ROWS
    level_tile_count = tl.load(starts + level + 1) // _TILE_ROWS - first_tile
    list_start = kernel_offset * total_tile_count + first_tile
    used_count = tl.zeros([], tl.int32)
    for block_start in range(0, level_tile_count, _BLOCK_TILES):
        tiles = block_start + tl.arange(0, _BLOCK_TILES)
        is_used = tl.load(usage_flags + list_start + tiles, tiles < level_tile_count, 0)
        tl.store(tiles_by_offset + list_start + used_count + tl.cumsum(is_used, 0) - 1, tiles, is_used > 0)
        used_count += tl.sum(is_used, 0)
    tl.store(tile_counts + level * tl.num_programs(0) + kernel_offset, used_count)
