"""DGUIL's potential uncertainty modelling (PUM) as Triton kernels, two for each of the forward and backward passes.

The plain-torch equivalent is in engine/methods/dguil.py. The noise is a function of the seed and the element's index,
so it is regenerated for the gradient and never stored. A program processes full rows, since the uncertainties are
computed across all channels.
"""

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.sparse.gpu.norm import load_row, locate_block, store_partial_sums

_ELEMENTS_PER_PROGRAM = 2048
_TRUNCATED_MASS = tl.constexpr(math.erf(2 / math.sqrt(2)))  # the probability that a standard normal is in [-2, 2]


def apply_uncertainty(x: Tensor, seed: Tensor, epsilon: float) -> Tensor:
    """Return `x` (rows, channels) perturbed by PUM, differentiably. `seed` holds one integer, on the device of `x`."""
    return _Perturb.apply(x.contiguous(), seed, epsilon)


def draw_noise(x: Tensor, seed: Tensor) -> Tensor:
    """Return the mean noise and std noise, stacked, that `apply_uncertainty` uses for the same arguments."""
    noise = x.new_empty(2, *x.shape, dtype=torch.float32)
    grid, sizes = _plan_launch(x)
    fill_noise[grid](noise[0], noise[1], seed, *sizes)
    return noise


class _Launch(NamedTuple):
    grid: tuple[int]
    sizes: tuple[int, int, int, int]  # every kernel's last arguments: row_count, WIDTH, BLOCK_ROWS and BLOCK_CHANNELS


