"""Comparison of a backend's fused kernel for DGUIL's PUM with the plain torch implementation."""

import torch

from engine.methods.dguil import EPSILON, apply_potential_uncertainty
from engine.networks.parity import TOLERANCES, ParityError, check_close
from engine.networks.runtime import Runtime
from engine.sparse.backend import Backend


def check_runtime_uncertainty(runtime: Runtime) -> None:
    """Raise ParityError if the runtime's backend has a fused PUM kernel, and that fails `check_uncertainty`."""
    if runtime.backend.fuses_uncertainty:
        check_uncertainty(runtime.backend, runtime.device, runtime.dtype)


def check_uncertainty(
    backend: Backend, device: torch.device, dtype: torch.dtype, row_count: int = 300, channel_count: int = 48
) -> float:
    """Return the largest relative error of the fused PUM's output and gradient on random features.

    Raises ParityError if it exceeds the tolerance for `dtype`, or if the backend's noise is outside [-2, 2].
    """
    generator = torch.Generator().manual_seed(0)
    x, dy = torch.randn(2, row_count, channel_count, generator=generator)
    x = (x.relu() * torch.linspace(0.2, 3, channel_count)).to(device, dtype).requires_grad_()
    seed = torch.tensor([2**61 + 1], device=device)
    noise = backend.draw_uncertainty_noise(x, seed)
    if not noise.abs().max() <= 2.001:  # also true for NaN
        raise ParityError("the noise of PUM is outside [-2, 2]")
    mean_noise, std_noise = noise
    actual = backend.apply_fused_uncertainty(x, seed, EPSILON)
    expected = apply_potential_uncertainty(x, mean_noise, std_noise)
    actual_gradient, expected_gradient = (torch.autograd.grad(y, x, dy.to(y))[0] for y in (actual, expected))
    return max(
        check_close("the output of PUM", actual, expected, TOLERANCES[dtype]),
        check_close("the gradient of PUM", actual_gradient, expected_gradient, TOLERANCES[dtype]),
    )
