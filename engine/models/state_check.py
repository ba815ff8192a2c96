"""Detecting a model whose labels depend on the scans that it was given before."""

from collections.abc import Callable
from itertools import combinations, pairwise
from statistics import median

import numpy as np

from engine.common.errors import ModelError

ROUNDING_POINT_COUNT = 10  # labels that may differ between two calls through floating-point rounding
MAX_DRIFT_TO_NOISE_RATIO = 3
_REPEAT_COUNT = 6


class StateCheck:
    """Compares a scan's first labels with those that the model gives it later. Use one for each loaded model.

    A model that samples at random passes, since all its predictions are about equally far apart. State shows as
    drift away from the first prediction, or as predictions that differ although some of them repeat exactly.
    """

    def __init__(self) -> None:
        self._noise_fraction = 0.0  # of labels that differ between consecutive calls

    def validate_repeatable(self, predict_labels: Callable[[], np.ndarray], first_labels: np.ndarray) -> None:
        """Raise ModelError if `predict_labels` differs from `first_labels` by more than rounding and sampling do."""
        predictions = [first_labels, predict_labels()]
        if self._is_within_noise(predictions):
            return
        predictions += [predict_labels() for _ in range(_REPEAT_COUNT - 1)]
        has_exact_repeat = any(np.array_equal(*pair) for pair in combinations(predictions, 2))
        step_fractions = [float(np.mean(before != after)) for before, after in pairwise(predictions)]
        self._noise_fraction = 0.0 if has_exact_repeat else median(step_fractions)
        if not self._is_within_noise(predictions):
            raise ModelError(
                f"the model is stateful: given this scan again, it changed {_count_drift(predictions):,} of "
                f"{len(first_labels):,} labels, so its score would depend on the order of the scans. Call eval() on "
                "its network, or reset what it adapts (batch statistics, weights, optimiser, random seed) in each call."
            )

    def _is_within_noise(self, predictions: list[np.ndarray]) -> bool:
        noise_count = self._noise_fraction * len(predictions[0])
        return _count_drift(predictions) <= ROUNDING_POINT_COUNT + MAX_DRIFT_TO_NOISE_RATIO * noise_count


def _count_drift(predictions: list[np.ndarray]) -> int:
    return max(int(np.count_nonzero(labels != predictions[0])) for labels in predictions)
