"""Muon (Jordan et al., 2024): momentum SGD whose update of each kernel is orthogonalised."""

import torch
from torch import Tensor, nn

_BETA1 = 0.9
_BETA2 = 0.99
_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315  # of an odd polynomial that moves singular values toward 1
_NEWTON_SCHULZ_ITERATION_COUNT = 5


def orthogonalize(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1.

    The Newton-Schulz iteration runs on the Gram matrix, which for a 3 x 3 x 3 kernel is 27 times smaller.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalize(matrix.T).T
    gram = matrix.T @ matrix
    scale = gram.norm() + 1e-20
    gram = gram / scale
    identity = torch.eye(len(gram), device=gram.device)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    transform = identity * scale.rsqrt()
    for _ in range(_NEWTON_SCHULZ_ITERATION_COUNT):
        factor = torch.addmm(a * identity + b * gram, gram, gram, alpha=c)
        transform = transform @ factor
        gram = factor @ gram @ factor
    return matrix @ transform


class Muon(torch.optim.Optimizer):
    """Muon for sparse convolution kernels, of shape (offsets, in, out), and AdamW for every other parameter.

    The keys of its state are stored in checkpoints.
    """

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Apply weight decay, then a Muon update to each 3-dimensional kernel and an Adam update to the rest."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    compute_update = _compute_muon_update if parameter.ndim == 3 else _compute_adam_update
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(compute_update(parameter.grad, self.state[parameter]), alpha=group["lr"])


def _compute_muon_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state["mean"] = torch.zeros_like(gradient)
    momentum = state["mean"].lerp_(gradient, 1 - _BETA1)
    nesterov_matrix = gradient.lerp(momentum, _BETA1).flatten(0, 1)
    # Scaled to the RMS of a typical AdamW update, so that a learning rate means the same for both.
    return orthogonalize(nesterov_matrix).reshape(gradient.shape).mul_(0.2 * max(nesterov_matrix.shape) ** 0.5)


def _compute_adam_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient), squares=torch.zeros_like(gradient))
    step = state["step"].add_(1).item()
    first_moment = state["mean"].lerp_(gradient, 1 - _BETA1) / (1 - _BETA1**step)
    second_moment = state["squares"].lerp_(gradient.square(), 1 - _BETA2) / (1 - _BETA2**step)
    return first_moment / (second_moment.sqrt() + 1e-8)
