"""A minimal kernel that checks whether Triton can compile and launch anything."""

import torch
import triton
import triton.language as tl


@triton.jit
def _set_flag(flag: tl.tensor) -> None:
    tl.store(flag, 1)


def launch(device: torch.device) -> None:
    """Run the probe kernel on `device`. Raises RuntimeError if it has no effect; Triton's own errors propagate."""
    flag = torch.zeros(1, dtype=torch.int32, device=device)
    _set_flag[(1,)](flag)
    if not flag.item():
        raise RuntimeError("the probe kernel did not write its output")
