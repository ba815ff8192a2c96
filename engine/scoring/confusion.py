"""Confusion matrices and other point counts. They are what is stored, and every score is derived from them."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.npz import decode_npz, encode_npz
from engine.scoring.scores import Scores, compute_scores

BAND_STARTS = (0, 10, 20, 30, 50)  # metres
BAND_NAMES = ("0-10 m", "10-20 m", "20-30 m", "30-50 m", "over 50 m")
CONFIDENCE_BINS = 20
_create_zero_scalar = partial(np.zeros, (), np.int64)  # broadcasts to an array of any shape


def compute_class_counts(confusion: np.ndarray) -> np.ndarray:
    """Return (..., class, [TP, FP, FN]) from (..., true class, predicted class or "ignore")."""
    true_positives = np.diagonal(confusion, axis1=-2, axis2=-1)
    false_positives = confusion.sum(-2)[..., :-1] - true_positives
    false_negatives = confusion.sum(-1) - true_positives
    return np.stack([true_positives, false_positives, false_negatives], -1)


def convert_to_false_negatives(counts: np.ndarray) -> np.ndarray:
    """Return (..., [TP, FP, FN]) `counts` with every true positive turned into a false negative.

    False positives are unchanged, or else removing points would erase them and raise the score.
    """
    true_positives, false_positives, false_negatives = np.moveaxis(counts, -1, 0)
    return np.stack([np.zeros_like(true_positives), false_positives, false_negatives + true_positives], -1)


@dataclass
class PointCounts:
    """The point counts of one scan or of several. Every array is additive over scans."""

    classes: ClassSet
    confusion: np.ndarray  # (band, true class, predicted class or "ignore"), of the points that reached the model
    calibration: np.ndarray  # (confidence bin, [incorrect, correct])
    confidence_sums: np.ndarray  # (confidence bin,)
    false_labels: np.ndarray | None = None  # (predicted class or "ignore",) of false returns, if those are known
    # The next three exist only in simulated weather.
    # Like `confusion`, of the points that the weather removed, with their predictions in the clear scan.
    removed_confusion: np.ndarray | None = None
    clear_class_counts: np.ndarray | None = None  # (class, [TP, FP, FN]) of the clear scans
    weather_totals: np.ndarray | None = None  # [points in the clear scans, lost points, scans that the effect skipped]
    # `false_labels` by the range band of each false return. Results stored before it was added lack it.
    false_labels_by_band: np.ndarray | None = None

    def compute_band_counts(self) -> np.ndarray:
        """Return (band, class, [TP, FP, FN]). A point that the weather removed is a false negative."""
        counts = compute_class_counts(self.confusion)
        if self.removed_confusion is None:
            return counts
        return counts + convert_to_false_negatives(compute_class_counts(self.removed_confusion))

    def compute_totals(self) -> np.ndarray:
        """Return (class, [TP, FP, FN]), summed over the range bands."""
        return self.compute_band_counts().sum(0)

    def compute_scores(self) -> Scores:
        """Return the IoUs and the accuracy over all range bands."""
        return compute_scores(self.compute_totals(), self.classes)


@dataclass
class ConfusionAccumulator(PointCounts):
    """The summed counts of several scans, and each scan's name and (class, [TP, FP, FN])."""

    classes: ClassSet = SEMANTIC_KITTI  # a placeholder until the first scan is added
    confusion: np.ndarray = field(default_factory=_create_zero_scalar)
    calibration: np.ndarray = field(default_factory=_create_zero_scalar)
    confidence_sums: np.ndarray = field(default_factory=_create_zero_scalar)
    scan_names: list[str] = field(default_factory=list)
    scan_counts: list[np.ndarray] = field(default_factory=list)

    def add(self, name: str, counts: PointCounts) -> None:
        """Add the `counts` of the scan `name`."""
        self._add_arrays(counts)
        self.scan_names.append(name)
        self.scan_counts.append(counts.compute_totals())

    def __iadd__(self, other: "ConfusionAccumulator") -> "ConfusionAccumulator":
        self._add_arrays(other)
        self.scan_names += other.scan_names
        self.scan_counts += other.scan_counts
        return self

    def __add__(self, other: "ConfusionAccumulator") -> "ConfusionAccumulator":
        return ConfusionAccumulator().__iadd__(self).__iadd__(other)

    def _add_arrays(self, counts: PointCounts) -> None:
        for field_name, increment in vars(counts).items():
            if isinstance(increment, np.ndarray):
                total = getattr(self, field_name)
                setattr(self, field_name, increment if total is None else total + increment)
        self.classes = counts.classes

    def to_bytes(self) -> bytes:
        """Return the arrays as .npz, without the classes, which the board stores. The keys are a stored format."""
        arrays = {
            "confusion": self.confusion,
            "calibration": self.calibration,
            "confidence_sums": self.confidence_sums,
            "false_labels": self.false_labels,
            "false_labels_by_band": self.false_labels_by_band,
            "taken": self.removed_confusion,
            "clear": self.clear_class_counts,
            "fates": self.weather_totals,
            "scan_names": self.scan_names,
            "scan_counts": self.scan_counts,
        }
        return encode_npz({key: array for key, array in arrays.items() if array is not None}, compressed=True)

    @classmethod
    def from_bytes(cls, data: bytes, classes: ClassSet, include_scan_counts: bool = True) -> "ConfusionAccumulator":
        """Return the inverse of `to_bytes`. The counts by scan are most of the data, so they can be skipped."""
        arrays = decode_npz(data)
        accumulator = cls(
            classes,
            confusion=arrays["confusion"],
            calibration=arrays["calibration"],
            confidence_sums=arrays["confidence_sums"],
            false_labels=arrays.get("false_labels"),
            false_labels_by_band=arrays.get("false_labels_by_band"),
            removed_confusion=arrays.get("taken"),
            clear_class_counts=arrays.get("clear"),
            weather_totals=arrays.get("fates"),
        )
        if include_scan_counts:
            accumulator.scan_names = arrays["scan_names"].tolist()
            accumulator.scan_counts = list(arrays["scan_counts"])
        return accumulator
