"""The default CPU backend. It allocates buffers and calls the kernels in engine/sparse/cpu."""

from functools import reduce
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from engine.sparse.cpu import maps, products
from engine.sparse.cpu import norm as norm_kernels
from engine.sparse.cpu.machine import HAS_BF16, LANES, get_panel_vector_count
from engine.sparse.cpu.maps import TiledPairs
from engine.sparse.fused import Epilogue, FusedBackend
from engine.sparse.pairs import PerLevelBackend
from engine.sparse.voxels import rank_keys

# Kernels take an empty array for an absent argument, since None would compile another specialisation.
_EMPTY = np.empty((0, 0), np.float32)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    """Return a view of `tensor`. NumPy has no bfloat16, so that is viewed as uint16."""
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _pad_to_lanes(channel_count: int) -> int:
    return -(-channel_count // LANES) * LANES


def _unpack_epilogue(epilogue: Epilogue | None, dtype_like: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the kernel arguments `affine`, `residual` and `relu`. An absent residual has the dtype of `dtype_like`."""
    if epilogue is None:
        return _EMPTY, dtype_like[:0], False
    residual = dtype_like[:0] if epilogue.residual is None else _to_numpy(epilogue.residual)
    return epilogue.affine.numpy(), residual, epilogue.relu


class NumbaBackend(FusedBackend, PerLevelBackend):
    """Register-tiled kernels compiled by Numba. They use as many threads as torch does when this is created."""

    def __init__(self) -> None:
        self.thread_count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(self.thread_count)

    def get_half_dtype(self, device: torch.device) -> torch.dtype:
        return torch.bfloat16 if HAS_BF16 else torch.float32

    def get_compute_dtype(self, x: Tensor, weight: Tensor) -> torch.dtype:
        # The bfloat16 dot-product instruction takes channels two at a time.
        supports_bfloat16 = HAS_BF16 and weight.shape[1] % 2 == weight.shape[2] % 2 == 0
        if supports_bfloat16 and super().get_compute_dtype(x, weight) == torch.bfloat16:
            return torch.bfloat16
        return torch.float32

    def find_unique_keys(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        unique_keys, inverse = rank_keys(keys.numpy())
        return torch.from_numpy(unique_keys), torch.from_numpy(inverse)

    def build_neighbour_pairs(self, keys: Tensor) -> TiledPairs:
        return maps.build_tiled_pairs(maps.fill_neighbour_pairs, [keys.numpy()], 27, len(keys), self.thread_count)

    def group_pairs(
        self, sources: Tensor, targets: Tensor, kernel_offsets: Tensor, offset_count: int, row_count: int
    ) -> TiledPairs:
        pair_list = [sources.numpy(), targets.numpy(), kernel_offsets.numpy()]
        return maps.build_tiled_pairs(maps.fill_listed_pairs, pair_list, offset_count, row_count, self.thread_count)

    def multiply(self, x: Tensor, weight: Tensor, pairs: TiledPairs, mirror: bool = False) -> Tensor:
        return self._convolve(x, weight, pairs, mirror=mirror)[0]

    def multiply_with_epilogue(self, x: Tensor, weight: Tensor, pairs: TiledPairs, epilogue: Epilogue) -> Tensor:
        return self._convolve(x, weight, pairs, epilogue=epilogue)[0]

    def multiply_with_moments(self, x: Tensor, weight: Tensor, pairs: TiledPairs) -> tuple[Tensor, Tensor]:
        return self._convolve(x, weight, pairs)

    def _convolve(
        self, x: Tensor, weight: Tensor, pairs: TiledPairs, mirror: bool = False, epilogue: Epilogue | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the output and the partial sums of its moments, which stay zero if there is an `epilogue`."""
        offset_count, in_channels, out_channels = weight.shape
        tile_count, _, rows_per_tile = pairs.sources.shape
        padded_out_channels = _pad_to_lanes(out_channels)
        panel_width = get_panel_vector_count(out_channels) * LANES
        words_per_row = in_channels * x.itemsize // 4
        x_array = _to_numpy(x)

        # torch aligns its buffers to cache lines, which NumPy does not.
        panels = torch.empty(offset_count, padded_out_channels // panel_width, words_per_row, panel_width).numpy()
        is_transposed = not weight.is_contiguous()
        weight_array = _to_numpy(weight.mT.contiguous() if is_transposed else weight)
        products.pack_weights(x_array, weight_array, is_transposed, mirror, panels)

        y = x.new_empty(pairs.row_count, out_channels)
        moment_sums = np.zeros((2 * tile_count, out_channels), np.float32)
        accumulators = torch.empty(self.thread_count, rows_per_tile + 1, padded_out_channels).numpy()
        epilogue_arguments = _unpack_epilogue(epilogue, x_array)
        products.convolve(x_array, panels, *pairs.arrays, *epilogue_arguments, _to_numpy(y), moment_sums, accumulators)
        return y, torch.from_numpy(moment_sums)

    def compute_weight_gradient(self, x: Tensor, dy: Tensor, pairs: TiledPairs) -> Tensor:
        in_channels = x.shape[1]
        out_channels = dy.shape[1]
        offset_count = pairs.pair_counts.shape[1]
        thread_sums = torch.empty(self.thread_count, offset_count, in_channels, _pad_to_lanes(out_channels))
        # The extra vector makes a narrow row as wide as a block is tall, and keeps rows off the same cache sets.
        x_chunks, dy_chunks = (
            torch.zeros(self.thread_count, products.CHUNK_STEPS, _pad_to_lanes(channel_count) + LANES).numpy()
            for channel_count in (in_channels, out_channels)
        )
        vector_count = get_panel_vector_count(out_channels)
        products.compute_weight_gradient(
            _to_numpy(x), _to_numpy(dy), *pairs.arrays, vector_count, thread_sums.numpy(), x_chunks, dy_chunks
        )
        return reduce(torch.add, thread_sums[..., :out_channels])

    def compute_affine(self, norm: Any, moment_sums: Tensor | None, row_count: int) -> Tensor:
        affine = torch.empty(4, norm.num_features)
        state = (norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked.view(1))
        sums_array = _EMPTY if moment_sums is None else moment_sums.numpy()
        norm_kernels.fill_affine(affine.numpy(), *map(_to_numpy, state), norm.eps, norm.momentum, sums_array, row_count)
        return affine

    def apply_epilogue(self, z: Tensor, epilogue: Epilogue) -> Tensor:
        y = torch.empty_like(z)
        z_array = _to_numpy(z)
        norm_kernels.apply_epilogue(z_array, *_unpack_epilogue(epilogue, z_array), _to_numpy(y))
        return y

    def compute_epilogue_gradient(
        self, dy: Tensor, z: Tensor, affine: Tensor, y: Tensor | None, relu: bool
    ) -> tuple[Tensor, Tensor]:
        g = torch.empty_like(dy) if relu and y is not None else dy
        partition_count = -(-z.shape[0] // norm_kernels.PARTITION_ROWS)
        gradient_sums = np.zeros((2 * partition_count, z.shape[1]), np.float32)
        z_array = _to_numpy(z)
        y_array = z_array[:0] if y is None else _to_numpy(y)
        norm_kernels.compute_epilogue_gradient(
            _to_numpy(dy), z_array, affine.numpy(), y_array, relu, _to_numpy(g), gradient_sums
        )
        return g, torch.from_numpy(gradient_sums)

    def compute_gradient_factors(self, affine: Tensor, gradient_sums: Tensor, row_count: int) -> Tensor:
        factors = torch.empty(5, affine.shape[1])
        norm_kernels.fill_gradient_factors(factors.numpy(), affine.numpy(), gradient_sums.numpy(), row_count)
        return factors

    def compute_dz(self, g: Tensor, z: Tensor, factors: Tensor, relu_affine: Tensor | None) -> Tensor:
        affine_array = _EMPTY if relu_affine is None else relu_affine.numpy()
        norm_kernels.compute_dz(_to_numpy(g), _to_numpy(z), factors.numpy(), affine_array)
        return z
