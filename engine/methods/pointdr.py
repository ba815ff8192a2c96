"""PointDR: point cloud domain randomisation."""

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn

from engine.augment import strong_view, weak_view
from engine.classes import IGNORE
from engine.methods.base import (
    EMBEDDING_WIDTH,
    Draw,
    Method,
    build_projection_head,
    compute_cross_entropy,
    segmentation_loss,
)
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.scans.scan import Scan


class PointDR(Method):
    """Pulls a damaged view's features toward class prototypes kept from a clean view (Xiao et al., 2023)."""

    class Options(Method.Options):
        contrast_weight: float = Field(0.1, ge=0, description="Weight of the contrastive term")
        temperature: float = Field(0.07, gt=0, description="Divides the similarity to each prototype")
        bank_momentum: float = Field(0.99, ge=0, le=1, description="Fraction of a prototype that each step keeps")
        jitter: bool = Field(False, description="Jitter the strong view; in the authors' code this has no effect")

    bank: Tensor  # (classes, EMBEDDING_WIDTH) prototypes
    bank_filled: Tensor  # 0 before the first update, and then 1

    def __init__(self, options: Options, net: Backbone) -> None:
        super().__init__(options, net)
        self.projection = build_projection_head(net)
        self.register_buffer("bank", torch.zeros(net.classifier.out_features, EMBEDDING_WIDTH))
        self.register_buffer("bank_filled", torch.zeros(()))

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        return [weak_view(scan, rng), strong_view(scan, rng, options.jitter)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        weak, strong = views
        features = net.embed(weak)
        contrast = compute_prototype_contrast(
            self.project(net.embed(strong)), self.bank, strong.labels, self.options.temperature
        )
        with torch.no_grad():
            self.update_bank(self.project(features), weak.labels)
        return {
            "segmentation": segmentation_loss(net.classify(features), weak),
            "contrast": self.options.contrast_weight * contrast,
        }

    def project(self, features: Tensor) -> Tensor:
        """Return float32 embeddings of unit length."""
        return nn.functional.normalize(self.projection(features).float())

    def update_bank(self, embeddings: Tensor, labels: Tensor) -> None:
        """Move each prototype toward its class's mean embedding.

        A class that is absent from the batch has a mean of zero, so its prototype shrinks, as in the authors' code.
        """
        sums = embeddings.new_zeros(IGNORE + 1, embeddings.shape[1]).index_add_(0, labels, embeddings)
        counts = embeddings.new_zeros(IGNORE + 1).index_add_(0, labels, embeddings.new_ones(len(labels)))
        means = (sums / counts.clamp(min=1)[:, None])[: len(self.bank)]
        # A new tensor, since this step's backward pass still needs the old bank.
        self.bank = torch.lerp(means, self.bank, self.bank_filled * self.options.bank_momentum)
        self.bank_filled.fill_(1)


def compute_prototype_contrast(embeddings: Tensor, bank: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Return the cross-entropy of each embedding's similarities to the class prototypes in `bank`."""
    return compute_cross_entropy((embeddings @ bank.T).float() / temperature, labels)
