"""Point dropout as the only augmentation against weather."""

from numpy.random import Generator
from pydantic import Field

from engine.augment import drop_points, weak_view
from engine.methods.base import Draw, Method
from engine.scans.scan import Scan


class Dropout(Method):
    """Source-only, with points dropped at random from some scans."""

    class Options(Method.Options):
        probability: float = Field(0.5, ge=0, le=1, description="Fraction of scans that lose points")
        max_drop: float = Field(0.2, ge=0, le=1, description="A scan loses a random fraction below this")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        if rng.random() < options.probability:
            scan = drop_points(scan, rng, options.max_drop)
        return [weak_view(scan, rng)]
