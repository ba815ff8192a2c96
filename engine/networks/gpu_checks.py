"""Checks that a GPU is usable. torch counts the driver's devices, which include GPUs that CUDA rejects."""

import warnings
from importlib import import_module

import torch

OLDER_BUILD_HINT = (
    "For a driver before 580 or a V100, install the cu126 build: "
    "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126"
)
COMPILER_HINT = "Triton needs a C compiler and Python's headers: apt install gcc python3-dev."


def get_gpu_error(index: int) -> str | None:
    """Return why torch cannot run a kernel on GPU `index`, or None if it can."""
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device=f"cuda:{index}") + 1).item()
    except (RuntimeError, AssertionError) as error:  # a torch build without CUDA raises AssertionError
        first_sentence = str(error).strip().partition("\n")[0].partition(". ")[0]
        is_build_mismatch = "driver" in first_sentence or "kernel image" in first_sentence
        hint = f" {OLDER_BUILD_HINT}" if is_build_mismatch else ""
        return f"GPU {index} cannot be used ({first_sentence}).{hint}"
    return None


def get_triton_error(index: int) -> str | None:
    """Return why Triton cannot compile and launch a kernel on GPU `index`, or None if it can."""
    try:
        with torch.cuda.device(index):
            import_module("engine.sparse.gpu.probe").launch(torch.device("cuda", index))
    except Exception as error:  # compilation can raise any type of exception
        return f"Triton cannot launch a kernel on GPU {index} ({summarize_exception(error)}). {COMPILER_HINT}"
    return None


def is_pre_ampere(device: torch.device) -> bool:
    """Return whether `device` is a GPU older than sm_80, on which Triton does not use tensor cores."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)


def summarize_exception(error: Exception) -> str:
    """Return the exception's type and the last line of its message."""
    last_line = str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {last_line}"
