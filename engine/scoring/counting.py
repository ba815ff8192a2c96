"""Computing the confusion matrix and the other point counts of one scan."""

import numpy as np

from engine.classes import ClassSet
from engine.scans.scan import Scan
from engine.scoring.confusion import BAND_STARTS, CONFIDENCE_BINS, PointCounts, compute_class_counts
from engine.sparse.cpu.machine import compile_serial_kernel
from engine.weather.base import Weathered

_SQUARED_BAND_EDGES = tuple(np.float32(start * start) for start in BAND_STARTS[1:])
_BAND_COUNT = len(BAND_STARTS)
# Consecutive points mostly increment the same cell. Separate histograms keep each from waiting for the last store.
_HISTOGRAM_COUNT = 4


def count_scan(
    rows: np.ndarray,
    truth: np.ndarray,
    predicted: np.ndarray,
    classes: ClassSet,
    confidence: np.ndarray | None = None,
    false_return_mask: np.ndarray | None = None,
) -> PointCounts:
    """Return the counts of a scan whose `rows` start with x, y, z. `truth` and `predicted` are class indices.

    Points whose truth is IGNORE are excluded, and predicting IGNORE is a false negative.
    """
    class_count = len(classes)
    if confidence is None:
        confidence = np.zeros(0, "f4")
    calibration, confidence_sums = _count_calibration(truth, predicted, confidence, class_count)
    counts = PointCounts(classes, _compute_confusion(rows, truth, predicted, class_count), calibration, confidence_sums)
    if false_return_mask is not None:
        _count_false_returns(counts, rows[false_return_mask], predicted[false_return_mask])
    return counts


def count_weathered(
    scan: Scan,
    clear_labels: np.ndarray,
    weathered: Weathered,
    labels: np.ndarray,
    confidence: np.ndarray | None = None,
    recorded_false_mask: np.ndarray | None = None,
) -> PointCounts:
    """Return the counts in simulated weather, over all points of the clear `scan` and in their clear range bands.

    `clear_labels` are the predictions for `scan`, and `labels` those for `weathered.scan`. The false returns that
    `scan` already had, `recorded_false_mask`, are counted with the simulated ones unless they were lost.
    """
    class_count = len(scan.classes)
    remaining = np.flatnonzero(~weathered.lost)
    removed = np.flatnonzero(weathered.removed_mask)
    false_return_mask = weathered.false if recorded_false_mask is None else weathered.false | recorded_false_mask
    is_false_return = false_return_mask[remaining]
    counts = count_scan(scan.xyz.take(remaining, 0), weathered.scan.labels, labels, scan.classes, confidence)
    _count_false_returns(counts, weathered.scan.xyz[is_false_return], labels[is_false_return])
    counts.removed_confusion = _compute_confusion(
        scan.xyz.take(removed, 0), scan.labels[removed], clear_labels[removed], class_count
    )
    clear_confusion = _compute_confusion(scan.xyz, scan.labels, clear_labels, class_count)
    counts.clear_class_counts = compute_class_counts(clear_confusion.sum(0))
    counts.weather_totals = np.array([len(scan), len(scan) - len(remaining), bool(weathered.skip_reason)])
    return counts


def _count_false_returns(counts: PointCounts, rows: np.ndarray, predicted: np.ndarray) -> None:
    """Set the counts of the labels that were predicted for the false returns at `rows`."""
    by_band = _compute_confusion(rows, np.zeros(len(rows), np.uint8), predicted, len(counts.classes))[:, 0]
    counts.false_labels_by_band = by_band
    counts.false_labels = by_band.sum(0)


def _compute_confusion(rows: np.ndarray, truth: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Return (band, true class, predicted class or "ignore")."""
    cell_counts = _count_cells(np.ascontiguousarray(rows), truth, predicted, class_count)
    return cell_counts.reshape(_BAND_COUNT, class_count + 1, -1)[:, :class_count]


@compile_serial_kernel
def _count_cells(rows: np.ndarray, truth: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Return the flattened histogram of (band, true class or "ignore", predicted class or "ignore").

    Only the second loop gains from SIMD. If the loops were fused, the compiler would load `rows` with slow gathers.
    """
    squared_ranges = np.empty(len(truth), np.float32)
    cells = np.empty(len(truth), np.uint32)
    label_count = class_count + 1  # with "ignore"
    for point in range(len(cells)):
        x, y, z = rows[point, 0], rows[point, 1], rows[point, 2]
        squared_ranges[point] = x * x + y * y + z * z
    for point in range(len(cells)):
        band = 0
        for edge in _SQUARED_BAND_EDGES:
            band += squared_ranges[point] >= edge
        matrix_row = band * label_count + min(truth[point], class_count)
        cells[point] = matrix_row * label_count + min(predicted[point], class_count)
    histograms = np.zeros((_HISTOGRAM_COUNT, _BAND_COUNT * label_count * label_count), np.int32)
    for point in range(len(cells)):
        histograms[point & (_HISTOGRAM_COUNT - 1), cells[point]] += 1
    return histograms.sum(0)


@compile_serial_kernel
def _count_calibration(
    truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `PointCounts.calibration` and `PointCounts.confidence_sums`, which are zero if `confidence` is empty."""
    counts = np.zeros((CONFIDENCE_BINS, 2), np.int64)
    confidence_sums = np.zeros(CONFIDENCE_BINS)
    for point in range(len(confidence)):
        if truth[point] < class_count:
            bin_index = min(int(confidence[point] * CONFIDENCE_BINS), CONFIDENCE_BINS - 1)
            counts[bin_index, int(truth[point] == predicted[point])] += 1
            confidence_sums[bin_index] += confidence[point]
    return counts, confidence_sums
