"""CPU kernels for sparse convolution and its weight gradient.

Each thread processes a fixed range of tiles in order, so results are deterministic.
"""

import numpy as np
from numba import prange, types
from numba.extending import overload

from engine.sparse.cpu.blocks import add_outer_products, add_pair_products, prefetch
from engine.sparse.cpu.machine import LANES, compile_parallel_kernel, compile_serial_kernel
from engine.sparse.cpu.norm import BAND_ROWS, add_to_partial_sums, apply_epilogue_to_band
from engine.sparse.cpu.vectors import get_values_per_word, load, make_zeros, pack_bfloat16_pairs, store

INPUT_PREFETCH_TILES = 1.5  # the prefetch distance; more than 1, since a tile reads input rows beyond its own
CHUNK_STEPS = 64  # rows of words multiplied at a time for the weight gradient, so that they stay in the L1 cache


def load_words(dtype_like, array, row, next_row, column):  # type: ignore[no-untyped-def]
    """Return a vector of operand words in the dtype of `dtype_like`. Only kernels can call this.

    For float32 it comes from `row`. For bfloat16 it pairs `row` with `next_row`, or with zeros if that is negative.
    """


@overload(load_words)
def _select_load_words(dtype_like, array, row, next_row, column):  # type: ignore[no-untyped-def]
    if dtype_like.dtype == types.float32:
        return lambda dtype_like, array, row, next_row, column: load(array, row, column)
    return lambda dtype_like, array, row, next_row, column: pack_bfloat16_pairs(
        load(array, row, column), load(array, next_row, column) if next_row >= 0 else make_zeros()
    )


@compile_serial_kernel(inline="always")
def _prefetch_tile_slice(
    array: np.ndarray, tile: float, tile_count: int, kernel_offset: int, offset_count: int
) -> None:
    """Prefetch one of `offset_count` slices of the rows of `array` at the relative position `tile / tile_count`."""
    rows_per_slice = len(array) / (tile_count * offset_count)
    slice_index = tile * offset_count + kernel_offset
    prefetch(array, int(slice_index * rows_per_slice), int((slice_index + 1) * rows_per_slice))


@compile_parallel_kernel
def pack_weights(dtype_like: np.ndarray, weight: np.ndarray, transpose: bool, mirror: bool, panels: np.ndarray) -> None:
    """Fill `panels` (kernel offset, panel, step, column) with `weight` as words, in the microkernel's read order."""
    offset_count, panel_count, step_count, panel_width = panels.shape
    values_per_word = get_values_per_word(dtype_like)
    for kernel_offset in prange(offset_count):
        matrix = weight[offset_count - 1 - np.int64(kernel_offset) if mirror else np.int64(kernel_offset)]
        if transpose:
            matrix = np.ascontiguousarray(matrix.T)
        for panel_index in range(panel_count):
            panel = panels[kernel_offset, panel_index]
            for step in range(step_count):
                row = step * values_per_word
                for column in range(0, panel_width, LANES):
                    words = load_words(dtype_like, matrix, row, row + 1, panel_index * panel_width + column)
                    store(panel, step, column, words)


