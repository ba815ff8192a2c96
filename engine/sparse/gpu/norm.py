"""Triton kernels for the passes of batch norm, one launch each.

`FusedBackend` in engine/sparse/fused.py defines what each computes. WIDTH is the number of channels.
"""

import triton
import triton.language as tl

# The block of partial sums that a program reduces in one iteration.
REDUCE_BLOCK_CHANNELS = tl.constexpr(8)
_REDUCE_BLOCK_PARTITIONS = tl.constexpr(512)


@triton.jit
def locate_block(
    row_count: tl.tensor, WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_CHANNELS: tl.constexpr
) -> tuple:
    """Return the flat indices, the bounds mask and the channels of this program's block of a (rows, WIDTH) tensor."""
    rows = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    channels = tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)
    indices = rows[:, None] * WIDTH + channels[None, :]
    mask = (rows < row_count)[:, None] & (channels < WIDTH)[None, :]
    return indices, mask, channels


@triton.jit
def load_row(table: tl.tensor, row: tl.constexpr, channels: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """Return table[row, channels], with zeros for channels that are out of bounds."""
    return tl.load(table + row * WIDTH + channels, channels < WIDTH, 0)


@triton.jit
def _store_row(table: tl.tensor, row: tl.tensor, channels: tl.tensor, values: tl.tensor, WIDTH: tl.constexpr) -> None:
    tl.store(table + row * WIDTH + channels, values, channels < WIDTH)


@triton.jit
def apply_epilogue_to_block(
    z: tl.tensor,
    affine: tl.tensor,
    residual: tl.tensor,
    indices: tl.tensor,
    mask: tl.tensor,
    channels: tl.tensor,
    WIDTH: tl.constexpr,
    RELU: tl.constexpr,
) -> tl.tensor:
    """Return y for the block of values `z`. `indices` and `mask` address `residual`, and all three may be None."""
    y = z * load_row(affine, 0, channels, WIDTH)[None, :] + load_row(affine, 1, channels, WIDTH)[None, :]
    if residual is not None:
        y += tl.load(residual + indices, mask, 0).to(tl.float32)
    if RELU:
        y = tl.where(y < 0, 0.0, y)  # a NaN passes, so that divergence stays visible
    return y


@triton.jit
def _mask_by_relu(
    dy: tl.tensor, z: tl.tensor, affine: tl.tensor, channels: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    return tl.where(apply_epilogue_to_block(z, affine, None, None, None, channels, WIDTH, False) <= 0, 0.0, dy)


@triton.jit
def store_partial_sums(
    sums: tl.tensor, partition: tl.tensor, channels: tl.tensor, first: tl.tensor, second: tl.tensor, WIDTH: tl.constexpr
) -> None:
    """Store the column sums of the blocks `first` and `second` in the two rows of `sums` that belong to `partition`."""
    _store_row(sums, 2 * partition, channels, tl.sum(first, 0), WIDTH)
    _store_row(sums, 2 * partition + 1, channels, tl.sum(second, 0), WIDTH)


@triton.jit
def _reduce_partial_sums(
    sums: tl.tensor, partition_count: tl.tensor, channels: tl.tensor, WIDTH: tl.constexpr
) -> tuple:
    """Return the totals of the even rows and of the odd rows of `sums`, in float64."""
    even_sums = tl.zeros([_REDUCE_BLOCK_PARTITIONS, REDUCE_BLOCK_CHANNELS], tl.float64)
    odd_sums = tl.zeros([_REDUCE_BLOCK_PARTITIONS, REDUCE_BLOCK_CHANNELS], tl.float64)
    for block_start in range(0, partition_count, _REDUCE_BLOCK_PARTITIONS):
        partitions = block_start + tl.arange(0, _REDUCE_BLOCK_PARTITIONS)
        pointers = sums + 2 * partitions[:, None] * WIDTH + channels[None, :]
        mask = (partitions < partition_count)[:, None] & (channels < WIDTH)[None, :]
        even_sums += tl.load(pointers, mask, 0).to(tl.float64)
        odd_sums += tl.load(pointers + WIDTH, mask, 0).to(tl.float64)
    return tl.sum(even_sums, 0), tl.sum(odd_sums, 0)


@triton.jit(do_not_specialize=["partition_count", "row_count"])
def fill_affine(
    affine: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    running_mean: tl.tensor,
    running_var: tl.tensor,
    batch_count: tl.tensor,
    moment_sums: tl.tensor,
    eps: tl.tensor,
    momentum: tl.tensor,
    partition_count: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Write the result of `FusedBackend.compute_affine` to `affine`. `moment_sums` is None at inference."""
    channels = tl.program_id(0) * REDUCE_BLOCK_CHANNELS + tl.arange(0, REDUCE_BLOCK_CHANNELS)
    mean = load_row(running_mean, 0, channels, WIDTH)
    variance = load_row(running_var, 0, channels, WIDTH)
    if moment_sums is not None:
        old_mean = mean
        old_variance = variance
        z_sum, square_sum = _reduce_partial_sums(moment_sums, partition_count, channels, WIDTH)
        mean = (z_sum / row_count).to(tl.float32)
        variance = tl.abs(square_sum / row_count - z_sum * z_sum / row_count / row_count).to(tl.float32)
        unbiased_variance = variance * row_count / tl.maximum(row_count - 1, 1)
        _store_row(running_mean, 0, channels, old_mean + momentum * (mean - old_mean), WIDTH)
        _store_row(running_var, 0, channels, old_variance + momentum * (unbiased_variance - old_variance), WIDTH)
        if tl.program_id(0) == 0:
            tl.atomic_add(batch_count, 1)
    inverse_std = 1 / tl.sqrt(variance + eps)
    scale = load_row(gain, 0, channels, WIDTH) * inverse_std
    _store_row(affine, 0, channels, scale, WIDTH)
    _store_row(affine, 1, channels, load_row(bias, 0, channels, WIDTH) - mean * scale, WIDTH)
    _store_row(affine, 2, channels, mean, WIDTH)
    _store_row(affine, 3, channels, inverse_std, WIDTH)


@triton.jit(do_not_specialize=["partition_count", "row_count"])
def fill_gradient_factors(
    factors: tl.tensor,
    affine: tl.tensor,
    gradient_sums: tl.tensor,
    partition_count: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Write the result of `FusedBackend.compute_gradient_factors` to `factors`."""
    channels = tl.program_id(0) * REDUCE_BLOCK_CHANNELS + tl.arange(0, REDUCE_BLOCK_CHANNELS)
    scale = load_row(affine, 0, channels, WIDTH)
    mean = load_row(affine, 2, channels, WIDTH)
    inverse_std = load_row(affine, 3, channels, WIDTH)
    dbias, gz_sum = _reduce_partial_sums(gradient_sums, partition_count, channels, WIDTH)
    dgain = (gz_sum - mean * dbias) * inverse_std
    slope = -scale * inverse_std * dgain / row_count
    _store_row(factors, 0, channels, scale, WIDTH)
    _store_row(factors, 1, channels, slope, WIDTH)
    _store_row(factors, 2, channels, -scale * dbias / row_count - slope * mean, WIDTH)
    _store_row(factors, 3, channels, dgain, WIDTH)
    _store_row(factors, 4, channels, dbias, WIDTH)


@triton.jit(do_not_specialize=["row_count"])
def apply_epilogue(
    z: tl.tensor,
    affine: tl.tensor,
    residual: tl.tensor,
    y: tl.tensor,
    row_count: tl.tensor,
    RELU: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the result of `FusedBackend.apply_epilogue` to `y`."""
    indices, mask, channels = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    values = tl.load(z + indices, mask, 0).to(tl.float32)
    tl.store(y + indices, apply_epilogue_to_block(values, affine, residual, indices, mask, channels, WIDTH, RELU), mask)


@triton.jit(do_not_specialize=["row_count"])
def compute_epilogue_gradient(
    dy: tl.tensor,
    z: tl.tensor,
    affine: tl.tensor,
    y: tl.tensor,
    g: tl.tensor,
    gradient_sums: tl.tensor,
    row_count: tl.tensor,
    RELU: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the partial sums of g and g * z to `gradient_sums`. `g` is written only if there are a ReLU and a `y`."""
    indices, mask, channels = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    gradient = tl.load(dy + indices, mask, 0).to(tl.float32)
    values = tl.load(z + indices, mask, 0).to(tl.float32)
    if RELU:
        if y is None:
            gradient = _mask_by_relu(gradient, values, affine, channels, WIDTH)
        else:
            gradient = tl.where(tl.load(y + indices, mask, 0).to(tl.float32) <= 0, 0.0, gradient)
            tl.store(g + indices, gradient, mask)
    store_partial_sums(gradient_sums, tl.program_id(0), channels, gradient, gradient * values, WIDTH)


@triton.jit(do_not_specialize=["row_count"])
def compute_dz(
    g: tl.tensor,
    z: tl.tensor,
    factors: tl.tensor,
    relu_affine: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Overwrite `z` with the result of `FusedBackend.compute_dz`."""
    indices, mask, channels = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    gradient = tl.load(g + indices, mask, 0).to(tl.float32)
    values = tl.load(z + indices, mask, 0).to(tl.float32)
    if relu_affine is not None:
        gradient = _mask_by_relu(gradient, values, relu_affine, channels, WIDTH)
    dz = (
        gradient * load_row(factors, 0, channels, WIDTH)[None, :]
        + values * load_row(factors, 1, channels, WIDTH)[None, :]
    )
    tl.store(z + indices, dz + load_row(factors, 2, channels, WIDTH)[None, :], mask)
