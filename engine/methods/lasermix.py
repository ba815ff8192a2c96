"""LaserMix's augmentation, applied to labelled scans."""

from numpy.random import Generator
from pydantic import Field

from engine.augment import mix_bands, weak_view
from engine.methods.base import Draw, Method
from engine.scans.scan import Scan


class LaserMix(Method):
    """Takes three to six bands of elevation from two scans in turn (Kong et al., 2023)."""

    class Options(Method.Options):
        probability: float = Field(1.0, ge=0, le=1, description="Fraction of scans that are mixed")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        if rng.random() < options.probability:
            scan = mix_bands(scan, draw(), int(rng.integers(3, 7)))
        return [weak_view(scan, rng)]
