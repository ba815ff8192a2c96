"""Jitter and point drop over wide ranges of strength."""

from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from engine.augment import drop_and_jitter, weak_view
from engine.methods.base import Draw, Method, segmentation_loss
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.scans.scan import Scan


class WideAug(Method):
    """Learns from each scan clean, and again under jitter and point loss drawn from wide ranges (after A3Point)."""

    class Options(Method.Options):
        max_jitter: float = Field(0.2, ge=0, le=2, description="A scan's jitter is drawn from 0 to this, in metres")
        max_drop: float = Field(0.5, ge=0, le=1, description="A scan loses a random fraction of points below this")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        clean_view = weak_view(scan, rng)
        damaged_scan = drop_and_jitter(scan, rng, options.max_jitter, options.max_drop)
        return [clean_view, weak_view(damaged_scan, rng)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        clean_loss, damaged_loss = (segmentation_loss(net(view), view) for view in views)
        return {"segmentation": clean_loss, "damaged": damaged_loss}
