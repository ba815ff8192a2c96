"""Pooling and interpolation between a batch's voxels and the larger cells of a coarser level."""

from functools import cached_property

import torch
from torch import Tensor, nn

from engine.sparse.keys import get_parent_keys, pack, unpack

_CORNER_OFFSETS = [pack(x, y, z) for x in (0, 1) for y in (0, 1) for z in (0, 1)]


class Cells:
    """The occupied cells of one level. `keys` is in the order of that level's feature rows."""

    def __init__(self, voxel_keys: Tensor, level: int) -> None:
        cell_key_by_voxel = voxel_keys
        for _ in range(level):
            cell_key_by_voxel = get_parent_keys(cell_key_by_voxel)
        self._voxel_keys = voxel_keys
        self._stride = 1 << level  # a cell's edge, in voxels
        self.keys, self._cell_index_by_voxel, self._voxel_counts = torch.unique(
            cell_key_by_voxel, return_inverse=True, return_counts=True
        )

    def average(self, x: Tensor) -> Tensor:
        """Return the mean of `x` (voxels, channels) in each cell, as float32 (cells, channels)."""
        sums = x.new_zeros(len(self.keys), x.shape[1], dtype=torch.float32)
        sums.index_add_(0, self._cell_index_by_voxel, x.float())
        return sums / self._voxel_counts[:, None]

    def interpolate(self, x: Tensor) -> Tensor:
        """Return `x` (cells, channels) at each voxel, interpolated trilinearly over the occupied corners."""
        corner_rows, corner_weights = self._corners
        return nn.functional.embedding_bag(corner_rows, x.float(), mode="sum", per_sample_weights=corner_weights)

    @cached_property
    def _corners(self) -> tuple[Tensor, Tensor]:
        """The cell index and the weight of each voxel's eight corners, both of shape (voxels, 8).

        As in TorchSparse, a cell's features are located at its lowest corner, so the weight of the cell that
        contains a voxel is never zero.
        """
        corner_keys = self.keys[:, None] + self.keys.new_tensor(_CORNER_OFFSETS)
        corner_rows = torch.searchsorted(self.keys, corner_keys).clamp_(max=len(self.keys) - 1)
        is_occupied = self.keys[corner_rows] == corner_keys
        fractions = ((coordinate & (self._stride - 1)) / self._stride for coordinate in unpack(self._voxel_keys)[1:])
        x, y, z = (torch.stack([1 - fraction, fraction], 1) for fraction in fractions)
        weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1)
        weights *= is_occupied.index_select(0, self._cell_index_by_voxel)
        return corner_rows.int().index_select(0, self._cell_index_by_voxel), weights / weights.sum(1, keepdim=True)