def _plan_launch(x: Tensor) -> _Launch:
    row_count, width = x.shape
    block_channels = 1 << (width - 1).bit_length()
    block_rows = max(_ELEMENTS_PER_PROGRAM // block_channels, 1)
    return _Launch((-(-row_count // block_rows),), (row_count, width, block_rows, block_channels))


class _Perturb(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: Tensor, epsilon: float) -> Tensor:
        y = torch.empty_like(x)
        grid, sizes = _plan_launch(x)
        partial_sums = x.new_empty(*grid, 2, x.shape[1], dtype=torch.float32)
        sum_moments[grid](x, partial_sums, *sizes)
        moments = partial_sums.sum(0)
        perturb[grid](x, moments, y, seed, epsilon, *sizes)
        ctx.save_for_backward(x, moments, seed)
        ctx.epsilon = epsilon
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None]:
        x, moments, seed = ctx.saved_tensors
        dy = dy.contiguous()
        dx = torch.empty_like(x)
        grid, sizes = _plan_launch(x)
        partial_sums = x.new_empty(*grid, 4, x.shape[1], dtype=torch.float32)
        compute_perturb_gradient[grid](x, moments, dy, partial_sums, None, seed, ctx.epsilon, *sizes)
        compute_perturb_gradient[grid](x, moments, dy, partial_sums.sum(0), dx, seed, ctx.epsilon, *sizes)
        return dx, None, None


@triton.jit
def _to_truncated_normal(uniform: tl.tensor) -> tl.tensor:
    """Map [0, 1] to a standard normal truncated to [-2, 2], by the central branch of Giles's erfinv (2010)."""
    u = (2 * uniform - 1) * _TRUNCATED_MASS
    w = -tl.log((1 - u) * (1 + u)) - 2.5
    p = ((2.81022636e-08 * w + 3.43273939e-07) * w - 3.5233877e-06) * w - 4.39150654e-06
    p = ((p * w + 0.00021858087) * w - 0.00125372503) * w - 0.00417768164
    return ((p * w + 0.246640727) * w + 1.50140941) * u * 1.4142135623730951


@triton.jit
def _generate_noise(seed: tl.tensor, indices: tl.tensor) -> tuple:
    """Return the mean noise and the std noise of the elements at `indices`."""
    mean_uniform, std_uniform, _, _ = tl.rand4x(tl.load(seed), indices.to(tl.int32))
    return _to_truncated_normal(mean_uniform), _to_truncated_normal(std_uniform)


@triton.jit
def _compute_uncertainty(values: tl.tensor, channels: tl.tensor, epsilon: tl.tensor, WIDTH: tl.constexpr) -> tuple:
    """Return eq. 2, the std of `values` across channels, and its derivative with respect to each value."""
    centred = tl.where(channels < WIDTH, values - tl.sum(tl.where(channels < WIDTH, values, 0.0), 0) / WIDTH, 0.0)
    uncertainty = tl.sqrt(tl.sum(centred * centred, 0) / tl.maximum(WIDTH - 1, 1) + epsilon)
    return uncertainty, centred / (tl.maximum(WIDTH - 1, 1) * uncertainty)


@triton.jit
def _compute_mean_and_std(
    x: tl.tensor, moments: tl.tensor, row_count: tl.tensor, channels: tl.tensor, epsilon: tl.tensor, WIDTH: tl.constexpr
) -> tuple:
    value_sum = load_row(moments, 0, channels, WIDTH)
    square_sum = load_row(moments, 1, channels, WIDTH)
    variance = tl.abs(square_sum - value_sum * value_sum / row_count) / tl.maximum(row_count - 1, 1)
    return load_row(x, 0, channels, WIDTH).to(tl.float32) + value_sum / row_count, tl.sqrt(variance + epsilon)


@triton.jit(do_not_specialize=["row_count"])
def sum_moments(
    x: tl.tensor,
    partial_sums: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the partial sums of x - x[0] and of its square.

    Subtracting the first row keeps a nearly constant channel from losing its variance to rounding.
    """
    indices, mask, channels = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    origin = load_row(x, 0, channels, WIDTH).to(tl.float32)
    values = tl.where(mask, tl.load(x + indices, mask, 0).to(tl.float32) - origin[None, :], 0.0)
    store_partial_sums(partial_sums, tl.program_id(0), channels, values, values * values, WIDTH)


@triton.jit(do_not_specialize=["row_count"])
def perturb(
    x: tl.tensor,
    moments: tl.tensor,
    y: tl.tensor,
    seed: tl.tensor,
    epsilon: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the perturbed `x` to `y`. `moments` holds the totals of the partial sums from `sum_moments`."""
    indices, mask, channels = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    mean, std = _compute_mean_and_std(x, moments, row_count, channels, epsilon, WIDTH)
    mean_uncertainty, _ = _compute_uncertainty(mean, channels, epsilon, WIDTH)
    std_uncertainty, _ = _compute_uncertainty(std, channels, epsilon, WIDTH)
    mean_noise, std_noise = _generate_noise(seed, indices)
    normalized = (tl.load(x + indices, mask, 0).to(tl.float32) - mean[None, :]) / (std + epsilon)[None, :]
    random_mean = mean[None, :] + mean_noise * mean_uncertainty  # eq. 3 and 4
    random_std = std[None, :] + std_noise * std_uncertainty
    tl.store(y + indices, random_mean + random_std * normalized, mask)  # eq. 5


@triton.jit(do_not_specialize=["row_count"])
def compute_perturb_gradient(
    x: tl.tensor,
    moments: tl.tensor,
    dy: tl.tensor,
    sums: tl.tensor,
    dx: tl.tensor,
    seed: tl.tensor,
    epsilon: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Run one of the two launches of the backward pass of `perturb`.

    If `dx` is None, write four partial sums to `sums`: the gradients of the mean, the std and their uncertainties.
    Otherwise read their totals from `sums`, and write `dx`.
    """
    indices, mask, channels = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    mean, std = _compute_mean_and_std(x, moments, row_count, channels, epsilon, WIDTH)
    _, mean_derivative = _compute_uncertainty(mean, channels, epsilon, WIDTH)
    std_uncertainty, std_derivative = _compute_uncertainty(std, channels, epsilon, WIDTH)
    mean_noise, std_noise = _generate_noise(seed, indices)
    gradient = tl.load(dy + indices, mask, 0).to(tl.float32)
    centred = tl.load(x + indices, mask, 0).to(tl.float32) - mean[None, :]
    divisor = (std + epsilon)[None, :]
    direct_dx = gradient * (std[None, :] + std_noise * std_uncertainty) / divisor  # with the statistics held constant
    if dx is None:
        normalized = centred / divisor
        dmean_terms = gradient - direct_dx
        partition = 2 * tl.program_id(0)
        store_partial_sums(sums, partition, channels, dmean_terms, dmean_terms * normalized, WIDTH)
        store_partial_sums(
            sums, partition + 1, channels, gradient * mean_noise, gradient * std_noise * normalized, WIDTH
        )
    else:
        dmean = load_row(sums, 0, channels, WIDTH) + tl.sum(load_row(sums, 2, channels, WIDTH), 0) * mean_derivative
        dstd = load_row(sums, 1, channels, WIDTH) + tl.sum(load_row(sums, 3, channels, WIDTH), 0) * std_derivative
        slope = dstd / (tl.maximum(row_count - 1, 1) * std)
        tl.store(dx + indices, direct_dx + (dmean / row_count)[None, :] + slope[None, :] * centred, mask)


@triton.jit(do_not_specialize=["row_count"])
def fill_noise(
    mean_output: tl.tensor,
    std_output: tl.tensor,
    seed: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Write the noise that `perturb` uses to `mean_output` and `std_output`."""
    indices, mask, _ = locate_block(row_count, WIDTH, BLOCK_ROWS, BLOCK_CHANNELS)
    mean_noise, std_noise = _generate_noise(seed, indices)
    tl.store(mean_output + indices, mean_noise, mask)
    tl.store(std_output + indices, std_noise, mask)
