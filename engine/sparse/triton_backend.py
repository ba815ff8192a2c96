"""The default GPU backend. It allocates buffers and launches the kernels in engine/sparse/gpu."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from engine.sparse.backend import KernelMap, Pyramid
from engine.sparse.fused import Epilogue, FusedBackend
from engine.sparse.gpu import norm as norm_kernels
from engine.sparse.gpu import products, uncertainty
from engine.sparse.gpu.launch import launch
from engine.sparse.gpu.maps import TablePairs, build_level_pairs
from engine.sparse.gpu.tuning import (
    AutotunedKernel,
    LayerShape,
    get_block_size,
    list_convolve_configs,
    list_weight_gradient_configs,
)
from engine.sparse.levels import TILE_ROWS, Levels, find_levels

NORM_ELEMENTS_PER_PROGRAM = 4096
# Enough programs to fill a large GPU. One program for each kernel offset would give only 27.
WEIGHT_GRADIENT_PROGRAM_COUNT = 1024

_CONVOLVE = AutotunedKernel(products.convolve, list_convolve_configs)
_WEIGHT_GRADIENT = AutotunedKernel(products.compute_weight_gradient, list_weight_gradient_configs)


def _count_blocks(length: int, block_size: int) -> int:
    return -(-length // block_size)


def _get_dot_precision(x: Tensor) -> str:
    """Return the precision for `tl.dot` on `x`.

    For float32, "tf32x3" (three TF32 products) is nearly as accurate as "ieee" and runs on tensor cores.
    """
    return "tf32x3" if x.dtype == torch.float32 else "ieee"


class _NormLaunch(NamedTuple):
    grid: tuple[int, int]
    constants: tuple[int, int, int]  # WIDTH, BLOCK_ROWS and BLOCK_CHANNELS


def _plan_norm_launch(z: Tensor) -> _NormLaunch:
    """Return the launch parameters of a kernel that visits every element of `z`."""
    row_count, width = z.shape
    block_channels = get_block_size(width, 128)
    block_rows = NORM_ELEMENTS_PER_PROGRAM // block_channels
    grid = (_count_blocks(row_count, block_rows), _count_blocks(width, block_channels))
    return _NormLaunch(grid, (width, block_rows, block_channels))


def _allocate_float32(device_like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=device_like.device)


class TritonBackend(FusedBackend):
    """Kernels written in Triton. With precomputed levels, no method synchronises with the device."""

    uses_precomputed_levels = True
    fuses_uncertainty = True
    recomputes_inputs = False

    def __init__(self) -> None:
        self._cast_cache: dict[Tensor, Tensor] = {}

    def build_maps(self, keys: Tensor) -> Pyramid:
        """Return the kernel maps of every level. Unlike `build_maps_from_levels`, this synchronises with the device."""
        padded_keys, starts, row_counts = find_levels(keys.cpu().numpy())
        levels = Levels(keys.new_tensor(padded_keys), torch.tensor(starts, device=keys.device), row_counts)
        return self.build_maps_from_levels(levels)

    def build_maps_from_levels(self, levels: Levels) -> Pyramid:
        maps = Pyramid(
            same=[KernelMap(self, pairs) for pairs in build_level_pairs(levels, 27, 0)],
            pointwise=[KernelMap(self, pairs) for pairs in build_level_pairs(levels, 1, 0)],
        )
        down_pairs_by_level = build_level_pairs(levels, 8, -1)[1:]
        up_pairs_by_level = build_level_pairs(levels, 8, 1)[:-1]
        for down_pairs, up_pairs in zip(down_pairs_by_level, up_pairs_by_level, strict=True):
            maps.down.append(KernelMap(self, down_pairs, up_pairs))
            maps.up.append(KernelMap(self, up_pairs, down_pairs))
        return maps

    @contextmanager
    def cache_weight_casts(self, weights: Iterable[Tensor]) -> Iterator[None]:
        previous_cache = self._cast_cache
        if weights := list(weights):
            dtype = self.get_compute_dtype(weights[0], weights[0])
            if dtype != weights[0].dtype:
                self._cast_cache = {weight: torch.empty_like(weight, dtype=dtype) for weight in weights}
                with torch.no_grad():
                    torch._foreach_copy_(list(self._cast_cache.values()), list(self._cast_cache))
        try:
            yield
        finally:
            self._cast_cache = previous_cache

    def cast_weight(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return `weight` in `dtype`, from the cache if it is there. A transposed weight keeps its strides."""
        if weight.dtype == dtype:
            return weight
        cached_weight = self._cast_cache.get(weight)
        return cached_weight if cached_weight is not None and cached_weight.dtype == dtype else weight.to(dtype)

    def apply_fused_uncertainty(self, x: Tensor, seed: Tensor, epsilon: float) -> Tensor:
        return uncertainty.apply_uncertainty(x, seed, epsilon)

    def draw_uncertainty_noise(self, x: Tensor, seed: Tensor) -> Tensor:
        return uncertainty.draw_noise(x, seed)

    def multiply(self, x: Tensor, weight: Tensor, pairs: TablePairs, mirror: bool = False) -> Tensor:
        return self._convolve(x, weight, pairs, mirror=mirror)

    def multiply_with_epilogue(self, x: Tensor, weight: Tensor, pairs: TablePairs, epilogue: Epilogue) -> Tensor:
        return self._convolve(x, weight, pairs, epilogue=epilogue)

    def multiply_with_moments(self, x: Tensor, weight: Tensor, pairs: TablePairs) -> tuple[Tensor, Tensor]:
        tile_count = pairs.offsets_by_tile.shape[0]
        moment_sums = _allocate_float32(x, 2 * tile_count, weight.shape[2])
        return self._convolve(x, weight, pairs, moment_sums=moment_sums), moment_sums

    def _convolve(
        self,
        x: Tensor,
        weight: Tensor,
        pairs: TablePairs,
        mirror: bool = False,
        epilogue: Epilogue | None = None,
        moment_sums: Tensor | None = None,
    ) -> Tensor:
        weight = self.cast_weight(weight, x.dtype)
        offset_count, in_channels, out_channels = weight.shape
        _, in_stride, out_stride = weight.stride()
        tile_count = pairs.offsets_by_tile.shape[0]
        affine, residual, relu = epilogue or (None, None, False)
        y = x.new_empty(pairs.row_count, out_channels)
        pair_tensors = (pairs.sources, pairs.targets, pairs.offsets_by_tile, pairs.offset_counts)
        _CONVOLVE.launch(
            LayerShape(offset_count, in_channels, out_channels, x.itemsize),
            variant=out_stride,
            get_grid=lambda _, block_out: (tile_count, _count_blocks(out_channels, block_out)),
            tensors=(x, weight, y, *pair_tensors, affine, residual, moment_sums),
            scalars=(pairs.row_count, pairs.total_tile_count),
            constants=(*weight.shape, in_stride, out_stride, mirror, relu, _get_dot_precision(x), TILE_ROWS),
        )
        return y

    def compute_weight_gradient(self, x: Tensor, dy: Tensor, pairs: TablePairs) -> Tensor:
        offset_count, tile_count = pairs.tiles_by_offset.shape
        in_channels = x.shape[1]
        out_channels = dy.shape[1]

        def count_weight_blocks(block_in: int, block_out: int) -> int:
            return _count_blocks(in_channels, block_in) * _count_blocks(out_channels, block_out)

        default_block_size = 128 // x.itemsize
        programs_per_split = offset_count * count_weight_blocks(default_block_size, default_block_size)
        max_split_count = _count_blocks(tile_count, 4)
        split_count = min(_count_blocks(WEIGHT_GRADIENT_PROGRAM_COUNT, programs_per_split), max_split_count)
        split_sums = _allocate_float32(x, split_count, offset_count, in_channels, out_channels)
        _WEIGHT_GRADIENT.launch(
            LayerShape(offset_count, in_channels, out_channels, x.itemsize),
            variant=None,
            get_grid=lambda block_in, block_out: (split_count, offset_count, count_weight_blocks(block_in, block_out)),
            tensors=(x, dy, split_sums, pairs.sources, pairs.targets, pairs.tiles_by_offset, pairs.tile_counts),
            scalars=(pairs.total_tile_count,),
            constants=(offset_count, in_channels, out_channels, _get_dot_precision(x), TILE_ROWS),
        )
        return split_sums.sum(0)

    def compute_affine(self, norm: Any, moment_sums: Tensor | None, row_count: int) -> Tensor:
        width = norm.num_features
        partition_count = 0 if moment_sums is None else moment_sums.shape[0] // 2
        state = (norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked)
        affine = _allocate_float32(state[0], 4, width)
        grid = (_count_blocks(width, norm_kernels.REDUCE_BLOCK_CHANNELS.value),)
        scalars = (norm.eps, float(norm.momentum), partition_count, row_count)
        launch(norm_kernels.fill_affine, grid, (affine, *state, moment_sums), scalars, (width,))
        return affine

    def apply_epilogue(self, z: Tensor, epilogue: Epilogue) -> Tensor:
        y = torch.empty_like(z)
        grid, constants = _plan_norm_launch(z)
        tensors = (z, epilogue.affine, epilogue.residual, y)
        launch(norm_kernels.apply_epilogue, grid, tensors, (z.shape[0],), (epilogue.relu, *constants))
        return y

    def compute_epilogue_gradient(
        self, dy: Tensor, z: Tensor, affine: Tensor, y: Tensor | None, relu: bool
    ) -> tuple[Tensor, Tensor]:
        g = torch.empty_like(dy) if relu and y is not None else dy
        grid, constants = _plan_norm_launch(z)
        gradient_sums = _allocate_float32(z, 2 * grid[0], z.shape[1])
        tensors = (dy, z, affine, y, g, gradient_sums)
        launch(norm_kernels.compute_epilogue_gradient, grid, tensors, (z.shape[0],), (relu, *constants))
        return g, gradient_sums

    def compute_gradient_factors(self, affine: Tensor, gradient_sums: Tensor, row_count: int) -> Tensor:
        width = affine.shape[1]
        factors = _allocate_float32(affine, 5, width)
        grid = (_count_blocks(width, norm_kernels.REDUCE_BLOCK_CHANNELS.value),)
        scalars = (gradient_sums.shape[0] // 2, row_count)
        launch(norm_kernels.fill_gradient_factors, grid, (factors, affine, gradient_sums), scalars, (width,))
        return factors

    def compute_dz(self, g: Tensor, z: Tensor, factors: Tensor, relu_affine: Tensor | None) -> Tensor:
        grid, constants = _plan_norm_launch(z)
        launch(norm_kernels.compute_dz, grid, (g, z, factors, relu_affine), (z.shape[0],), constants)
        return z
