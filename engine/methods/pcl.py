"""Proxy-based contrastive learning (PCL)."""

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from engine.augment import strong_view, weak_view
from engine.classes import IGNORE
from engine.methods.base import EMBEDDING_WIDTH, Draw, Method, build_projection_head, segmentation_loss
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.scans.scan import Scan


class PCL(Method):
    """Pulls each voxel toward its class's proxy and away from voxels of other classes (after Yao et al., 2022)."""

    class Options(Method.Options):
        contrast_weight: float = Field(1.0, ge=0, description="Weight of the contrastive term")
        scale: float = Field(12.0, gt=0, description="Multiplies the cosines")
        samples: int = Field(64, ge=1, le=512, description="Voxels taken from each class")

    def __init__(self, options: Options, net: Backbone) -> None:
        super().__init__(options, net)
        self.projection = build_projection_head(net)
        self.proxy_projection = nn.Linear(net.classifier.in_features, EMBEDDING_WIDTH, bias=False)

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        return [weak_view(scan, rng), strong_view(scan, rng)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        features = [net.embed(view) for view in views]
        labels = torch.cat([view.labels for view in views])
        rows = sample_per_class(labels, self.options.samples)
        embeddings = self.projection(torch.cat(features)[rows])
        proxies = self.proxy_projection(net.classifier.weight)
        contrast = compute_proxy_contrast(embeddings.float(), proxies.float(), labels[rows], self.options.scale)
        return {
            "segmentation": segmentation_loss(net.classify(features[0]), views[0]),
            "contrast": self.options.contrast_weight * contrast,
        }


def sample_per_class(labels: Tensor, max_count: int) -> Tensor:
    """Return the indices of up to `max_count` random rows of each class, excluding IGNORE."""
    permutation = torch.randperm(len(labels), device=labels.device)
    sorted_labels, order = labels[permutation].sort(stable=True)
    index_in_class = torch.arange(len(labels), device=labels.device) - torch.searchsorted(sorted_labels, sorted_labels)
    return permutation[order][(index_in_class < max_count) & (sorted_labels != IGNORE)]


def compute_proxy_contrast(embeddings: Tensor, proxies: Tensor, labels: Tensor, scale: float) -> Tensor:
    """Return a contrastive loss: the positive is the row's class proxy, and the negatives are other classes' rows."""
    embeddings = normalize(embeddings)
    positive = (embeddings * normalize(proxies)[labels]).sum(1, keepdim=True)
    cosines = (embeddings @ embeddings.T).float()
    negatives = cosines.masked_fill((labels[:, None] == labels) | (cosines < 1e-6), -torch.inf)
    return -(scale * torch.cat([positive, negatives], 1)).log_softmax(1)[:, 0].sum() / max(len(labels), 1)
