"""The input of a user's `segment(points)`, and the validation of its output."""

import math

import numpy as np

from engine.classes import ClassSet
from engine.common.errors import ModelError
from engine.common.text import format_truncated_list
from engine.models.segmenter import Prediction
from engine.scans.scan import Scan

_CLASSES_HINT = "If it has other classes, give them as a classes file (docs/outside-models.md)."
_SAMPLE_ROW_COUNT = 64  # rows that are examined to tell probabilities from logits


def build_model_input(scan: Scan) -> np.ndarray:
    """Return x, y, z and intensity as float32 (points, 4)."""
    return np.column_stack([scan.xyz, scan.intensity]).astype(np.float32, copy=False)


def parse_model_output(
    output: np.ndarray, point_count: int, classes: ClassSet, with_entropy: bool = False
) -> Prediction:
    """Return the prediction in `output`, which has a class number or a row of class scores for each point.

    Raises ModelError for any other shape, an unknown class number, or scores that are not finite.
    """
    if output.shape == (point_count, len(classes)):
        return _parse_scores(output.astype(np.float32, copy=False), with_entropy)
    if output.shape not in ((point_count,), (point_count, 1)):
        hint = f" {_CLASSES_HINT}" if output.ndim == 2 and len(output) == point_count else ""
        raise ModelError(
            f"the model returned an array of shape {output.shape} for {point_count:,} points. It must return "
            f"({point_count},) class numbers or ({point_count}, {len(classes)}) scores.{hint}"
        )
    values = output.ravel()
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.uint8)
    is_unknown = (labels != values) | (labels >= len(classes))
    if is_unknown.any():
        unknown_values = format_truncated_list([f"{value:g}" for value in np.unique(values[is_unknown])])
        raise ModelError(
            f"the model returned the unknown class {unknown_values}. Class numbers run from 0 ({classes.names[0]}) to "
            f"{len(classes) - 1} ({classes.names[-1]}). {_CLASSES_HINT}"
        )
    return Prediction(labels)


def _parse_scores(scores: np.ndarray, with_entropy: bool) -> Prediction:
    """Return the prediction for per-class `scores`. Raises ModelError if a row's maximum is not finite.

    Non-negative rows that sum to 1 are read as probabilities, and any others as logits.
    """
    labels = scores.argmax(1)
    max_scores = np.take_along_axis(scores, labels[:, None], 1)
    if not np.isfinite(max_scores).all():
        non_finite_count = (~np.isfinite(max_scores)).sum()
        raise ModelError(f"the model returned scores that are not numbers for {non_finite_count:,} points.")
    sample = scores[:: len(scores) // _SAMPLE_ROW_COUNT + 1]
    if (sample >= 0).all() and np.allclose(sample[sample.any(1)].sum(1), 1, atol=0.02):
        weights = scores
        confidence = max_scores[:, 0].clip(0, 1)
    else:
        weights = scores - max_scores
        confidence = 1 / np.einsum("nc->n", np.exp(weights, out=weights))
    if not with_entropy:
        return Prediction(labels.astype(np.uint8), confidence)
    probabilities = np.maximum(weights / np.maximum(weights.sum(1, keepdims=True), 1e-12), 1e-12)
    entropy = -(probabilities * np.log(probabilities)).sum(1) / math.log(max(scores.shape[1], 2))
    return Prediction(labels.astype(np.uint8), confidence, entropy)
