"""Noise points as the only augmentation against weather."""

from numpy.random import Generator
from pydantic import Field

from engine.augment import add_noise_points, weak_view
from engine.methods.base import Draw, Method
from engine.scans.scan import Scan


class NoiseAug(Method):
    """Source-only, with unlabelled noise points scattered through some scans."""

    class Options(Method.Options):
        probability: float = Field(0.5, ge=0, le=1, description="Fraction of scans that get noise points")
        noise_points: int = Field(2000, ge=1, le=100_000, description="A scan gets a random number below this")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        if rng.random() < options.probability:
            scan = add_noise_points(scan, rng, options.noise_points)
        return [weak_view(scan, rng)]
