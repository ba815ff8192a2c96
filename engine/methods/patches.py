"""Training on class-balanced local patches."""

import numpy as np
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn

from engine.augment import drop_points, flip_randomly, weak_view
from engine.classes import IGNORE
from engine.methods.base import Draw, Method
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.scans.scan import Scan

DOUBLING_RANGE = 30.0  # metres at which a patch is twice as wide, since points are sparser there
NORM_MOMENTUM = 0.01  # patches differ more than whole scans do, so batch norm averages over more of them


class Patches(Method):
    """Learns from a few round patches of each scan, often around rare classes, which suits a small budget."""

    class Options(Method.Options):
        patches: int = Field(2, ge=1, le=100, description="Patches cut from each scan")
        radius: float = Field(4.5, gt=0, le=100, description="Their mean radius near the sensor, in metres")
        rarity: float = Field(0.7, ge=0, le=1, description="A point's weight as a centre = class count ^ -rarity")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        class_counts = np.bincount(scan.labels, minlength=IGNORE + 1)
        if class_counts[:IGNORE].any():
            class_counts[IGNORE] = 0
        class_weights = np.where(class_counts > 0, class_counts ** (1.0 - options.rarity), 0)
        x, y = scan.xyz.T[:2].copy()
        in_patch = np.zeros(len(scan), bool)
        for label in rng.choice(len(class_counts), options.patches, p=class_weights / class_weights.sum()):
            centre = rng.choice(np.flatnonzero(scan.labels == label))
            radius = options.radius * rng.uniform(0.6, 1.4) * (1 + np.hypot(x[centre], y[centre]) / DOUBLING_RANGE)
            # Without an offset, the network could learn that the rare class is at a patch's centre.
            offset = rng.uniform(-0.45 * radius, 0.45 * radius, 2).astype(np.float32)
            squared_distances = (x - x[centre] - offset[0]) ** 2 + (y - y[centre] - offset[1]) ** 2
            in_patch |= squared_distances <= np.float32(radius**2)
        scan = scan.take(in_patch)
        if rng.random() < 0.5:
            scan = drop_points(scan, rng)
        return [flip_randomly(weak_view(scan, rng), rng)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        for module in net.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.momentum = NORM_MOMENTUM  # set in __init__, it would make prediction need this method
        return super().loss(net, views)
