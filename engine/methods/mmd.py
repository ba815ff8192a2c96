"""Feature alignment by maximum mean discrepancy (MMD)."""

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from engine.augment import strong_view, weak_view
from engine.methods.base import Draw, Method, segmentation_loss
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.scans.scan import Scan

GAMMAS = (0.001, 0.01, 0.1, 1, 10, 100, 1000)  # of the Gaussian kernels, which are summed


class MMD(Method):
    """Makes the features of a clean and a damaged view alike in distribution (after Li et al., 2018)."""

    class Options(Method.Options):
        mmd_weight: float = Field(0.1, ge=0, description="Weight of the discrepancy")
        samples: int = Field(1024, ge=2, le=8192, description="Voxels taken from each view")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        return [weak_view(scan, rng), strong_view(scan, rng)]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        features = [net.embed(view) for view in views]
        segmentation = segmentation_loss(net.classify(features[0]), views[0])
        weak_sample, strong_sample = (_sample_rows(view_features, self.options.samples) for view_features in features)
        return {
            "segmentation": segmentation,
            "discrepancy": self.options.mmd_weight * compute_mean_discrepancy(weak_sample, strong_sample),
        }


def _sample_rows(x: Tensor, max_count: int) -> Tensor:
    return x[torch.randperm(len(x), device=x.device)[:max_count]]


def compute_mean_discrepancy(x: Tensor, y: Tensor) -> Tensor:
    """Return the biased estimate of the squared MMD between the rows of `x` and those of `y`."""

    def compute_mean_kernel(a: Tensor, b: Tensor) -> Tensor:
        squared_distances = torch.cdist(a.float(), b.float()).square()
        return torch.stack([torch.exp(-gamma * squared_distances).mean() for gamma in GAMMAS]).sum()

    return compute_mean_kernel(x, x) + compute_mean_kernel(y, y) - 2 * compute_mean_kernel(x, y)
