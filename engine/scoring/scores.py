"""Scores, in percent, from each class's TP, FP and FN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from engine.classes import ClassSet

# A class with fewer ground-truth points than either limit has low support: a single object can dominate its IoU.
MIN_SUPPORT_POINTS = 1000
MIN_SUPPORT_FRACTION = 1e-4  # of all labelled points

ClassIous = dict[str, float | None]  # by class name; None for a class without ground truth


@dataclass(frozen=True)
class Scores:
    """Scores in percent. The field names are JSON keys."""

    iou: ClassIous
    classes: int  # the number of classes with ground truth
    miou: float | None  # the mean over those classes
    miou_supported: float | None  # the mean over the classes with at least MIN_SUPPORT_POINTS ground-truth points
    miou_official: float  # SemanticKITTI's rule: the mean over all classes, with 0 for those without ground truth
    accuracy: float | None


def compute_class_ious(counts: np.ndarray) -> np.ndarray:
    """Return (..., class) IoUs in percent from (..., class, [TP, FP, FN]). A class without ground truth gets NaN."""
    return 100 * counts[..., 0] / np.where(count_ground_truth(counts) > 0, counts.sum(-1), np.nan)


def count_ground_truth(counts: np.ndarray) -> np.ndarray:
    """Return the number of ground-truth points, TP + FN, from (..., [TP, FP, FN])."""
    return counts[..., 0] + counts[..., 2]


def compute_scores(counts: np.ndarray, classes: ClassSet) -> Scores:
    """Return the scores of (class, [TP, FP, FN]) `counts`."""
    ious = compute_class_ious(counts).tolist()
    true_positives, _, false_negatives = counts.sum(0).tolist()
    iou = {name: None if math.isnan(value) else value for name, value in zip(classes.names, ious, strict=True)}
    present = [value for value in iou.values() if value is not None]
    point_counts = count_ground_truth(counts).tolist()
    supported = [value for value, count in zip(ious, point_counts, strict=True) if count >= MIN_SUPPORT_POINTS]
    return Scores(
        iou=iou,
        classes=len(present),
        miou=fmean(present) if present else None,
        miou_supported=fmean(supported) if supported else None,
        miou_official=sum(present) / len(classes),
        accuracy=100 * true_positives / (true_positives + false_negatives) if present else None,
    )


class ScoreDrop(NamedTuple):
    """A clear and an adverse mIoU over the same classes."""

    clear: float
    adverse: float
    shared_class_count: int | None = None  # None if neither side had to leave out a class

    @property
    def value(self) -> float:
        return self.clear - self.adverse


def average_shared_classes(sides: Sequence[ClassIous]) -> tuple[list[float], int]:
    """Return each side's mean IoU over the classes that every side has ground truth for, and their number.

    The list is empty if there is no such class. All sides must be of one class set.
    """
    present = [{name: iou for name, iou in side.items() if iou is not None} for side in sides]
    shared = [name for name in present[0] if all(name in side for side in present)]
    return [fmean(side[name] for name in shared) for side in present if shared], len(shared)


def compute_drop(clear: ClassIous, adverse: ClassIous) -> ScoreDrop | None:
    """Return both mIoUs over the classes that both sides have ground truth for, or None if they share none."""
    mious, class_count = average_shared_classes([clear, adverse])
    if not mious:
        return None
    is_partial = any(sum(iou is not None for iou in side.values()) > class_count for side in (clear, adverse))
    return ScoreDrop(mious[0], mious[1], class_count if is_partial else None)


def find_low_support_classes(counts: np.ndarray, classes: ClassSet) -> dict[str, int]:
    """Return the number of ground-truth points of each class that is present but has low support."""
    point_counts = count_ground_truth(counts)
    min_count = max(MIN_SUPPORT_POINTS, MIN_SUPPORT_FRACTION * point_counts.sum())
    return {name: int(count) for name, count in zip(classes.names, point_counts, strict=True) if 0 < count < min_count}