@compile_parallel_kernel
def convolve(
    x: np.ndarray,
    panels: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    pair_counts: np.ndarray,
    thread_starts: np.ndarray,
    affine: np.ndarray,
    residual: np.ndarray,
    relu: bool,
    y: np.ndarray,
    moment_sums: np.ndarray,
    accumulators: np.ndarray,
) -> None:
    """Fill `y` with the convolution of `x` and the packed weights `panels`.

    If `affine` is not empty, the epilogue is applied as `y` is stored. Otherwise each tile's sums of y and y * y are
    added to `moment_sums`. `accumulators` is scratch space: (threads, rows per tile + 1, padded output channels).
    """
    tile_count, offset_count, rows_per_tile = sources.shape
    panel_width = panels.shape[3]
    for thread in prange(len(accumulators)):
        sums = accumulators[thread]
        sums.fill(0)
        for tile in range(thread_starts[thread], thread_starts[thread + 1]):
            for kernel_offset in range(offset_count):
                source_rows = sources[tile, kernel_offset]
                target_rows = targets[tile, kernel_offset]
                pair_count = pair_counts[tile, kernel_offset]
                _prefetch_tile_slice(x, tile + INPUT_PREFETCH_TILES, tile_count, kernel_offset, offset_count)
                _prefetch_tile_slice(y, tile + 0.0, tile_count, kernel_offset, offset_count)
                _prefetch_tile_slice(residual, tile + 0.0, tile_count, kernel_offset, offset_count)
                for panel_index in range(panels.shape[1]):
                    panel = panels[kernel_offset, panel_index]
                    add_pair_products(x, panel, sums, source_rows, target_rows, pair_count, panel_index * panel_width)
            tile_start = tile * rows_per_tile
            tile_stop = min((tile + 1) * rows_per_tile, len(y))
            for start_row in range(tile_start, tile_stop, BAND_ROWS):
                stop_row = min(start_row + BAND_ROWS, tile_stop)
                if len(affine):
                    apply_epilogue_to_band(sums, tile_start, affine, residual, relu, y, start_row, stop_row)
                for column in range(0, y.shape[1], LANES):
                    if not len(affine):
                        z_sum = make_zeros()
                        square_sum = make_zeros()
                        for row in range(start_row, stop_row):
                            z = load(sums, row - tile_start, column)
                            store(y, row, column, z)
                            z_sum = z_sum + z
                            square_sum = square_sum + z * z
                        add_to_partial_sums(moment_sums, tile, column, z_sum, square_sum)
                    for row in range(start_row, stop_row):
                        store(sums, row - tile_start, column, make_zeros())


@compile_serial_kernel(inline="always")
def _gather_words(array: np.ndarray, rows: np.ndarray, chunk: np.ndarray) -> int:
    """Copy array[rows] to the start of `chunk` as operand words, and return the number of rows of words written."""
    step = 0
    for index in range(0, len(rows), get_values_per_word(array)):
        row = np.int64(rows[index])
        next_row = np.int64(rows[index + 1]) if index + 1 < len(rows) else -1
        for column in range(0, array.shape[1], LANES):
            store(chunk, step, column, load_words(array, array, row, next_row, column))
        step += 1
    return step


@compile_parallel_kernel
def compute_weight_gradient(
    x: np.ndarray,
    dy: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    pair_counts: np.ndarray,
    thread_starts: np.ndarray,
    vector_count: int,
    thread_sums: np.ndarray,
    x_chunks: np.ndarray,
    dy_chunks: np.ndarray,
) -> None:
    """Fill `thread_sums` (threads, kernel offsets, in, padded out) with each thread's term of the weight gradient.

    `x_chunks` and `dy_chunks` are scratch space for each thread's gathered operands.
    """
    tile_count, offset_count, rows_per_tile = sources.shape
    pairs_per_chunk = CHUNK_STEPS * get_values_per_word(x)
    chunk_rows = np.arange(CHUNK_STEPS)
    # Operands are gathered only if bfloat16 values must be paired, or rows must be padded.
    can_skip_gather = get_values_per_word(x) == 1 and x.shape[1] >= 8 and dy.shape[1] % LANES == 0
    for thread in prange(len(thread_sums)):
        x_chunk = x_chunks[thread]
        dy_chunk = dy_chunks[thread]
        thread_sums[thread].fill(0)
        for tile in range(thread_starts[thread], thread_starts[thread + 1]):
            dy_tile = dy[tile * rows_per_tile :]
            for kernel_offset in range(offset_count):
                _prefetch_tile_slice(x, tile + INPUT_PREFETCH_TILES, tile_count, kernel_offset, offset_count)
                _prefetch_tile_slice(dy, tile + 1.0, tile_count, kernel_offset, offset_count)
                sums = thread_sums[thread, kernel_offset]
                for start in range(0, pair_counts[tile, kernel_offset], pairs_per_chunk):
                    stop = min(start + pairs_per_chunk, pair_counts[tile, kernel_offset])
                    source_rows = sources[tile, kernel_offset, start:stop]
                    target_rows = targets[tile, kernel_offset, start:stop]
                    if can_skip_gather:
                        add_outer_products(x, x, source_rows, dy_tile, target_rows, sums, vector_count)
                    else:
                        filled_rows = chunk_rows[: _gather_words(x, source_rows, x_chunk)]
                        _gather_words(dy_tile, target_rows, dy_chunk)
                        add_outer_products(x, x_chunk, filled_rows, dy_chunk, filled_rows, sums, vector_count)
