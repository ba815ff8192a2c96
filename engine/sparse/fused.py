"""Convolution, batch norm, residual addition and ReLU as one operation, for backends with their own kernels.

Throughout, z is the convolution's output, y is the final output, and g is the gradient dy masked by the ReLU.

Batch norm is an affine map of each channel. At inference that map is known in advance and is applied as the
convolution stores its result. In training it needs the batch's moments, which the convolution sums as it stores.
Two quantities are always summed together, as partial sums of shape (2 * partition count, channels): the even rows
hold the first quantity and the odd rows the second.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from engine.sparse.backend import KernelMap
from engine.sparse.pairs import PairBackend


class Epilogue(NamedTuple):
    """The steps after a convolution: y = z * affine[0] + affine[1] + residual, followed by a ReLU if `relu`."""

    affine: Tensor
    residual: Tensor | None
    relu: bool


class FusedBackend(PairBackend):
    """A backend that implements `convolve_norm`, and its backward pass, from the primitives below."""

    recomputes_inputs = True  # in the backward pass, which saves memory and costs one pass over each input

    @abstractmethod
    def multiply_with_epilogue(self, x: Tensor, weight: Tensor, pairs: Any, epilogue: Epilogue) -> Tensor:
        """Return y: the result of `multiply` with `epilogue` applied."""

    @abstractmethod
    def multiply_with_moments(self, x: Tensor, weight: Tensor, pairs: Any) -> tuple[Tensor, Tensor]:
        """Return z, the result of `multiply`, and the partial sums of z and z * z."""

    @abstractmethod
    def compute_affine(self, norm: Any, moment_sums: Tensor | None, row_count: int) -> Tensor:
        """Return a (4, channels) table of scale, shift, mean and 1 / std for the batch norm layer `norm`.

        With `moment_sums` over `row_count` rows, use those and update the running statistics of `norm`.
        With None and a `row_count` of 0, use the running statistics.
        """

    @abstractmethod
    def apply_epilogue(self, z: Tensor, epilogue: Epilogue) -> Tensor:
        """Return y in a new tensor."""

    @abstractmethod
    def compute_epilogue_gradient(
        self, dy: Tensor, z: Tensor, affine: Tensor, y: Tensor | None, relu: bool
    ) -> tuple[Tensor, Tensor]:
        """Return g, and the partial sums of g and g * z.

        `y` is None for a layer without a residual. The ReLU's mask then follows from `z`, so `dy` is returned in
        place of g, for `compute_dz` to mask.
        """

    @abstractmethod
    def compute_gradient_factors(self, affine: Tensor, gradient_sums: Tensor, row_count: int) -> Tensor:
        """Return a (5, channels) table: the three factors of `compute_dz`, then the gradients of gain and bias."""

    @abstractmethod
    def compute_dz(self, g: Tensor, z: Tensor, factors: Tensor, relu_affine: Tensor | None) -> Tensor:
        """Overwrite `z` with its gradient, g * factors[0] + z * factors[1] + factors[2], and return it.

        With `relu_affine`, `g` counts as zero wherever that affine map of `z` is not positive.
        """

    def convolve_norm(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: KernelMap,
        norm: nn.BatchNorm1d,
        residual: Tensor | None,
        relu: bool,
    ) -> Tensor:
        if not norm.training and torch.is_grad_enabled():
            return super().convolve_norm(x, weight, kernel_map, norm, residual, relu)
        dtype = self.get_compute_dtype(x, weight)
        x = x.to(dtype).contiguous()
        if residual is not None:
            residual = residual.to(dtype).contiguous()
        if norm.training:
            return _ConvolveNorm.apply(x, weight, norm.weight, norm.bias, residual, kernel_map, norm, relu)
        epilogue = Epilogue(self.compute_affine(norm, None, 0), residual, relu)
        return self.multiply_with_epilogue(x, weight, kernel_map.pairs, epilogue)


class _ConvolveNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        gain: Tensor,  # `norm.weight` and `norm.bias`, which autograd must see as inputs to route their gradients
        bias: Tensor,
        residual: Tensor | None,
        kernel_map: KernelMap,
        norm: nn.BatchNorm1d,
        relu: bool,
    ) -> Tensor:
        backend: Any = kernel_map.backend
        weight = backend.cast_weight(weight, x.dtype)
        z, moment_sums = backend.multiply_with_moments(x, weight, kernel_map.pairs)
        affine = backend.compute_affine(norm, moment_sums, z.shape[0])
        y = backend.apply_epilogue(z, Epilogue(affine, residual, relu))
        # To save memory, an x that follows from the z of the layer that produced it is recomputed in `backward`.
        ctx.producer = x.grad_fn if getattr(x.grad_fn, "is_output_recomputable", False) else None
        ctx.save_for_backward(None if ctx.producer else x, weight, z, None if residual is None else y, affine)
        ctx.kernel_map = kernel_map
        ctx.relu = relu
        ctx.is_output_recomputable = residual is None and backend.recomputes_inputs
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, z, y, affine = ctx.saved_tensors
        backend = ctx.kernel_map.backend
        g, gradient_sums = backend.compute_epilogue_gradient(dy.contiguous(), z, affine, y, ctx.relu)
        factors = backend.compute_gradient_factors(affine, gradient_sums, z.shape[0])
        dz = backend.compute_dz(g, z, factors, affine if ctx.relu and y is None else None)
        torch.autograd.graph.increment_version(z)  # z was overwritten, so a second backward pass must raise
        if ctx.producer:
            *_, producer_z, _, producer_affine = ctx.producer.saved_tensors
            x = backend.apply_epilogue(producer_z, Epilogue(producer_affine, None, ctx.producer.relu))
        dx, dweight = backend.compute_gradients(x, weight, dz, ctx.kernel_map, ctx.needs_input_grad[0])
        dgain = factors[3]
        dbias = factors[4]
        dresidual = g if ctx.needs_input_grad[4] else None
        return dx, dweight, dgain, dbias, dresidual, None, None, None
