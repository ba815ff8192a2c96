"""The result of applying a weather effect or sensor fault to a scan."""

from dataclasses import dataclass, replace

import numpy as np

from engine.classes import IGNORE
from engine.scans.scan import Scan


class EffectNotApplicableError(Exception):
    """The scan does not meet the effect's requirement."""


@dataclass(frozen=True)
class Weathered:
    """A scan after weather or a fault. The masks have one element per point of the original scan."""

    scan: Scan  # the points that were not lost, in their original order
    lost: np.ndarray  # mask: the point is not in `scan`
    moved: np.ndarray  # mask: the point is displaced from its surface
    false: np.ndarray  # mask: the point is a false return, so it is moved and no longer an echo of its surface
    skip_reason: str | None = None  # why the effect could not apply, in which case the scan is unchanged

    @property
    def removed_mask(self) -> np.ndarray:
        """The original points whose surface the sensor no longer reports: lost points and false returns."""
        return self.lost | self.false


def build_weathered(
    scan: Scan,
    lost_mask: np.ndarray | None = None,
    false_return_mask: np.ndarray | None = None,
    moved_mask: np.ndarray | None = None,
) -> Weathered:
    """Return an effect's result, with lost points removed and false returns labelled IGNORE.

    `scan` must still have a row for every original point. `moved_mask` defaults to `false_return_mask`.
    """
    empty_mask = np.zeros(len(scan), bool)
    if lost_mask is None:
        lost_mask = empty_mask
    if lost_mask.all():  # models cannot run on an empty scan, so the nearest point is retained
        lost_mask = np.arange(len(scan)) != scan.compute_ranges().argmin()
    if false_return_mask is None:
        false_return_mask = empty_mask
    else:
        scan = replace(scan, labels=np.where(false_return_mask, np.uint8(IGNORE), scan.labels))
    if moved_mask is None:
        moved_mask = false_return_mask
    return Weathered(scan.take(~lost_mask) if lost_mask.any() else scan, lost_mask, moved_mask, false_return_mask)
