"""Comparison of a backend with the torch backend on a real batch.

Layers are compared one by one on the same inputs. Through a whole network, rounding alone would flip
enough ReLUs to hide a real error in the gradients.
"""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor

from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.networks.minkunet import Unit
from engine.sparse.backend import KernelMap, Pyramid

TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 1e-2}  # on the relative error of the norm
ROW_TOLERANCE_FACTOR = 20  # rows are checked too, since a few wrong rows hardly change the norm of the whole tensor


class ParityError(Exception):
    """A backend's result differs from the reference by more than the tolerance."""


def check_parity(net: Backbone, reference: Batch, maps: Pyramid) -> float:
    """Run each distinct layer of `net` with `maps` and with `reference.maps`, and return the largest relative error.

    It runs in the caller's autocast context, also compares gradients if `net` is training, and does not modify `net`.
    Raises ParityError if an error exceeds its tolerance.
    """
    net = copy.deepcopy(net)
    candidate_map_by_id = {
        id(reference_map): candidate_map
        for map_type in vars(maps)
        for reference_map, candidate_map in zip(getattr(reference.maps, map_type), getattr(maps, map_type), strict=True)
    }
    unit_names = {module: name for name, module in net.named_modules() if isinstance(module, Unit)}
    checked_signatures = set()
    errors = [0.0]

    def compare_unit(unit: Unit, args: tuple[Tensor, KernelMap], kwargs: dict[str, Tensor]) -> None:
        x, reference_map = args
        signature = (id(reference_map), unit.kernel.shape, unit.relu, *kwargs)
        if signature in checked_signatures:
            return
        checked_signatures.add(signature)
        with torch.set_grad_enabled(unit.training):
            x = x.detach().requires_grad_(unit.training)
            output = unit.forward(x, candidate_map_by_id[id(reference_map)], **kwargs)
            reference_output = unit.forward(x, reference_map, **kwargs)
            for quantity, actual, expected in _pair_results(output, reference_output, (x, unit.kernel)):
                description = f"the {quantity} of {unit_names[unit]}"
                errors.append(check_close(description, actual, expected, TOLERANCES[output.dtype]))

    for unit in unit_names:
        unit.register_forward_pre_hook(compare_unit, with_kwargs=True)
    with torch.no_grad():
        net(reference)
    return max(errors)


def check_close(description: str, actual: Tensor, expected: Tensor, tolerance: float) -> float:
    """Return the relative error of `actual`.

    Raises ParityError if it exceeds `tolerance`, or if one row's exceeds ROW_TOLERANCE_FACTOR times that.
    """
    actual = actual.detach().float()
    expected = expected.detach().float()
    row_errors = (actual - expected).norm(dim=-1)
    row_norms = expected.norm(dim=-1)
    total_norm = row_norms.norm().clamp(min=1e-12)
    relative_error = float(row_errors.norm() / total_norm)
    if not relative_error <= tolerance:  # also true for NaN
        raise ParityError(f"{description} is off by {relative_error:.1%}")
    # A row near zero is measured against the RMS row norm, or rounding alone would fail it.
    max_row_error = float((row_errors / row_norms.clamp(min=total_norm / row_norms.numel() ** 0.5)).max())
    if max_row_error > ROW_TOLERANCE_FACTOR * tolerance:
        raise ParityError(f"a row of {description} is off by {max_row_error:.0%}")
    return relative_error


def _pair_results(
    actual: Tensor, expected: Tensor, inputs: tuple[Tensor, Tensor]
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Yield (name, actual, expected) for a layer's output and, in training, for the gradients of its two `inputs`."""
    yield "output", actual, expected
    if expected.requires_grad:
        generator = torch.Generator(expected.device).manual_seed(0)
        noise = torch.randn(expected.shape, device=expected.device, generator=generator)
        dy = noise * ((actual > 0) == (expected > 0))  # excludes the elements where rounding flipped the ReLU
        gradients = [torch.autograd.grad(y, inputs, dy.to(y.dtype)) for y in (actual, expected)]
        yield from zip(("input gradient", "weight gradient"), *gradients, strict=True)
