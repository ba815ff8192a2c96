"""Base classes of the backends that represent a kernel map as (source row, target row) pairs."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from engine.sparse.backend import Backend, KernelMap, Pyramid
from engine.sparse.keys import get_child_offsets, get_parent_keys
from engine.sparse.levels import LEVEL_COUNT


class PairBackend(Backend):
    """A backend that derives convolution and its gradients from `multiply` and `compute_weight_gradient`."""

    @abstractmethod
    def multiply(self, x: Tensor, weight: Tensor, pairs: Any, mirror: bool = False) -> Tensor:
        """Return y, where y[target] is the sum of x[source] @ weight[kernel_offset] over `pairs`.

        `mirror` reverses the order of the kernel offsets of `weight`.
        """

    @abstractmethod
    def compute_weight_gradient(self, x: Tensor, dy: Tensor, pairs: Any) -> Tensor:
        """Return, for each kernel offset, the sum of the outer products of x[source] and dy[target], in float32."""

    def get_compute_dtype(self, x: Tensor, weight: Tensor) -> torch.dtype:
        """Return the autocast dtype of the device of `x`, or the dtype of `weight` if autocast is off."""
        device_type = x.device.type
        return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else weight.dtype

    def cast_weight(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return `weight` as the forward and backward passes receive it. By default `multiply` converts it itself."""
        return weight

    def convolve(self, x: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        return _Convolve.apply(x.to(self.get_compute_dtype(x, weight)).contiguous(), weight, kernel_map)

    def compute_gradients(
        self, x: Tensor, weight: Tensor, dy: Tensor, kernel_map: KernelMap, needs_input_gradient: bool
    ) -> tuple[Tensor | None, Tensor]:
        """Return the gradients of `x` (None unless `needs_input_gradient`) and of `weight`."""
        dweight = self.compute_weight_gradient(x, dy, kernel_map.pairs)
        if not needs_input_gradient:
            return None, dweight
        mirror = kernel_map.reverse_pairs is None
        pairs = kernel_map.pairs if mirror else kernel_map.reverse_pairs
        return self.multiply(dy, weight.mT, pairs, mirror), dweight


class PerLevelBackend(PairBackend):
    """A backend that builds its kernel maps one level at a time."""

    @abstractmethod
    def build_neighbour_pairs(self, keys: Tensor) -> Any:
        """Return the pairs of a 3x3x3 kernel over sorted, unique `keys`."""

    @abstractmethod
    def group_pairs(
        self, sources: Tensor, targets: Tensor, kernel_offsets: Tensor, offset_count: int, row_count: int
    ) -> Any:
        """Return the pairs (sources[i], targets[i]) at kernel_offsets[i], in this backend's format.

        The kernel has `offset_count` offsets and the output has `row_count` rows.
        """

    def find_unique_keys(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sorted unique keys, and the index among them of each of `keys`."""
        return torch.unique(keys, return_inverse=True)

    def build_maps(self, keys: Tensor) -> Pyramid:
        maps = Pyramid()
        for level in range(LEVEL_COUNT):
            rows = torch.arange(len(keys), device=keys.device)
            maps.same.append(KernelMap(self, self.build_neighbour_pairs(keys)))
            maps.pointwise.append(KernelMap(self, self.group_pairs(rows, rows, torch.zeros_like(rows), 1, len(rows))))
            if level < LEVEL_COUNT - 1:
                kernel_offsets = get_child_offsets(keys)
                keys, parent_rows = self.find_unique_keys(get_parent_keys(keys))
                down_pairs = self.group_pairs(rows, parent_rows, kernel_offsets, 8, len(keys))
                up_pairs = self.group_pairs(parent_rows, rows, kernel_offsets, 8, len(rows))
                maps.down.append(KernelMap(self, down_pairs, up_pairs))
                maps.up.append(KernelMap(self, up_pairs, down_pairs))
        return maps


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, kernel_map: Any) -> Tensor:
        weight = kernel_map.backend.cast_weight(weight, x.dtype)
        ctx.save_for_backward(x, weight)
        ctx.kernel_map = kernel_map
        return kernel_map.backend.multiply(x, weight, kernel_map.pairs)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        backend = ctx.kernel_map.backend
        dx, dweight = backend.compute_gradients(x, weight, dy.contiguous(), ctx.kernel_map, ctx.needs_input_grad[0])
        return dx, dweight, None
