"""The interface of a training method, and the losses and layers that methods share."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn

from engine.augment import weak_view
from engine.classes import IGNORE
from engine.common.frozen import FrozenModel
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.recipe import Intensity
from engine.scans.scan import Scan

Draw = Callable[[], Scan]  # returns a random training scan
EMBEDDING_WIDTH = 128
INTENSITY_HELP = "In training and prediction: keep it, drop it, or use each point's rank within its scan"


class Method(nn.Module):
    """A training method. Its parameters are trained with the network's, and its state_dict is checkpointed.

    The trainer owns the optimiser, schedule, precision and seeds, so every method gets the same budget.
    If `__init__` changes the network, or `predict` is overridden, the method is rebuilt whenever the model is loaded.
    """

    needs_levels: ClassVar[bool] = False  # whether it calls the network's `encode` and `decode`

    class Options(FrozenModel):
        intensity: Intensity = Field("keep", description=INTENSITY_HELP)

    def __init__(self, options: Any, net: Backbone) -> None:
        super().__init__()
        self.options = options

    @staticmethod
    def views(scan: Scan, options: Any, rng: Generator, draw: Draw) -> list[Scan]:
        """Return the augmented views of one scan. It runs in loader processes, and must use only `rng` and `draw`."""
        return [weak_view(scan, rng)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        """Return named loss terms, which are logged and summed. It runs once in each step, so it may update state."""
        return {"segmentation": segmentation_loss(net(views[0]), views[0])}

    def predict(self, net: Backbone, batch: Batch) -> Tensor:
        """Return the logits that the model is scored by, of shape (voxels, classes)."""
        return net(batch)

    @classmethod
    def has_predict(cls) -> bool:
        """Return whether the class overrides `predict`."""
        return cls.predict is not Method.predict

    def trained_weather(self) -> list[str]:
        """Return the engine.weather effects that `views` uses. Results under them are marked, and not ranked."""
        return []


def build_projection_head(net: Backbone) -> nn.Module:
    """Return an MLP from the classifier's input to the EMBEDDING_WIDTH channels that contrastive losses compare."""
    width = net.classifier.in_features
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, EMBEDDING_WIDTH))


def compute_cross_entropy(logits: Tensor, labels: Tensor, class_balance: float = 0.0) -> Tensor:
    """Return the mean over labelled voxels, or 0 if there are none. A class's weight is its count ^ -class_balance."""
    class_counts = torch.zeros(IGNORE + 1, device=labels.device).index_add_(0, labels, logits.new_ones(len(labels)))
    class_counts = class_counts[: logits.shape[1]]
    class_weights = class_counts.clamp(min=1) ** -class_balance
    loss_sum = nn.functional.cross_entropy(logits, labels, class_weights, ignore_index=IGNORE, reduction="sum")
    return loss_sum / (class_counts * class_weights).sum().clamp(min=1)


def segmentation_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the cross-entropy against the batch's labels, with the recipe's `class_balance`."""
    return compute_cross_entropy(logits, batch.labels, batch.recipe.class_balance)
