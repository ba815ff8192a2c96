"""A model's limit: the weather strength at which it retains too few of the objects that it detects in clear air."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from engine.classes import THING_GROUPS
from engine.common.errors import SquallError, get_choice
from engine.scoring.bootstrap import MIN_BLOCKS, assign_blocks, compute_t_quantile
from engine.scoring.objects import ObjectCounts
from engine.scoring.ranges import DistanceRange

EFFECTS = ("fog", "rain", "snow")  # the effects that remove points from objects
DEFAULT_KEEP_FRACTION = 0.9
DEFAULT_SCAN_COUNT = 400
MIN_OBJECT_COUNT = 20
_NORMAL_QUANTILE = 1.96  # at 97.5%


@dataclass(frozen=True)
class LimitQuery:
    """The objects and the threshold that a limit is computed for. Raises SquallError if a field is invalid."""

    effect: str
    group: str = "people"
    distance_range: DistanceRange = DistanceRange()  # noqa: RUF009 (it is a tuple)
    keep_fraction: float = DEFAULT_KEEP_FRACTION

    def __post_init__(self) -> None:
        if self.effect not in EFFECTS:
            raise SquallError(
                f"The effect of a limit must be one of {', '.join(EFFECTS)}, with no strength, not '{self.effect}'."
            )
        get_choice("group", self.group, dict.fromkeys(THING_GROUPS))
        if not 0 < self.keep_fraction < 1:
            raise SquallError(f"--keep must be a fraction between 0 and 1, such as 0.9, not {self.keep_fraction:g}.")

    @property
    def min_object_count(self) -> int:
        """The number of distinct objects that is needed so that no single object decides the limit."""
        return max(MIN_OBJECT_COUNT, math.ceil(round(2 / (1 - self.keep_fraction), 6)))


class CrossingOutcome(StrEnum):
    """Whether a retention curve crosses `keep_fraction`. The values appear in JSON output."""

    FOUND = "found"
    ALREADY_BELOW = "already_below"  # at the weakest strength that was evaluated
    NEVER_BELOW = "never_below"  # up to the strongest
    TOO_FEW = "too_few_objects"


class Crossing(NamedTuple):
    """The strength at which a curve first drops below `keep_fraction`, which is None unless the outcome is FOUND."""

    outcome: CrossingOutcome
    strength: float | None = None


class RetentionCurve(NamedTuple):
    """For each strength, the fraction of the objects detected in clear air that is still detected."""

    retained_fraction: np.ndarray
    lower_bound: np.ndarray  # of its 95% interval
    upper_bound: np.ndarray
    limit: Crossing
    mildest_limit: Crossing  # of `lower_bound`: the mild end of the limit's interval
    severest_limit: Crossing  # of `upper_bound`


@dataclass(frozen=True)
class Limit:
    """The retention curves of a model and of the sensor, and the sample sizes behind them."""

    query: LimitQuery
    strengths: np.ndarray
    scan_count: int
    labelled_count: int  # objects of the group in the distance range, counted once for each scan that shows them
    detected_count: int  # those that the model detects in clear air
    distinct_count: int  # the detected ones, without repeats in neighbouring scans
    clustered_count: int  # the labelled ones that have no instance id
    block_count: int  # bootstrap blocks that hold a detected object
    model_curve: RetentionCurve
    sensor_curve: RetentionCurve  # of a perfect model, on the same objects

    @property
    def has_too_few_objects(self) -> bool:
        return self.model_curve.limit.outcome == CrossingOutcome.TOO_FEW


def find_limit(counts: ObjectCounts, query: LimitQuery) -> Limit:
    """Return the limit for the objects in `counts` that match `query` and that the model detects in clear air."""
    near, far = query.distance_range
    is_in_range = (near <= counts.distance) & (counts.distance < far)
    is_queried = (counts.group_index == THING_GROUPS.index(query.group)) & is_in_range
    is_selected = is_queried & counts.compute_detected_mask()[:, 0]
    scan_indices = counts.scan_index[is_selected]
    distinct_count = _count_distinct_objects(scan_indices, counts.block_keys)
    block_indices = assign_blocks(counts.block_keys.tolist())[scan_indices]

    def compute_curve(perfect: bool) -> RetentionCurve:
        """Return the model's retention curve, or with `perfect` that of a model that labels every point correctly."""
        is_detected = counts.compute_detected_mask(perfect)[is_selected, 1:]
        if len(is_detected):
            fraction = is_detected.mean(0)
            sample_size = _compute_effective_sample_size(is_detected, block_indices, distinct_count)
            lower_bound, upper_bound = _compute_wilson_interval(fraction, sample_size)
        else:
            fraction = lower_bound = upper_bound = np.full(len(counts.strengths), np.nan)
        if distinct_count < query.min_object_count:
            too_few = Crossing(CrossingOutcome.TOO_FEW)
            return RetentionCurve(fraction, lower_bound, upper_bound, too_few, too_few, too_few)
        # The interval is rounded outwards to evaluated strengths, since the fraction may drop anywhere between two.
        return RetentionCurve(
            fraction,
            lower_bound,
            upper_bound,
            limit=_find_crossing(counts.strengths, fraction, query.keep_fraction),
            mildest_limit=_find_crossing(counts.strengths, lower_bound, query.keep_fraction, weight=0),
            severest_limit=_find_crossing(counts.strengths, upper_bound, query.keep_fraction, weight=1),
        )

    return Limit(
        query=query,
        strengths=counts.strengths,
        scan_count=len(counts.block_keys),
        labelled_count=int(is_queried.sum()),
        detected_count=len(scan_indices),
        distinct_count=distinct_count,
        clustered_count=int(counts.is_clustered[is_queried].sum()),
        block_count=len(set(block_indices.tolist())),
        model_curve=compute_curve(perfect=False),
        sensor_curve=compute_curve(perfect=True),
    )


