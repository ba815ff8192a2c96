"""The interface through which networks do sparse convolution."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from engine.sparse.levels import Levels


@dataclass(frozen=True)
class KernelMap:
    """The (input row, output row) pairs of each kernel offset of one convolution, in its backend's own format."""

    backend: "Backend"
    pairs: Any
    reverse_pairs: Any = None  # from outputs back to inputs; None if that equals `pairs` with the kernel mirrored


@dataclass(frozen=True)
class Pyramid:
    """Every kernel map of one batch, by level. Built once, then shared by layers, backward passes and teachers."""

    same: list[KernelMap] = field(default_factory=list)  # 3x3x3, onto the same cells
    pointwise: list[KernelMap] = field(default_factory=list)  # 1x1x1
    down: list[KernelMap] = field(default_factory=list)  # 2x2x2 with stride 2, to the next level
    up: list[KernelMap] = field(default_factory=list)  # the transpose of `down`, back from the next level


class Backend(ABC):
    """One implementation of kernel maps and sparse convolution. All backends use the same weight layout."""

    uses_precomputed_levels = False  # whether callers should run `find_levels` ahead, for `build_maps_from_levels`
    fuses_uncertainty = False  # whether `apply_fused_uncertainty` is implemented

    @abstractmethod
    def build_maps(self, keys: Tensor) -> Pyramid:
        """Return the kernel maps of every level for sorted, unique voxel `keys`."""

    def build_maps_from_levels(self, levels: Levels) -> Pyramid:
        """Return the kernel maps for precomputed `levels`, whose arrays are tensors on the device."""
        return self.build_maps(levels.keys[: levels.row_counts[0]])

    def cache_weight_casts(self, weights: Iterable[Tensor]) -> AbstractContextManager[None]:
        """Return a context for which the backend may cast all `weights` at once. They must not change inside it."""
        return nullcontext()

    def apply_fused_uncertainty(self, x: Tensor, seed: Tensor, epsilon: float) -> Tensor:
        """Return `x` perturbed by DGUIL's potential uncertainty modelling (PUM), with noise derived from `seed`.

        Raises NotImplementedError unless `fuses_uncertainty` is set.
        """
        raise NotImplementedError

    def draw_uncertainty_noise(self, x: Tensor, seed: Tensor) -> Tensor:
        """Return the mean noise and std noise, stacked, that `apply_fused_uncertainty` uses. For parity checks.

        Raises NotImplementedError unless `fuses_uncertainty` is set.
        """
        raise NotImplementedError

    @abstractmethod
    def convolve(self, x: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        """Return the differentiable convolution of `x` (rows, in) with `weight` (kernel offsets, in, out)."""

    def get_half_dtype(self, device: torch.device) -> torch.dtype:
        """Return the dtype for mixed precision on `device`, or float32 if no half-precision type is faster."""
        if device.type != "cuda":
            return torch.float32
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16

    def convolve_norm(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: KernelMap,
        norm: nn.BatchNorm1d,
        residual: Tensor | None,
        relu: bool,
    ) -> Tensor:
        """Return norm(convolve(x)) + residual, followed by a ReLU if `relu`. A backend may fuse these steps."""
        y = norm(self.convolve(x, weight, kernel_map))
        if residual is not None:
            y = y + residual
        return y.relu_() if relu else y
