"""MinkUNet as the PointDR benchmark defines it: a four-stage sparse U-Net of residual blocks."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.sparse.backend import KernelMap, Pyramid

FULL_WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)  # channels of the stem and of each stage, at width 1
STAGE_COUNT = 4


class Unit(nn.Module):
    """A sparse convolution, batch norm and an optional ReLU.

    `offset_count` is the kernel's volume: 27 for `maps.same`, 8 for `maps.down` and `maps.up`, 1 for `maps.pointwise`.
    """

    def __init__(
        self, offset_count: int, in_channels: int, out_channels: int, relu: bool = True, transposed: bool = False
    ) -> None:
        super().__init__()
        bound = (offset_count * (out_channels if transposed else in_channels)) ** -0.5
        self.kernel = nn.Parameter(torch.empty(offset_count, in_channels, out_channels).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(out_channels)
        self.relu = relu

    def forward(self, x: Tensor, kernel_map: KernelMap, add: Tensor | None = None) -> Tensor:
        """Return `relu(norm(convolve(x)) + add)`."""
        return kernel_map.backend.convolve_norm(x, self.kernel, kernel_map, self.norm, add, self.relu)


class ResidualBlock(nn.Module):
    """Two 3 x 3 x 3 convolutions and a shortcut, which is a pointwise convolution if the channel count changes."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = Unit(27, in_channels, out_channels)
        self.second = Unit(27, out_channels, out_channels)
        self.shortcut = Unit(1, in_channels, out_channels, relu=False) if in_channels != out_channels else None

    def forward(self, x: Tensor, maps: Pyramid, level: int) -> Tensor:
        shortcut = self.shortcut(x, maps.pointwise[level]) if self.shortcut else x
        return self.second(self.first(x, maps.same[level]), maps.same[level], add=shortcut)


class EncoderStage(nn.Module):
    """A convolution of stride 2 from `level - 1` to `level`, and two residual blocks."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.resample = Unit(8, in_channels, in_channels)
        self.blocks = nn.ModuleList(
            [ResidualBlock(in_channels, out_channels), ResidualBlock(out_channels, out_channels)]
        )

    def forward(self, x: Tensor, maps: Pyramid, level: int) -> Tensor:
        x = self.resample(x, maps.down[level - 1])
        for block in self.blocks:
            x = block(x, maps, level)
        return x


class DecoderStage(nn.Module):
    """A transposed convolution from `level + 1` to `level`, a skip connection, and two residual blocks."""

    def __init__(self, in_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.resample = Unit(8, in_channels, out_channels, transposed=True)
        self.blocks = nn.ModuleList(
            [ResidualBlock(out_channels + skip_channels, out_channels), ResidualBlock(out_channels, out_channels)]
        )

    def forward(self, x: Tensor, skip: Tensor, maps: Pyramid, level: int) -> Tensor:
        x = self.resample(x, maps.up[level])
        x = torch.cat([x, skip.to(x.dtype)], 1)
        for block in self.blocks:
            x = block(x, maps, level)
        return x


class MinkUNet(Backbone):
    """The sparse U-Net of the PointDR benchmark (after Choy et al., 2019)."""

    reach = 208  # the radius of the receptive field
    is_stateless = True
    has_independent_scans = True
    input_kernel_name = "stem.0.kernel"

    def __init__(self, width: float, features: int, classes: ClassSet = SEMANTIC_KITTI) -> None:
        super().__init__(width, features, classes)
        widths = tuple(int(width * full_width) for full_width in FULL_WIDTHS)
        self.widths = widths
        self.level_widths = widths[: STAGE_COUNT + 1]
        self.stem = nn.ModuleList([Unit(27, features, widths[0]), Unit(27, widths[0], widths[0])])
        self.downs = nn.ModuleList(EncoderStage(widths[stage], widths[stage + 1]) for stage in range(STAGE_COUNT))
        self.ups = nn.ModuleList(
            DecoderStage(widths[STAGE_COUNT + stage], widths[STAGE_COUNT - 1 - stage], widths[STAGE_COUNT + 1 + stage])
            for stage in range(STAGE_COUNT)
        )
        self.classifier = nn.Linear(widths[-1], len(classes))

    def encode(self, batch: Batch) -> list[Tensor]:
        """Return the features of all five levels, finest first: L1 to L5 in DGUIL's paper."""
        # In bfloat16, a coordinate of 50 m would be rounded to 25 cm.
        with torch.autocast(batch.features.device.type, enabled=False):
            x = self.stem[0](batch.features, batch.maps.same[0])
        with batch.backend.cache_weight_casts(_iterate_kernels(self.stem[1], self.downs)):
            levels = [self.stem[1](x, batch.maps.same[0])]
            for level, stage in enumerate(self.downs, 1):
                levels.append(stage(levels[-1], batch.maps, level))
        return levels

    def decode(self, levels: list[Tensor], batch: Batch) -> Tensor:
        x = levels[-1]
        with batch.backend.cache_weight_casts(_iterate_kernels(self.ups)):
            for level, stage in zip(reversed(range(STAGE_COUNT)), self.ups, strict=True):
                x = stage(x, levels[level], batch.maps, level)
        return x


def _iterate_kernels(*roots: nn.Module) -> Iterator[Tensor]:
    return (module.kernel for root in roots for module in root.modules() if isinstance(module, Unit))
