"""A stored evaluation result, and the interface through which rankings load results."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Protocol

import numpy as np

from engine.classes import ClassSet
from engine.scoring.bootstrap import Resampled
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.damage import Damage
from engine.scoring.scores import ClassIous, Scores, compute_class_ious, compute_scores
from engine.weather.condition import Condition


@dataclass(frozen=True)
class Result:
    """One model's class counts on one board in one condition."""

    id: int
    model_id: int
    board_id: int
    scan_count: int
    artifact_key: str  # the artifact key of its ConfusionAccumulator
    runtime: str
    scans_per_second: float | None
    condition: Condition
    damage: Damage | None
    classes: ClassSet
    counts: np.ndarray  # (class, [TP, FP, FN])

    @cached_property
    def scores(self) -> Scores:
        return compute_scores(self.counts, self.classes)


def average_class_ious(results: list[Result]) -> ClassIous:
    """Return each class's mean IoU over `results`, or None for a class that has no ground truth in one of them."""
    ious = compute_class_ious(np.stack([result.counts for result in results])).mean(0).tolist()
    return {name: None if np.isnan(iou) else iou for name, iou in zip(results[0].classes.names, ious, strict=True)}


def average_miou_supported(results: list[Result]) -> float | None:
    """Return the mean `miou_supported` of `results`, or None if the list is empty or one of them has none."""
    values = [value for result in results if (value := result.scores.miou_supported) is not None]
    return fmean(values) if values and len(values) == len(results) else None


class ResultReader(Protocol):
    """Loads results on demand. A board can have 100,000, so only those of displayed rows are read.

    A result may have been deleted since its id was read.
    """

    def get_results(self, ids: Iterable[int]) -> list[Result]:
        """Return the results that still exist, in the order of `ids`."""

    def get_damage(self, ids: list[int]) -> dict[int, Damage]:
        """Return the weather damage by result id, for the results that have it."""

    def get_bootstrap_samples(self, ids: list[int]) -> list[Resampled]:
        """Return the results' bootstrap resamples over scans."""

    def load_accumulators(self, results: list[Result], by_scan: bool = False) -> list[ConfusionAccumulator]:
        """Return each result's full counts, with those of each scan if `by_scan`."""
