"""Cross-entropy on the strong view."""

from numpy.random import Generator

from engine.augment import strong_view
from engine.methods.base import Draw, Method
from engine.scans.scan import Scan


class StrongAug(Method):
    """DGUIL's augmentation without its two modules: the baseline of the paper's Table 4."""

    @staticmethod
    def views(scan: Scan, options: Method.Options, rng: Generator, draw: Draw) -> list[Scan]:
        return [strong_view(scan, rng)]
