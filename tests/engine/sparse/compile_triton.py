"""Compile, without a GPU, every kernel that a few layers launch, and print the kernels' names.

Usage: compile_triton.py COMPUTE_CAPABILITY
"""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from engine.networks.minkunet import Unit
from engine.sparse.triton_backend import TritonBackend

MAX_SHARED_MEMORY_BYTES = 99 * 1024  # the limit of consumer GPUs since sm_80

target = GPUTarget("cuda", int(sys.argv[1]), 32)
triton.runtime.driver.set_active(
    SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
)
kernel_names = set()


class FakeCompiledKernel:
    """What `launch` caches. It asserts that Triton would select the same binary for each later launch."""

    launch_count = 0

    def __init__(self, kernel, binary, options):
        self.kernel = kernel
        self.binary = binary
        self.options = options

    def __getitem__(self, grid):
        def launch(*arguments):
            assert self.kernel.run(*arguments, grid=grid, warmup=True, **self.options) is self.binary, self.binary.name
            assert len(grid) >= 3
            assert len(arguments) == len(self.kernel.arg_names)
            FakeCompiledKernel.launch_count += 1

        return launch


def compile_without_launch(kernel, grid):
    def launch(*arguments, **options):
        binary = kernel.run(*arguments, grid=grid, warmup=True, **options)
        assert binary.asm["cubin"], binary.name
        assert binary.metadata.shared <= MAX_SHARED_MEMORY_BYTES, binary.name
        kernel_names.add(binary.name)
        return FakeCompiledKernel(kernel, binary, options)

    return launch


def compile_candidates(tuner, grid):
    def launch(*arguments):
        for config in tuner.configs:
            tuner.fn[grid](*arguments, **config.all_kwargs())
        tuner.best_config = tuner.configs[0]

    return launch


JITFunction.__getitem__ = compile_without_launch
Autotuner.__getitem__ = compile_candidates
backend = TritonBackend()
kernel_map = backend.build_maps(torch.arange(100)).same[0]
for dtype, in_channels, out_channels in [
    (torch.float32, 4, 16),
    (torch.float32, 192, 128),
    (torch.bfloat16, 192, 128),
    (torch.float16, 64, 48),
]:
    if dtype == torch.bfloat16 and target.arch < 80:
        continue
    unit = Unit(27, in_channels, out_channels)
    x = torch.zeros(100, in_channels, requires_grad=True)
    residual = torch.zeros(100, out_channels)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        (unit(x, kernel_map, residual) + unit(x, kernel_map)).sum().backward()
        with torch.no_grad():
            unit.eval()(x, kernel_map, residual)

# Triton specialises on integers that are 1 or multiples of 16, and on unaligned addresses.
for row_count, storage_offset in [(100, 0), (1, 0), (16, 0), (100, 1)]:
    x = torch.zeros(storage_offset + row_count * 4)[storage_offset:].view(row_count, 4)
    Unit(27, 4, 16)(x, backend.build_maps(torch.arange(row_count)).same[0]).sum().backward()
assert FakeCompiledKernel.launch_count > 20

x = torch.zeros(100, 48, dtype=torch.bfloat16 if target.arch >= 80 else torch.float16, requires_grad=True)
backend.apply_fused_uncertainty(x, torch.tensor([1]), 1e-5).sum().backward()
backend.draw_uncertainty_noise(x, torch.tensor([1]))
print(*sorted(kernel_names))
