"""PolarMix: scene-level swapping and instance-level rotate-paste."""

import numpy as np
from numpy.random import Generator
from pydantic import Field

from engine.augment import rotate_and_scale, swap_half, weak_view
from engine.classes import THING_GROUPS
from engine.methods.base import Draw, Method
from engine.scans.scan import Scan


class PolarMix(Method):
    """Swaps half of a scan with another's, and pastes in the other's vehicles and people (Xiao et al., 2022)."""

    class Options(Method.Options):
        swap_probability: float = Field(0.5, ge=0, le=1, description="Fraction of scans that have a half swapped")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:
        partner = draw()
        if rng.random() < options.swap_probability:
            scan = swap_half(scan, partner, rng)
        thing_indices = partner.classes.get_group_indices(*THING_GROUPS)
        objects = partner.take(np.isin(partner.labels, thing_indices, kind="table"))
        angles = (rng.random(2) + np.arange(2)) * 2 * np.pi / 3
        rotated_copies = [rotate_and_scale(objects, angle) for angle in angles]
        return [weak_view(scan.join(objects, *rotated_copies), rng)]
