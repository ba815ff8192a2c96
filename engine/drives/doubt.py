"""The doubt score, which ranks the sweeps of a drive by how likely a model is to be wrong on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.drives.sweep_indicators import ROTATION_DEGREES, SweepIndicators

# The approximate fraction of wrong labels for each unit of an indicator, in the order of SweepIndicators' fields.
# `python -m benchmarks.triage` validates them.
WEIGHTS = {"lost_returns": 1.0, "lost_range": 0.2, "clutter": 2.0, "uncertainty": 0.8, "unstable": 2.0, "disputed": 0.3}
CLEAR_CLUTTER_FRACTION = 0.008  # leaves and edges give isolated points in clear weather too
MIN_REASON_EXCESS = 0.02  # an indicator is a reason once its weighted value exceeds its baseline by this much


class DoubtScore(NamedTuple):
    """One sweep's score. The field names are JSON keys of `squall triage`."""

    doubt: float  # from 0 to 100. It orders the sweeps of one drive, and is not an error rate
    reasons: list[str]  # the largest excess first


def compute_doubt_scores(sweeps: Sequence[SweepIndicators | str]) -> list[DoubtScore]:
    """Return each sweep's score: doubt = 100 * (1 - exp(-sum(weight * indicator))).

    A sweep that could not be labelled is passed as its error message, and scores 100.
    """
    labelled_sweeps = [sweep for sweep in sweeps if isinstance(sweep, SweepIndicators)]
    point_counts, ranges, *fractions = np.array(labelled_sweeps, float).reshape(-1, len(SweepIndicators._fields)).T
    # Weather only removes returns, so the drive's better sweeps show what its sensor can see.
    reference_count = np.percentile(point_counts, 90) if labelled_sweeps else 1
    reference_range = np.percentile(ranges, 75) if labelled_sweeps else 1
    lost_returns = 1 - point_counts / reference_count
    lost_range = 1 - ranges / reference_range
    values = np.nan_to_num(np.column_stack([lost_returns, lost_range, *fractions])).clip(0)  # (sweep, indicator)
    terms = values * list(WEIGHTS.values())
    baselines = np.median(terms, 0) if labelled_sweeps else np.zeros(len(WEIGHTS))
    # The weather indicators have fixed baselines, or weather that lasts the whole drive would never be a reason.
    baselines[:3] = 0, 0, WEIGHTS["clutter"] * CLEAR_CLUTTER_FRACTION

    def score_sweep(indicators: SweepIndicators, sweep_values: np.ndarray, sweep_terms: np.ndarray) -> DoubtScore:
        descriptions = _describe_indicators(indicators, dict(zip(WEIGHTS, sweep_values, strict=True)), reference_range)
        excess = sweep_terms - baselines
        notable_indexes = [index for index in np.argsort(-excess) if excess[index] > MIN_REASON_EXCESS]
        reason_indexes = notable_indexes or [sweep_terms.argmax()]
        return DoubtScore(
            round(100 * (1 - np.exp(-sweep_terms.sum()).item()), 2),
            [descriptions[index] for index in reason_indexes if sweep_terms[index] > MIN_REASON_EXCESS],
        )

    scores = map(score_sweep, labelled_sweeps, values, terms)
    return [DoubtScore(100, [sweep]) if isinstance(sweep, str) else next(scores) for sweep in sweeps]


def _describe_indicators(indicators: SweepIndicators, values: dict[str, float], reference_range: float) -> list[str]:
    """Return a reason for each indicator, in the order of WEIGHTS."""
    return [
        f"lost returns: {values['lost_returns']:.0%} fewer than the drive's fuller sweeps",
        f"lost range: it sees to {indicators.range_p98:.0f} m, against {reference_range:.0f} m",
        f"clutter: {values['clutter']:.1%} of the points float alone near the sensor",
        f"low confidence: {1 - values['uncertainty']:.0%} on average",
        f"unstable: {values['unstable']:.0%} of the labels change with a turn of {ROTATION_DEGREES:g} degrees",
        f"disputed: the second model disagrees on {values['disputed']:.0%} of the points",
    ]
