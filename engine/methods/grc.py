"""GRC. docs/methods.md lists where this departs from the authors' code."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from engine.augment import add_noise_points, flip_randomly, jitter, rotate_and_scale
from engine.common.errors import SquallError
from engine.methods.base import Draw, Method, segmentation_loss
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.networks.minkunet import Unit
from engine.scans.scan import Scan
from engine.sparse.keys import SCAN_SHIFT

IMAGE_HEIGHT = 64
IMAGE_WIDTH = 1024  # for 360 degrees
MAX_ELEVATION = math.radians(3)
MIN_ELEVATION = math.radians(-25)
RANGE_SCALE_METRES = 25.0
IMAGE_ENCODER_STRIDE = 8
QUERY_COUNT = 32
MAX_HEAD_COUNT = 8
MAX_DIVERGENCE = 100


class FusionOutput(NamedTuple):
    """The logits, and each branch's distribution at the cells of the coarsest level."""

    logits: Tensor
    geometry: Normal
    reflectance: Normal


class GRC(Method):
    """Encodes geometry in voxels and reflectance in a range image, and fuses them by certainty (Yang et al., 2025)."""

    needs_levels = True

    class Options(Method.Options):
        image_scale: float = Field(1, ge=0.1, le=4, description="Multiplies the channels of the image branch")
        prior_weight: float = Field(1e-3, ge=0, description="Weight of each branch's divergence from a unit normal")
        complement_weight: float = Field(1e-4, ge=0, description="Reward for the divergence between the branches")

    def __init__(self, options: Options, net: Backbone) -> None:
        super().__init__(options, net)
        if not net.level_widths:
            raise SquallError("grc needs a backbone that states its `level_widths`.")
        channels = net.level_widths[-1]
        image_channels = max(2, round(options.image_scale * 2 * net.level_widths[0]))
        head_count = math.gcd(MAX_HEAD_COUNT, channels)
        self.image_encoder = build_image_encoder(image_channels, channels)
        self.geometry_head = nn.Linear(channels, 2 * channels)
        self.reflectance_head = nn.Linear(channels, 2 * channels)
        self.local_fusion = Unit(1, 2 * channels, channels)
        self.global_fusion = Unit(1, 2 * channels, channels)
        self.queries = nn.Parameter(torch.randn(QUERY_COUNT, channels))
        self.ask_image = nn.MultiheadAttention(channels, head_count)  # the learned queries attend to the image
        self.ask_queries = nn.MultiheadAttention(channels, head_count)  # the cells attend to the result

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        if rng.random() < 0.5:
            scan = scan.take(rng.permutation(len(scan))[: math.ceil(0.8 * len(scan))])
        if rng.random() < 0.5:
            scan = add_noise_points(scan, rng)
        angle = rng.uniform(0, 2 * math.pi) if rng.random() < 0.5 else 0
        scan = rotate_and_scale(scan, angle, rng.uniform(0.9, 1.1))
        return [jitter(flip_randomly(scan, rng), rng, 0.005)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        logits, geometry, reflectance = self.fuse_branches(net, views[0])
        prior = Normal(logits.new_zeros(()), logits.new_ones(()), validate_args=False)
        # AdamW and Muon collapse a few standard deviations within ten steps, which alone takes a mean past the cap.
        divergence = partial(compute_divergence, cap_elements=views[0].recipe.optimiser != "sgd")
        branch_divergence = divergence(geometry, reflectance) + divergence(reflectance, geometry)
        return {
            "segmentation": segmentation_loss(logits, views[0]),
            "prior": self.options.prior_weight * (divergence(geometry, prior) + divergence(reflectance, prior)),
            "complement": -self.options.complement_weight * branch_divergence,
        }

    def predict(self, net: Backbone, batch: Batch) -> Tensor:
        return self.fuse_branches(net, batch).logits

    def fuse_branches(self, net: Backbone, batch: Batch) -> FusionOutput:
        """Encode the voxels without intensity and the range image, fuse them at the coarsest level, and decode."""
        geometry_mask = batch.features.new_tensor([name != "intensity" for name in batch.recipe.features])
        *skip_levels, cell_features = net.encode(replace(batch, features=batch.features * geometry_mask))
        cells = batch.cells(len(skip_levels))
        pointwise_map = batch.maps.pointwise[len(skip_levels)]
        projection = RangeProjection(batch, batch.recipe.crop_degrees if self.training else 360)
        image_features = self.image_encoder(projection.render_images()).permute(0, 2, 3, 1)
        scan_indices = cells.keys >> SCAN_SHIFT
        cell_centroids = cells.average(batch.points[:, :3])
        pixel_indices = projection.compute_pixel_indices(cell_centroids, scan_indices, IMAGE_ENCODER_STRIDE)

        # Local fusion: each cell weights the two branches by their certainty.
        geometry = build_gaussian(self.geometry_head(cell_features))
        reflectance = build_gaussian(self.reflectance_head(image_features.flatten(0, 2).index_select(0, pixel_indices)))
        certainties = [1 / branch.scale.mean(1, keepdim=True) for branch in (geometry, reflectance)]
        branch_weights = torch.stack(certainties).softmax(0)
        reflectance_sample = reflectance.rsample() if self.training else reflectance.loc
        weighted_features = torch.cat([branch_weights[0] * cell_features, branch_weights[1] * reflectance_sample], 1)
        local_features = self.local_fusion(weighted_features, pointwise_map)

        # Global fusion: each cell attends to a summary of its scan's whole image.
        contexts = []
        cell_counts = scan_indices.bincount().tolist()
        for image, scan_features in zip(image_features.flatten(1, 2), local_features.split(cell_counts), strict=True):
            summary = self.ask_image(self.queries, image, image, need_weights=False)[0]
            contexts.append(self.ask_queries(scan_features, summary, summary, need_weights=False)[0])
        fused_features = self.global_fusion(torch.cat([local_features, torch.cat(contexts)], 1), pointwise_map)
        return FusionOutput(net.classify(net.decode([*skip_levels, fused_features], batch)), geometry, reflectance)


def build_gaussian(features: Tensor) -> Normal:
    """Return a normal distribution: the first half of the channels is its mean, and softplus of the rest its std."""
    mean, raw_std = features.float().chunk(2, 1)
    return Normal(mean, nn.functional.softplus(raw_std) + 1e-4, validate_args=False)


def compute_divergence(p: Normal, q: Normal, cap_elements: bool) -> Tensor:
    """Return the mean KL(p, q), with each element clamped, or else as zero once the mean exceeds MAX_DIVERGENCE."""
    divergences = kl_divergence(p, q)
    if cap_elements:
        return divergences.clamp(max=MAX_DIVERGENCE).mean()
    mean = divergences.mean()
    return mean * (mean <= MAX_DIVERGENCE)


class RangeProjection:
    """Projects each scan of a batch to a range image. For a sector under 180 degrees, the image covers only that."""

    def __init__(self, batch: Batch, sector_degrees: float) -> None:
        self.points = batch.points
        self.scan_indices = batch.keys >> SCAN_SHIFT
        zero_by_scan = self.points.new_zeros(int(self.scan_indices[-1]) + 1)
        self.start_azimuths = zero_by_scan  # of each image's first column
        self.column_count = IMAGE_WIDTH
        if sector_degrees < 180:
            feature_column_count = math.ceil(sector_degrees / 360 * IMAGE_WIDTH / IMAGE_ENCODER_STRIDE)
            self.column_count = feature_column_count * IMAGE_ENCODER_STRIDE
            azimuths = torch.atan2(self.points[:, 1], self.points[:, 0])
            # A sector may cross the wrap at pi, so its start is found relative to one azimuth inside it.
            anchors = zero_by_scan.scatter_reduce(0, self.scan_indices, azimuths, "amax", include_self=False)
            offsets = (azimuths - anchors[self.scan_indices] + math.pi) % math.tau - math.pi
            self.start_azimuths = anchors + zero_by_scan.scatter_reduce(0, self.scan_indices, offsets, "amin") - 1e-4

    def compute_pixel_indices(self, xyz: Tensor, scan_indices: Tensor, stride: int = 1) -> Tensor:
        """Return each point's index in the flattened (scans, rows, columns) images, downsampled by `stride`."""
        x, y, z = xyz.T
        elevations = torch.atan2(z, torch.hypot(x, y))
        row_fractions = (MAX_ELEVATION - elevations) / (MAX_ELEVATION - MIN_ELEVATION)
        rows = (row_fractions * IMAGE_HEIGHT).long().clamp(0, IMAGE_HEIGHT - 1)
        column_fractions = (torch.atan2(y, x) - self.start_azimuths[scan_indices]) / math.tau % 1
        columns = (column_fractions * IMAGE_WIDTH).long().clamp(0, self.column_count - 1)
        return (scan_indices * IMAGE_HEIGHT + rows) // stride * (self.column_count // stride) + columns // stride

    def render_images(self) -> Tensor:
        """Return (scans, 2, rows, columns): the range and intensity of each pixel's nearest point, or zeros."""
        pixel_indices = self.compute_pixel_indices(self.points[:, :3], self.scan_indices)
        ranges = self.points[:, :3].norm(dim=1) / RANGE_SCALE_METRES
        empty_image = ranges.new_zeros(len(self.start_azimuths) * IMAGE_HEIGHT * self.column_count)
        range_image = empty_image.scatter_reduce(0, pixel_indices, ranges, "amin", include_self=False)
        is_nearest = ranges == range_image[pixel_indices]
        intensity_image = empty_image.scatter_reduce(0, pixel_indices, self.points[:, 3] * is_nearest, "amax")
        images = torch.stack([range_image, intensity_image], 1).view(-1, IMAGE_HEIGHT, self.column_count, 2)
        return images.permute(0, 3, 1, 2)


def build_image_encoder(channels: int, out_channels: int) -> nn.Module:
    """Return the 2D network of the reflectance branch, whose first layers have `channels` channels."""
    return nn.Sequential(
        *build_conv_norm_relu(2, channels, 1),
        *(ResidualBlock2d(channels) for _ in range(3)),
        build_inverted_residual(channels, 2 * channels, 2),
        nn.Dropout2d(0.2),
        build_inverted_residual(2 * channels, 4 * channels, 2),
        build_inverted_residual(4 * channels, 8 * channels, 2),
        build_inverted_residual(8 * channels, 8 * channels, 1),
        nn.Conv2d(8 * channels, out_channels, 1),
    )


def build_conv_norm_relu(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    """Return a padded 2D convolution, batch norm and ReLU."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]


def build_inverted_residual(in_channels: int, out_channels: int, stride: int) -> nn.Module:
    """Return MobileNetV2's block followed by instance norm, which removes each scan's overall level of reflectance."""
    hidden_channels = 6 * in_channels
    layers = [
        *build_conv_norm_relu(in_channels, hidden_channels, 1),
        *build_conv_norm_relu(hidden_channels, hidden_channels, 3, stride, groups=hidden_channels),
        nn.Conv2d(hidden_channels, out_channels, 1, bias=False),
    ]
    block = SequentialWithShortcut(*layers) if stride == 1 else nn.Sequential(*layers)
    return nn.Sequential(block, nn.GroupNorm(out_channels, out_channels))


class ResidualBlock2d(nn.Sequential):
    """ResNet's basic block."""

    def __init__(self, channels: int) -> None:
        first_layers = build_conv_norm_relu(channels, channels, 3)
        second_layers = build_conv_norm_relu(channels, channels, 3)
        super().__init__(*first_layers, *second_layers[:-1])  # the last ReLU comes after the shortcut

    def forward(self, x: Tensor) -> Tensor:
        return (x + super().forward(x)).relu_()


class SequentialWithShortcut(nn.Sequential):
    """An nn.Sequential that adds its input to its output."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
