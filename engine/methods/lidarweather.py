"""LiDARWeather: selective jittering and point drop."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from engine.augment import jitter, mix_bands, swap_half, weak_view
from engine.methods.base import Draw, Method, segmentation_loss
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch
from engine.scans.scan import Scan


class LiDARWeather(Method):
    """Jitters parts of a scan, and learns again from a thinned copy (Park et al., 2024), as its code behaves."""

    class Options(Method.Options):
        intensity_noise: float = Field(
            1.0, ge=0, description="Added with the jitter; the released value erases intensity"
        )
        drop_probability: float = Field(
            0.05, ge=0, le=1, description="Fraction of copies that lose half of their points"
        )

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        if rng.random() < 0.5:
            scan = apply_selective_jitter(scan, options.intensity_noise, rng, draw)
        scan = weak_view(scan, rng)
        if rng.random() < options.drop_probability:
            return [scan, scan.take(rng.permutation(len(scan))[: (len(scan) + 1) // 2])]
        return [scan, scan]

    def loss(self, net: Backbone, views: list[Batch]) -> dict[str, Tensor]:
        full_loss, thinned_loss = (segmentation_loss(net(view), view) for view in views)
        return {"segmentation": full_loss, "thinned": thinned_loss}


def apply_selective_jitter(scan: Scan, intensity_noise: float, rng: Generator, draw: Draw) -> Scan:
    """Return the scan with noise in position and intensity on random regions."""

    def add_intensity_noise(scan: Scan) -> Scan:
        noise = rng.standard_normal(len(scan), np.float32) * np.float32(intensity_noise)
        return replace(scan, intensity=(scan.intensity + noise).clip(0, 1))

    if rng.random() < 0.5:  # "range jitter", which moves a point equally along all three axes
        shift = rng.standard_normal((len(scan), 1), np.float32).clip(-5, 5) * np.float32(0.01)
        scan = add_intensity_noise(replace(scan, xyz=scan.xyz + shift))
    if rng.random() < 0.5:  # "depth-selective", which mixes in another scan
        return mix_bands(scan, add_intensity_noise(jitter(draw(), rng)), int(rng.integers(5, 9)))
    return swap_half(scan, add_intensity_noise(jitter(scan, rng)), rng) if rng.random() < 0.5 else scan