def _count_distinct_objects(scan_indices: np.ndarray, block_keys: np.ndarray) -> int:
    """Return the number of objects without repeats in neighbouring scans.

    Scans with the same block key show the same objects, so only the one with the most objects is counted.
    """
    key_indices = np.unique(block_keys, return_inverse=True)[1]
    max_count_by_key = np.zeros(len(block_keys), int)
    np.maximum.at(max_count_by_key, key_indices, np.bincount(scan_indices, minlength=len(block_keys)))
    return int(max_count_by_key.sum())


def _compute_effective_sample_size(
    is_detected: np.ndarray, block_indices: np.ndarray, distinct_count: int
) -> np.ndarray:
    """Return by strength the number of independent objects that would give the variance observed between blocks."""
    fraction = is_detected.mean(0)
    blocks = np.unique(block_indices)
    residuals = np.array([(is_detected[block_indices == block] - fraction).sum(0) for block in blocks])
    variance = (residuals**2).sum(0) / len(is_detected) ** 2 * len(blocks) / max(len(blocks) - 1, 1)
    variance *= (compute_t_quantile(max(len(blocks), MIN_BLOCKS) - 1) / _NORMAL_QUANTILE) ** 2
    sample_size = np.full(len(fraction), np.inf)
    np.divide(fraction * (1 - fraction), variance, out=sample_size, where=variance > 1e-12)
    return np.minimum(sample_size, distinct_count)


def _compute_wilson_interval(fraction: np.ndarray, sample_size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of the 95% Wilson interval of `fraction`.

    Unlike a bootstrap interval, it stays wide if every object of a small sample is retained.
    """
    shrinkage = _NORMAL_QUANTILE**2 / sample_size
    centre = fraction + shrinkage / 2
    half_width = np.sqrt(shrinkage * fraction * (1 - fraction) + shrinkage**2 / 4)
    lower_bound = (centre - half_width) / (1 + shrinkage)
    upper_bound = (centre + half_width) / (1 + shrinkage)
    return lower_bound.clip(0, fraction), upper_bound.clip(fraction, 1)


def _find_crossing(
    strengths: np.ndarray, fractions: np.ndarray, keep_fraction: float, weight: float | None = None
) -> Crossing:
    """Return where `fractions` first drops below `keep_fraction`, interpolated linearly in log strength.

    `weight` overrides the interpolation: 0 gives the strength before the crossing, and 1 the strength after it.
    """
    is_below = fractions < keep_fraction
    if not is_below.any():
        return Crossing(CrossingOutcome.NEVER_BELOW)
    if is_below[0]:
        return Crossing(CrossingOutcome.ALREADY_BELOW)
    index = int(is_below.argmax())
    if weight is None:
        weight = (fractions[index - 1] - keep_fraction) / (fractions[index - 1] - fractions[index])
    return Crossing(CrossingOutcome.FOUND, float(strengths[index - 1] ** (1 - weight) * strengths[index] ** weight))
