"""The interface through which methods, the trainer and inference use a network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from engine.classes import ClassSet
from engine.common.errors import SquallError
from engine.networks.inputs import Batch

_CAPABILITY_NAMES = ("is_stateless", "has_independent_scans", "input_kernel_name")


class Backbone(nn.Module):
    """A segmentation network, constructed as `(width, features, classes)`, where `features` is the input channel count.

    A subclass creates `classifier`, and defines either `embed` or both `encode` and `decode`.
    """

    classifier: Any  # an nn.Linear from the embedding to the classes, unless a method has replaced it
    level_widths: tuple[int, ...] = ()  # the channel count of each level that `encode` returns
    reach = 208  # the margin in voxels around each tile, when a scan is too large for one forward pass

    # Capabilities. They are not inherited, because a subclass's own code may break them: each class declares its own.
    is_stateless: ClassVar[bool] = False  # prediction is deterministic, thread-safe and modifies nothing
    has_independent_scans: ClassVar[bool] = False  # a scan's predicted logits do not depend on the rest of its batch
    input_kernel_name: ClassVar[str | None] = None  # the only weight that takes `batch.features`, a `Unit`'s kernel

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _CAPABILITY_NAMES:
            if name not in vars(cls):
                setattr(cls, name, getattr(Backbone, name))

    def __init__(self, width: float, features: int, classes: ClassSet) -> None:
        super().__init__()
        self.classes = classes

    @classmethod
    def has_levels(cls) -> bool:
        """Return whether the class defines both `encode` and `decode`."""
        return cls.encode is not Backbone.encode and cls.decode is not Backbone.decode

    def encode(self, batch: Batch) -> list[Tensor]:
        """Return the features of each level, finest first. Raises SquallError unless overridden."""
        raise SquallError(f"The backbone {batch.recipe.backbone} has no `encode`. Define it, or choose another.")

    def decode(self, levels: list[Tensor], batch: Batch) -> Tensor:
        """Return each voxel's embedding from the result of `encode`. Raises SquallError unless overridden."""
        raise SquallError(f"The backbone {batch.recipe.backbone} has no `decode`. Define it, or choose another.")

    def embed(self, batch: Batch) -> Tensor:
        """Return the classifier's input, of shape (voxels, channels)."""
        return self.decode(self.encode(batch), batch)

    def classify(self, features: Tensor) -> Tensor:
        """Return logits, in float32 even under autocast, since losses are computed from them."""
        return self.classifier(features).float()

    def forward(self, batch: Batch) -> Tensor:
        return self.classify(self.embed(batch))


@contextmanager
def prediction_mode(net: nn.Module) -> Iterator[None]:
    """Run `net` in eval mode without gradients, then restore each module's mode, since a method may freeze some."""
    previous_modes = [(module, module.training) for module in net.modules()]
    net.eval()
    with torch.no_grad():
        yield
    for module, was_training in previous_modes:
        module.training = was_training
