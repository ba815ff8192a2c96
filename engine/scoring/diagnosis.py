"""Diagnostics beyond IoU: a group's recall by range, confidence calibration, and the scans with the most errors."""

from typing import NamedTuple

import numpy as np

from engine.scoring.confusion import CONFIDENCE_BINS, ConfusionAccumulator
from engine.scoring.scores import compute_class_ious, count_ground_truth

HIGH_CONFIDENCE = 0.9


class Calibration(NamedTuple):
    """A reliability diagram in percent. The arrays have one value for each confidence bin that holds points."""

    error: float  # ECE: the absolute difference between confidence and accuracy, averaged over points
    confident_error_percent: float  # of the misclassified points, those with at least HIGH_CONFIDENCE
    confidence: np.ndarray
    accuracy: np.ndarray
    point_percent: np.ndarray  # of all points, those in the bin


class ScanErrors(NamedTuple):
    """The point errors of one scan, for one class or for all classes."""

    name: str
    score: float | None  # the class's IoU or the scan's mIoU; None without ground truth
    false_negatives: int
    false_positives: int


def count_group_by_band(accumulator: ConfusionAccumulator, group: str = "people") -> tuple[np.ndarray, np.ndarray]:
    """Return the numerator and the denominator of the recall of `group`, by range band.

    They count the group's points that were predicted as any of its classes, and all its points in the clear scans.
    """
    class_indices = accumulator.classes.get_group_indices(group)
    true_positives = accumulator.confusion[:, class_indices][:, :, class_indices].sum((1, 2))
    return true_positives, count_ground_truth(accumulator.compute_band_counts()[:, class_indices]).sum(1)


def build_confusion_with_removed(accumulator: ConfusionAccumulator) -> np.ndarray:
    """Return (true class, predicted class), with two more columns: "ignore", and removed by the weather."""
    confusion = accumulator.confusion.sum(0)
    if accumulator.removed_confusion is None:
        removed_counts = np.zeros(len(confusion), np.int64)
    else:
        removed_counts = accumulator.removed_confusion.sum((0, 2))
    return np.column_stack([confusion, removed_counts])


def compute_calibration(accumulators: list[ConfusionAccumulator]) -> Calibration | None:
    """Return the calibration over the points of all `accumulators`, or None if the model gave no confidences."""
    incorrect, correct = np.sum([accumulator.calibration for accumulator in accumulators], 0).T
    confidence_sums = np.sum([accumulator.confidence_sums for accumulator in accumulators], 0)
    point_counts = incorrect + correct
    has_points = point_counts > 0
    if not has_points.any():
        return None
    confident_error_count = incorrect[round(HIGH_CONFIDENCE * CONFIDENCE_BINS) :].sum()
    return Calibration(
        error=float(100 * np.abs(confidence_sums - correct).sum() / point_counts.sum()),
        confident_error_percent=float(100 * confident_error_count / max(incorrect.sum(), 1)),
        confidence=100 * confidence_sums[has_points] / point_counts[has_points],
        accuracy=100 * correct[has_points] / point_counts[has_points],
        point_percent=100 * point_counts[has_points] / point_counts.sum(),
    )


def find_worst_scans(accumulator: ConfusionAccumulator, class_id: int | None, max_count: int) -> list[ScanErrors]:
    """Return up to `max_count` scans with errors in class `class_id`, or in any class if it is None.

    They are sorted by FP + FN, not by IoU, since that is each scan's contribution to the overall score.
    """
    counts = np.array(accumulator.scan_counts)[:, slice(None) if class_id is None else [class_id]]
    _, false_positives, false_negatives = counts.sum(1).T
    error_counts = false_positives + false_negatives
    worst_scans = []
    for index in np.argsort(-error_counts, kind="stable")[:max_count]:
        if not error_counts[index]:
            break
        ious = compute_class_ious(counts[index])
        score = None if np.isnan(ious).all() else float(np.nanmean(ious))
        name = accumulator.scan_names[index]
        worst_scans.append(ScanErrors(name, score, int(false_negatives[index]), int(false_positives[index])))
    return worst_scans
