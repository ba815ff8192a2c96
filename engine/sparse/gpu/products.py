"""Triton kernels for sparse convolution and its weight gradient, as implicit GEMMs: no atomics, no gathered copies."""

import triton
import triton.language as tl

from engine.sparse.gpu.norm import apply_epilogue_to_block, store_partial_sums


# A level's lists are views at any alignment into those of all levels, and must not each compile a specialisation.
@triton.jit(do_not_specialize=["offsets_by_tile", "offset_counts", "row_count", "total_tile_count"])
def convolve(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    sources: tl.tensor,
    targets: tl.tensor,
    offsets_by_tile: tl.tensor,
    offset_counts: tl.tensor,
    affine: tl.tensor,
    residual: tl.tensor,
    moment_sums: tl.tensor,
    row_count: tl.tensor,
    total_tile_count: tl.tensor,
    OFFSET_COUNT: tl.constexpr,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    IN_STRIDE: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    MIRROR: tl.constexpr,
    RELU: tl.constexpr,
    PRECISION: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
) -> None:
    """Compute one tile of rows and one block of channels of `y`. `affine`, `residual` and `moment_sums` may be None."""
    tile = tl.program_id(0)
    table_columns = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
    out_indices = tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    in_block_count: tl.constexpr = (IN_CHANNELS + BLOCK_IN - 1) // BLOCK_IN
    z = tl.zeros([TILE_ROWS, BLOCK_OUT], tl.float32)
    # One flat loop over kernel offsets and input channels, so that its loads can be pipelined.
    for step in range(tl.load(offset_counts + tile) * in_block_count):
        kernel_offset = tl.load(offsets_by_tile + tile * OFFSET_COUNT + step // in_block_count)
        in_indices = step % in_block_count * BLOCK_IN + tl.arange(0, BLOCK_IN)
        source_rows = tl.load(sources + kernel_offset * total_tile_count * TILE_ROWS + table_columns).to(tl.int64)
        x_pointers = x + source_rows[:, None] * IN_CHANNELS + in_indices[None, :]
        x_block = tl.load(x_pointers, (source_rows >= 0)[:, None] & (in_indices < IN_CHANNELS)[None, :], 0)
        matrix = weight + (OFFSET_COUNT - 1 - kernel_offset if MIRROR else kernel_offset) * (IN_CHANNELS * OUT_CHANNELS)
        weight_mask = (in_indices < IN_CHANNELS)[:, None] & (out_indices < OUT_CHANNELS)[None, :]
        weight_pointers = matrix + in_indices[:, None] * IN_STRIDE + out_indices[None, :] * OUT_STRIDE
        z = tl.dot(x_block, tl.load(weight_pointers, weight_mask, 0), z, input_precision=PRECISION)
    target_rows = tl.load(targets + table_columns).to(tl.int64)
    y_indices = target_rows[:, None] * OUT_CHANNELS + out_indices[None, :]
    y_mask = (target_rows < row_count)[:, None] & (out_indices < OUT_CHANNELS)[None, :]
    if moment_sums is not None:
        store_partial_sums(moment_sums, tile, out_indices, z, z * z, OUT_CHANNELS)
    if affine is not None:
        z = apply_epilogue_to_block(z, affine, residual, y_indices, y_mask, out_indices, OUT_CHANNELS, RELU)
    tl.store(y + y_indices, z, y_mask)


@triton.jit(do_not_specialize=["tiles_by_offset", "tile_counts", "total_tile_count"])
def compute_weight_gradient(
    x: tl.tensor,
    dy: tl.tensor,
    split_sums: tl.tensor,
    sources: tl.tensor,
    targets: tl.tensor,
    tiles_by_offset: tl.tensor,
    tile_counts: tl.tensor,
    total_tile_count: tl.tensor,
    OFFSET_COUNT: tl.constexpr,
    IN_CHANNELS: tl.constexpr,
    OUT_CHANNELS: tl.constexpr,
    PRECISION: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
) -> None:
    """Sum one block of one kernel offset's gradient over one split of the tiles. The caller adds up `split_sums`."""
    split = tl.program_id(0)
    kernel_offset = tl.program_id(1)
    out_block_count: tl.constexpr = (OUT_CHANNELS + BLOCK_OUT - 1) // BLOCK_OUT
    in_indices = tl.program_id(2) // out_block_count * BLOCK_IN + tl.arange(0, BLOCK_IN)
    out_indices = tl.program_id(2) % out_block_count * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    dweight = tl.zeros([BLOCK_IN, BLOCK_OUT], tl.float32)
    for list_index in range(split, tl.load(tile_counts + kernel_offset), tl.num_programs(0)):
        tile = tl.load(tiles_by_offset + kernel_offset * total_tile_count + list_index)
        table_columns = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
        source_rows = tl.load(sources + kernel_offset * total_tile_count * TILE_ROWS + table_columns).to(tl.int64)
        target_rows = tl.load(targets + table_columns)
        has_source = (source_rows >= 0)[:, None]
        x_pointers = x + source_rows[:, None] * IN_CHANNELS + in_indices[None, :]
        x_block = tl.load(x_pointers, has_source & (in_indices < IN_CHANNELS)[None, :], 0)
        dy_pointers = dy + target_rows.to(tl.int64)[:, None] * OUT_CHANNELS + out_indices[None, :]
        dy_block = tl.load(dy_pointers, has_source & (out_indices < OUT_CHANNELS)[None, :], 0)
        dweight = tl.dot(tl.trans(x_block), dy_block, dweight, input_precision=PRECISION)
    matrix = split_sums + (split * OFFSET_COUNT + kernel_offset).to(tl.int64) * (IN_CHANNELS * OUT_CHANNELS)
    pointers = matrix + in_indices[:, None] * OUT_CHANNELS + out_indices[None, :]
    tl.store(pointers, dweight, (in_indices < IN_CHANNELS)[:, None] & (out_indices < OUT_CHANNELS)[None, :])
