"""CPU kernels for the batch norm passes that cannot be fused into a convolution.

`FusedBackend` in engine/sparse/fused.py defines what each computes. An empty array stands for an absent argument.
"""

from typing import Any

import numpy as np
from numba import prange

from engine.sparse.cpu.machine import LANES, compile_parallel_kernel, compile_serial_kernel
from engine.sparse.cpu.vectors import load, make_zeros, select_where_positive, store

PARTITION_ROWS = 1024  # rows in one partial sum; a float32 sum stays accurate over this many
# Rows are processed in bands, one vector of columns at a time, so that each channel's constants stay in registers.
BAND_ROWS = 16


@compile_serial_kernel(inline="always")
def apply_epilogue_to_band(
    z: np.ndarray,
    row_offset: int,
    affine: np.ndarray,
    residual: np.ndarray,
    relu: bool,
    y: np.ndarray,
    start_row: int,
    stop_row: int,
) -> None:
    """Fill y[start_row:stop_row] from z[start_row - row_offset : stop_row - row_offset]."""
    for column in range(0, y.shape[1], LANES):
        scale = load(affine, 0, column)
        shift = load(affine, 1, column)
        for row in range(start_row, stop_row):
            value = load(z, row - row_offset, column) * scale + shift
            if len(residual):
                value = value + load(residual, row, column)
            store(y, row, column, select_where_positive(value, value) if relu else value)


@compile_serial_kernel(inline="always")
def add_to_partial_sums(sums: np.ndarray, partition: int, column: int, first: Any, second: Any) -> None:
    """Add the vectors `first` and `second` to the two rows of `sums` that belong to `partition`."""
    store(sums, 2 * partition, column, load(sums, 2 * partition, column) + first)
    store(sums, 2 * partition + 1, column, load(sums, 2 * partition + 1, column) + second)


@compile_serial_kernel
def _reduce_partial_sums(sums: np.ndarray) -> np.ndarray:
    """Return the (2, channels) totals, in float64."""
    totals = np.zeros((2, sums.shape[1]))
    for row in range(len(sums)):
        for channel in range(sums.shape[1]):
            totals[row & 1, channel] += sums[row, channel]
    return totals


@compile_serial_kernel
def fill_affine(
    affine: np.ndarray,
    gain: np.ndarray,
    bias: np.ndarray,
    running_mean: np.ndarray,
    running_var: np.ndarray,
    batch_count: np.ndarray,
    eps: float,
    momentum: float,
    moment_sums: np.ndarray,
    row_count: int,
) -> None:
    """Write the result of `FusedBackend.compute_affine` to `affine`. A `row_count` of 0 means inference."""
    totals = _reduce_partial_sums(moment_sums)
    batch_count[0] += row_count > 0
    for channel in range(len(gain)):
        mean = running_mean[channel]
        variance = running_var[channel]
        if row_count:
            mean = totals[0, channel] / row_count
            variance = abs(totals[1, channel] / row_count - mean * mean)
            unbiased_variance = variance * row_count / max(row_count - 1, 1)
            running_mean[channel] += momentum * (mean - running_mean[channel])
            running_var[channel] += momentum * (unbiased_variance - running_var[channel])
        inverse_std = 1 / np.sqrt(variance + eps)
        scale = gain[channel] * inverse_std
        affine[0, channel] = scale
        affine[1, channel] = bias[channel] - mean * scale
        affine[2, channel] = mean
        affine[3, channel] = inverse_std


@compile_serial_kernel
def fill_gradient_factors(factors: np.ndarray, affine: np.ndarray, gradient_sums: np.ndarray, row_count: int) -> None:
    """Write the result of `FusedBackend.compute_gradient_factors` to `factors`."""
    totals = _reduce_partial_sums(gradient_sums)
    for channel in range(affine.shape[1]):
        scale = affine[0, channel]
        mean = affine[2, channel]
        inverse_std = affine[3, channel]
        dbias = totals[0, channel]
        dgain = (totals[1, channel] - mean * dbias) * inverse_std
        slope = -scale * inverse_std * dgain / row_count
        factors[0, channel] = scale
        factors[1, channel] = slope
        factors[2, channel] = -scale * dbias / row_count - slope * mean
        factors[3, channel] = dgain
        factors[4, channel] = dbias


@compile_parallel_kernel
def apply_epilogue(z: np.ndarray, affine: np.ndarray, residual: np.ndarray, relu: bool, y: np.ndarray) -> None:
    """Write the result of `FusedBackend.apply_epilogue` to `y`."""
    for band in prange(-(-len(z) // BAND_ROWS)):
        apply_epilogue_to_band(z, 0, affine, residual, relu, y, band * BAND_ROWS, min((band + 1) * BAND_ROWS, len(z)))


@compile_parallel_kernel
def compute_epilogue_gradient(
    dy: np.ndarray,
    z: np.ndarray,
    affine: np.ndarray,
    y: np.ndarray,
    relu: bool,
    g: np.ndarray,
    gradient_sums: np.ndarray,
) -> None:
    """Add the partial sums of g and g * z to `gradient_sums`. `g` is written only if there are a ReLU and a `y`."""
    for partition in prange(len(gradient_sums) // 2):
        for start_row in range(partition * PARTITION_ROWS, min((partition + 1) * PARTITION_ROWS, len(z)), BAND_ROWS):
            for column in range(0, z.shape[1], LANES):
                scale = load(affine, 0, column)
                shift = load(affine, 1, column)
                g_sum = make_zeros()
                gz_sum = make_zeros()
                for row in range(start_row, min(start_row + BAND_ROWS, len(z))):
                    gradient = load(dy, row, column)
                    value = load(z, row, column)
                    if relu and len(y):
                        gradient = select_where_positive(load(y, row, column), gradient)
                        store(g, row, column, gradient)
                    elif relu:
                        gradient = select_where_positive(value * scale + shift, gradient)
                    g_sum = g_sum + gradient
                    gz_sum = gz_sum + gradient * value
                add_to_partial_sums(gradient_sums, partition, column, g_sum, gz_sum)


@compile_parallel_kernel
def compute_dz(g: np.ndarray, z: np.ndarray, factors: np.ndarray, relu_affine: np.ndarray) -> None:
    """Overwrite `z` with the result of `FusedBackend.compute_dz`."""
    for row in prange(len(z)):
        for column in range(0, z.shape[1], LANES):
            gradient = load(g, row, column)
            value = load(z, row, column)
            if len(relu_affine):
                activation = value * load(relu_affine, 0, column) + load(relu_affine, 1, column)
                gradient = select_where_positive(activation, gradient)
            scaled_gradient = gradient * load(factors, 0, column) + load(factors, 2, column)
            store(z, row, column, value * load(factors, 1, column) + scaled_gradient)
