"""A model's labels on a fixed scan. They identify a model whose code and weights Squall does not store."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.classes import ClassSet
from engine.common.errors import SquallError, add_error_context
from engine.common.npz import decode_npz, encode_npz
from engine.datasets import open_dataset
from engine.models.model import Model
from engine.models.segmenter import Segmenter, strip_labels
from engine.scans.scan import Scan

REFERENCE_SCAN_NAME = "Squall's test scan (streets 000001)"
# Tolerances for another machine's rounding. Each class is checked too, since all people are under 1% of a scan.
MAX_CHANGED_FRACTION = 0.001
MAX_CHANGED_CLASS_FRACTION = 0.05
CHANGED_CLASS_POINT_MARGIN = 10
# A stochastic model may differ by its own noise fraction, plus a margin of twice that, up to MAX_NOISE_MARGIN.
MAX_NOISE_MARGIN = 0.05
MAX_NOISE_FRACTION = 0.5  # a noisier model is rejected


class ReferenceOutput(NamedTuple):
    """The reference scan, and the labels from two calls of a model on it."""

    xyz: np.ndarray  # stored with the labels, so that changes to the simulator do not invalidate them
    intensity: np.ndarray
    labels: np.ndarray
    repeat_labels: np.ndarray

    @property
    def scan(self) -> Scan:
        return strip_labels(Scan(self.xyz, self.intensity, self.labels))

    @property
    def noise_fraction(self) -> float:
        """The fraction of labels that differ between the two calls."""
        return float(np.mean(self.labels != self.repeat_labels))

    def to_bytes(self) -> bytes:
        """Return the arrays as .npz. The keys are a stored format."""
        arrays = {"xyz": self.xyz, "intensity": self.intensity, "labels": self.labels, "again": self.repeat_labels}
        return encode_npz(arrays, compressed=True)

    @classmethod
    def from_bytes(cls, data: bytes) -> "ReferenceOutput":
        """Parse the result of `to_bytes`."""
        arrays = decode_npz(data)
        return cls(arrays["xyz"], arrays["intensity"], arrays["labels"], arrays["again"])


def record_reference_output(segmenter: Segmenter) -> ReferenceOutput:
    """Run the model twice on the reference scan. Raises SquallError if its noise exceeds MAX_NOISE_FRACTION."""
    scan = strip_labels(open_dataset("streets", "")["val"][1].read())
    labels = _predict_labels(segmenter, scan)
    repeat_labels = _predict_labels(segmenter, scan)
    reference = ReferenceOutput(scan.xyz, scan.intensity, labels, repeat_labels)
    if reference.noise_fraction > MAX_NOISE_FRACTION:
        raise SquallError(
            f"{format_noise_warning(reference)} Above {MAX_NOISE_FRACTION:.0%}, it cannot be told from any other model."
        )
    return reference


def format_noise_warning(reference: ReferenceOutput) -> str | None:
    """Return a warning if the model's two calls differed by more than rounding, or else None."""
    if reference.noise_fraction <= MAX_CHANGED_FRACTION:
        return None
    return (
        f"The model changed {reference.noise_fraction:.1%} of its labels on the same scan. "
        "If that is not intended, call eval() on it, or seed its random numbers."
    )


def uses_intensity(segmenter: Segmenter, reference: ReferenceOutput) -> bool:
    """Return whether the model's labels change when the reference scan's intensities are set to zero."""
    labels = _predict_labels(segmenter, replace(reference.scan, intensity=0 * reference.intensity))
    return _exceeds_tolerance(reference, labels, reference.noise_fraction)


def describe_output_change(segmenter: Segmenter, reference: ReferenceOutput, classes: ClassSet) -> str | None:
    """Return how `segmenter` differs from the model with `classes` that produced `reference`, or else None."""
    if segmenter.classes.names != classes.names:
        return "it has other classes"
    labels = _predict_labels(segmenter, reference.scan)
    noise_fraction = reference.noise_fraction
    if noise_fraction:  # a deterministic model does not get the tolerance of a stochastic one that it replaced
        repeat_labels = _predict_labels(segmenter, reference.scan)
        noise_fraction = min(noise_fraction, float(np.mean(labels != repeat_labels)))
    if not _exceeds_tolerance(reference, labels, noise_fraction):
        return None
    changed_count = np.count_nonzero(labels != reference.labels)
    return f"{changed_count:,} of its {len(reference.labels):,} labels on a fixed scan differ"


def validate_unchanged(segmenter: Segmenter, reference: ReferenceOutput, model: Model) -> None:
    """Raise SquallError unless `segmenter` reproduces the `reference` that was recorded when `model` was added."""
    if change := describe_output_change(segmenter, reference, model.classes):
        raise SquallError(
            f"This is not the model that was added as '{model.name}': {change}. Two models never share a name, so "
            f"give this one a new name, undo the change, or delete the old one's runs with `squall runs delete`."
        )


def _predict_labels(segmenter: Segmenter, scan: Scan) -> np.ndarray:
    with add_error_context(REFERENCE_SCAN_NAME):
        return segmenter(scan).labels


def _exceeds_tolerance(reference: ReferenceOutput, labels: np.ndarray, noise_fraction: float) -> bool:
    """Return whether `labels` differ from the reference by more than rounding and `noise_fraction` explain."""
    is_changed = reference.labels != labels
    if np.mean(is_changed) > MAX_CHANGED_FRACTION + noise_fraction + min(2 * noise_fraction, MAX_NOISE_MARGIN):
        return True
    if reference.noise_fraction:  # sampling can relabel a whole object, so a stochastic model has no check by class
        return False
    lost_counts = np.bincount(reference.labels[is_changed], minlength=256)
    gained_counts = np.bincount(labels[is_changed], minlength=256)
    class_sizes = np.bincount(reference.labels, minlength=256)
    max_changed_counts = MAX_CHANGED_CLASS_FRACTION * class_sizes + CHANGED_CLASS_POINT_MARGIN
    return bool((lost_counts + gained_counts > max_changed_counts).any())
