"""Squall's MinkUNet, written natively on each library that it is compared with."""

import importlib
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from engine.classes import SEMANTIC_KITTI
from engine.networks.minkunet import FULL_WIDTHS
from engine.sparse.keys import unpack

warnings.simplefilter("ignore")


class SpconvAdapter:
    """Builds sparse tensors and layers with spconv, or with a `package` that has its interface."""

    def __init__(self, package: str = "spconv") -> None:
        self.library = importlib.import_module(f"{package}.pytorch")
        if package == "spconv":  # on a CPU, its backward pass still asks for a CUDA stream
            vars(importlib.import_module("spconv.pytorch.ops"))["get_current_stream"] = lambda: 0

    def build_tensor(self, coordinates: Tensor, features: Tensor) -> Any:
        max_batch_index, *max_coordinates = coordinates.amax(0).tolist()
        shape = [(coordinate | 15) + 1 for coordinate in max_coordinates]  # multiples of 16, for four downsamplings
        return self.library.SparseConvTensor(features, coordinates, shape, max_batch_index + 1)

    def build_convolution(self, kind: str, level: int, in_channels: int, out_channels: int) -> nn.Module:
        if kind == "same":
            return self.library.SubMConv3d(in_channels, out_channels, 3, bias=False, indice_key=f"same{level}")
        if kind == "down":
            return self.library.SparseConv3d(in_channels, out_channels, 2, 2, bias=False, indice_key=f"step{level}")
        return self.library.SparseInverseConv3d(in_channels, out_channels, 2, bias=False, indice_key=f"step{level}")

    def replace_features(self, x: Any, features: Tensor) -> Any:
        return x.replace_feature(features)


class MinkowskiAdapter:
    """Builds sparse tensors and layers with MinkowskiEngine."""

    def __init__(self) -> None:
        self.library = importlib.import_module("MinkowskiEngine")

    def build_tensor(self, coordinates: Tensor, features: Tensor) -> Any:
        return self.library.SparseTensor(features, coordinates)

    def build_convolution(self, kind: str, level: int, in_channels: int, out_channels: int) -> nn.Module:
        layer = self.library.MinkowskiConvolutionTranspose if kind == "up" else self.library.MinkowskiConvolution
        return layer(in_channels, out_channels, *((3, 1) if kind == "same" else (2, 2)), dimension=3)

    def replace_features(self, x: Any, features: Tensor) -> Any:
        coordinate_map = {"coordinate_map_key": x.coordinate_map_key, "coordinate_manager": x.coordinate_manager}
        return self.library.SparseTensor(features, **coordinate_map)


Peer = SpconvAdapter | MinkowskiAdapter


class PeerUnit(nn.Module):
    """Convolution, batch norm, an optional residual and ReLU. `kind` is "same", "down" or "up"."""

    def __init__(self, peer: Peer, kind: str, level: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.peer = peer
        self.convolution = peer.build_convolution(kind, level, in_channels, out_channels)
        self.norm = nn.BatchNorm1d(out_channels)

    def forward(self, x: Any, residual: Tensor | None = None) -> Any:
        x = self.convolution(x)
        features = self.norm(x.features)
        return self.peer.replace_features(x, (features if residual is None else features.add_(residual)).relu_())


class PeerResidual(nn.Module):
    """A residual block of two units."""

    def __init__(self, peer: Peer, level: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = PeerUnit(peer, "same", level, in_channels, out_channels)
        self.second = PeerUnit(peer, "same", level, out_channels, out_channels)
        projection = [nn.Linear(in_channels, out_channels, bias=False), nn.BatchNorm1d(out_channels)]
        self.shortcut = nn.Sequential(*(projection if in_channels != out_channels else []))

    def forward(self, x: Any) -> Any:
        return self.second(self.first(x), self.shortcut(x.features))


class PeerNet(nn.Module):
    """MinkUNet at half width, from voxel keys and features to logits."""

    def __init__(self, peer: Peer) -> None:
        super().__init__()
        widths = [full_width // 2 for full_width in FULL_WIDTHS]

        def build_stage(level: int, in_channels: int, out_channels: int) -> nn.Sequential:
            return nn.Sequential(
                *(PeerResidual(peer, level, width, out_channels) for width in (in_channels, out_channels))
            )

        self.peer = peer
        self.stem = nn.Sequential(*(PeerUnit(peer, "same", 0, width, widths[0]) for width in (4, widths[0])))
        self.downs = nn.ModuleList(
            nn.Sequential(PeerUnit(peer, "down", i, widths[i], widths[i]), build_stage(i + 1, widths[i], widths[i + 1]))
            for i in range(4)
        )
        self.ups = nn.ModuleList(PeerUnit(peer, "up", 3 - i, widths[4 + i], widths[5 + i]) for i in range(4))
        self.merges = nn.ModuleList(build_stage(3 - i, widths[5 + i] + widths[3 - i], widths[5 + i]) for i in range(4))
        self.classifier = nn.Linear(widths[8], len(SEMANTIC_KITTI))

    def forward(self, keys: Tensor, features: Tensor) -> Tensor:
        x = self.stem(self.peer.build_tensor(torch.stack(unpack(keys), 1).int(), features))
        skips = []
        for down in self.downs:
            skips.append(x.features)
            x = down(x)
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = up(x)
            x = merge(self.peer.replace_features(x, torch.cat([x.features, skips.pop()], 1)))
        return self.classifier(x.features)
