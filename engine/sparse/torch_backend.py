"""The reference backend: gather, multiply and scatter in plain torch."""

from typing import NamedTuple

import torch
from torch import Tensor

from engine.sparse.keys import NEIGHBOUR_STEPS
from engine.sparse.pairs import PerLevelBackend


class Pairs(NamedTuple):
    """This backend's `KernelMap.pairs`."""

    by_offset: list[tuple[Tensor, Tensor]]  # the source rows and target rows of each kernel offset
    row_count: int  # of the output


class TorchBackend(PerLevelBackend):
    """Runs on any device. The other backends are checked against it."""

    def build_neighbour_pairs(self, keys: Tensor) -> Pairs:
        neighbour_keys = keys + torch.tensor(NEIGHBOUR_STEPS, device=keys.device)[:, None]
        candidate_rows = torch.searchsorted(keys, neighbour_keys).clamp_(max=len(keys) - 1)
        kernel_offsets, targets = torch.nonzero(keys[candidate_rows] == neighbour_keys, as_tuple=True)
        sources = candidate_rows[kernel_offsets, targets]
        return self.group_pairs(sources, targets, kernel_offsets, len(NEIGHBOUR_STEPS), len(keys))

    def group_pairs(
        self, sources: Tensor, targets: Tensor, kernel_offsets: Tensor, offset_count: int, row_count: int
    ) -> Pairs:
        order = torch.argsort(kernel_offsets, stable=True)
        pair_counts = torch.bincount(kernel_offsets, minlength=offset_count).tolist()
        by_offset = zip(sources[order].split(pair_counts), targets[order].split(pair_counts), strict=True)
        return Pairs(list(by_offset), row_count)

    def multiply(self, x: Tensor, weight: Tensor, pairs: Pairs, mirror: bool = False) -> Tensor:
        y = weight.new_zeros(pairs.row_count, weight.shape[2])
        kernel = (weight.flip(0) if mirror else weight).to(x.dtype)
        for matrix, (sources, targets) in zip(kernel, pairs.by_offset, strict=True):
            y.index_add_(0, targets, (x.index_select(0, sources) @ matrix).to(y.dtype))
        return y.to(x.dtype)

    def compute_weight_gradient(self, x: Tensor, dy: Tensor, pairs: Pairs) -> Tensor:
        products = [x.index_select(0, sources).T @ dy.index_select(0, targets) for sources, targets in pairs.by_offset]
        return torch.stack(products).float()
