"""Launching a compiled Triton kernel directly. Triton's own dispatch takes longer than most of these kernels run."""

from typing import Any

from torch import Tensor

Grid = tuple[int, ...]

_compiled_kernels: dict[tuple, Any] = {}


def launch(
    kernel: Any,
    grid: Grid,
    tensors: tuple[Tensor | None, ...],
    scalars: tuple[float, ...],
    constants: tuple[object, ...],
    warp_count: int = 4,
    stage_count: int = 3,
) -> None:
    """Launch `kernel(*tensors, *scalars, *constants)`, through Triton's dispatch only if it is not yet compiled.

    `kernel` must list every integer among `scalars` in its `do_not_specialize`.
    """
    # Triton compiles a specialisation for each dtype, and for addresses that are not 16-byte aligned.
    tensor_signatures = [
        None if tensor is None else (tensor.dtype, tensor.get_device(), tensor.data_ptr() % 16 == 0)
        for tensor in tensors
    ]
    cache_key = (kernel.fn, constants, warp_count, stage_count, *tensor_signatures)
    if compiled_kernel := _compiled_kernels.get(cache_key):
        compiled_kernel[(*grid, 1, 1)](*tensors, *scalars, *constants)
    else:  # Triton's interpreter compiles nothing and returns None, so it always takes this branch
        _compiled_kernels[cache_key] = kernel[grid](
            *tensors, *scalars, *constants, num_warps=warp_count, num_stages=stage_count
        )
