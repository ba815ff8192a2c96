"""Autotuning of the matrix-product kernels on the user's GPU. Triton stores the timings in its cache directory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import triton

from engine.sparse.gpu.launch import Grid, launch


class BlockConfig(NamedTuple):
    """One candidate for the autotuner."""

    block_in: int  # input channels in a block
    block_out: int  # output channels in a block
    warp_count: int = 4
    stage_count: int = 3


class LayerShape(NamedTuple):
    """The properties of a layer that determine its fastest BlockConfig on a given GPU."""

    offset_count: int
    in_channels: int
    out_channels: int
    itemsize: int


def get_block_size(channel_count: int, max_size: int) -> int:
    """Return the smallest power of two that covers `channel_count`, clamped to [16, max_size]. `tl.dot` needs 16."""
    return min(max(1 << (channel_count - 1).bit_length(), 16), max_size)


def list_convolve_configs(layer: LayerShape, compute_capability: int) -> list[BlockConfig]:
    """Return the candidates for `products.convolve`, the default first."""
    if compute_capability < 80:  # without tensor cores, larger blocks spill registers
        return [BlockConfig(16, get_block_size(layer.out_channels, 64))]
    # Blocks of float32 are half as large, to fit in the same shared memory.
    max_block_in = 128 // layer.itemsize
    divisor = next((size for size in (64, 32) if layer.in_channels % size == 0), 16)
    dividing_block_in = min(divisor, max_block_in)
    covering_block_in = get_block_size(layer.in_channels, max_block_in)
    block_out = get_block_size(layer.out_channels, 256 // layer.itemsize)
    return [
        BlockConfig(dividing_block_in, block_out),
        BlockConfig(covering_block_in, block_out),
        # The gathers depend on two earlier loads, so on sm_80 they are double-buffered only with seven stages.
        BlockConfig(min(dividing_block_in, 32), block_out, stage_count=7),
        BlockConfig(dividing_block_in, min(block_out, 64)),
    ]


def list_weight_gradient_configs(layer: LayerShape, compute_capability: int) -> list[BlockConfig]:
    """Return the candidates for `products.compute_weight_gradient`, the default first."""
    max_size = 32 if compute_capability < 80 else 128 // layer.itemsize
    default = BlockConfig(get_block_size(layer.in_channels, max_size), get_block_size(layer.out_channels, max_size))
    if compute_capability < 80:
        return [default]
    wide_block_out = get_block_size(layer.out_channels, 2 * max_size)
    return [default, default._replace(stage_count=5), default._replace(block_out=wide_block_out)]


def get_compute_capability() -> int | None:
    """Return the current GPU's compute capability (80 for sm_80), or None in Triton's interpreter."""
    return None if triton.knobs.runtime.interpret else triton.runtime.driver.active.get_current_target().arch


class AutotunedKernel:
    """A kernel whose BlockConfig is selected by Triton's autotuner at the first launch for each layer shape.

    Later launches bypass the autotuner, which would inspect every argument each time.
    """

    def __init__(self, kernel: Any, list_configs: Callable[[LayerShape, int], list[BlockConfig]]) -> None:
        self.kernel = kernel
        self.list_configs = list_configs
        self._best_configs: dict[tuple[LayerShape, object], BlockConfig] = {}

    def launch(
        self,
        layer: LayerShape,
        variant: object,
        get_grid: Callable[[int, int], Grid],
        tensors: tuple,
        scalars: tuple,
        constants: tuple,
    ) -> None:
        """Launch `kernel(*tensors, *scalars, *constants, block_in, block_out)` on `get_grid(block_in, block_out)`.

        Each combination of `layer` and `variant` is tuned separately.
        """
        if config := self._best_configs.get((layer, variant)):
            block_sizes = (config.block_in, config.block_out)
            grid = get_grid(*block_sizes)
            launch(self.kernel, grid, tensors, scalars, constants + block_sizes, config.warp_count, config.stage_count)
        else:
            self._best_configs[layer, variant] = self._tune_and_launch(layer, get_grid, tensors + scalars + constants)

    def _tune_and_launch(
        self, layer: LayerShape, get_grid: Callable[[int, int], Grid], arguments: tuple
    ) -> BlockConfig:
        compute_capability = get_compute_capability()
        if compute_capability:
            candidates = self.list_configs(layer, compute_capability)
        else:  # there is nothing to time in the interpreter
            candidates = self.list_configs(layer, 80)[:1]
        candidates_by_config = {}
        for candidate in candidates:
            block_sizes = {"BLOCK_IN": candidate.block_in, "BLOCK_OUT": candidate.block_out}
            candidates_by_config[triton.Config(block_sizes, candidate.warp_count, candidate.stage_count)] = candidate
        constant_names = [name for name in self.kernel.arg_names if name.isupper()]
        tuner = triton.autotune(list(candidates_by_config), constant_names, cache_results=True)(self.kernel)
        tuner[lambda meta: get_grid(meta["BLOCK_IN"], meta["BLOCK_OUT"])](*arguments)
        return candidates_by_config[tuner.best_config]
