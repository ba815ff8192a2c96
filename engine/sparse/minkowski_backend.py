"""The backend that runs MinkowskiEngine's convolutions, on Squall's weights and in Squall's row order."""

import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from engine.sparse.backend import Backend, KernelMap, Pyramid
from engine.sparse.keys import get_parent_keys, unpack
from engine.sparse.levels import LEVEL_COUNT

with warnings.catch_warnings(action="ignore"):  # the import warns about a CPU-only build and about OMP_NUM_THREADS
    import MinkowskiEngine as ME
    from MinkowskiEngineBackend._C import ConvolutionMode

_X_FASTEST_OFFSETS = [0, 4, 2, 6, 1, 5, 3, 7]  # MinkowskiEngine's order of the offsets of a 2x2x2 kernel


class _Level(NamedTuple):
    """One level in a coordinate manager, which does not guarantee to keep the order of the rows."""

    map_key: Any
    squall_rows: Tensor  # for each of MinkowskiEngine's rows
    minkowski_rows: Tensor  # for each of Squall's rows


class _Layer(NamedTuple):
    """This backend's `KernelMap.pairs`."""

    coordinate_manager: Any
    kernel_generator: Any
    source: _Level
    target: _Level


class MinkowskiBackend(Backend):
    """Sparse convolution by MinkowskiEngine, on the CPU."""

    def build_maps(self, keys: Tensor) -> Pyramid:
        manager = ME.CoordinateManager(D=3, coordinate_map_type=ME.CoordinateMapType.CPU)
        levels = []
        for level_index in range(LEVEL_COUNT):
            scan_indices, *cells = unpack(keys)
            coordinates = torch.stack([scan_indices, *(axis << level_index for axis in cells)], 1).int()
            map_key, row_maps = manager.insert_and_map(coordinates, 1 << level_index)
            levels.append(_Level(map_key, *row_maps))
            keys = get_parent_keys(keys).unique()

        def build_map(source: _Level, target: _Level, kernel_size: int, is_transpose: bool = False) -> KernelMap:
            stride = 2 if kernel_size == 2 else 1
            generator = ME.KernelGenerator(
                kernel_size=kernel_size, stride=stride, is_transpose=is_transpose, dimension=3
            )
            return KernelMap(self, _Layer(manager, generator, source, target))

        return Pyramid(
            same=[build_map(level, level, 3) for level in levels],
            pointwise=[build_map(level, level, 1) for level in levels],
            down=[build_map(fine, coarse, 2) for fine, coarse in pairwise(levels)],
            up=[build_map(coarse, fine, 2, is_transpose=True) for fine, coarse in pairwise(levels)],
        )

    def convolve(self, x: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
        if len(weight) == 1:
            return x @ weight[0]  # as MinkowskiEngine's own 1x1x1 layers do
        manager, generator, source, target = kernel_map.pairs
        is_upsampling = source.map_key.get_tensor_stride() > target.map_key.get_tensor_stride()
        function = ME.MinkowskiConvolutionTransposeFunction if is_upsampling else ME.MinkowskiConvolutionFunction
        kernel = weight[_X_FASTEST_OFFSETS] if len(weight) == 8 else weight
        features = x.index_select(0, source.squall_rows)
        y = function.apply(
            features, kernel, generator, ConvolutionMode.DEFAULT, source.map_key, target.map_key, manager
        )
        return y.index_select(0, target.minkowski_rows)
