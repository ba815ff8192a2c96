"""The differences between a candidate's counts and a baseline's. It holds no verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from engine.common.errors import SquallError
from engine.ranking.entry import Entry
from engine.ranking.rows import Difference
from engine.scoring.bootstrap import compute_margin
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.metrics import (
    PEOPLE_RECALL,
    PHANTOMS,
    Metric,
    MetricChange,
    ScanChange,
    compute_change,
    find_regressions,
    find_worsened_scans,
)
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key
from squall.runs.serialization import WORST_SCAN_COUNT
from squall.safety.model_scores import ModelScores


class ConditionComparison(NamedTuple):
    """The differences in one condition. A change is None where its metric has no ground truth."""

    condition: Condition
    change: MetricChange | None
    margin: float | None
    people: MetricChange | None
    phantoms: MetricChange | None
    regressions: list[MetricChange]


@dataclass(frozen=True)
class Comparison:
    """Two models on the same scans, labels and classes, so that every difference is over the same classes."""

    target: str
    candidate: ModelScores
    baseline: ModelScores
    conditions: list[Condition]  # the whole target, or the simulated conditions that `overall` is the mean of
    overall: MetricChange
    margin: float | None
    people: MetricChange | None
    phantoms: MetricChange | None
    by_condition: list[ConditionComparison]  # `conditions`, and with the whole target each weather that it records
    worst: ConditionComparison  # the condition where the metric fell most
    worst_scans: list[ScanChange]  # in that condition

    @property
    def difference(self) -> Difference:
        return Difference(self.overall.difference, self.margin)

    @property
    def regressions(self) -> list[tuple[Condition, MetricChange]]:
        """The sharp regressions of people, of the other groups and of classes, each sorted by size."""
        regressions = [(entry.condition, regression) for entry in self.by_condition for regression in entry.regressions]
        return sorted(regressions, key=lambda item: _get_regression_sort_key(item[1]))

    def get_accumulators(self, condition: Condition) -> tuple[ConfusionAccumulator, ConfusionAccumulator]:
        """Return the candidate's and the baseline's counts in `condition`."""
        return self.candidate.accumulators[condition], self.baseline.accumulators[condition]


def compare_scores(
    target: str, candidate: ModelScores, baseline: ModelScores, conditions: Sequence[Condition], metric: Metric
) -> Comparison:
    """Return the differences in `conditions`. Raise SquallError if `metric` has no ground truth in them."""
    recorded_conditions = [
        name for name in baseline.accumulators if ALL in conditions and name != ALL and not name.simulated
    ]
    by_condition = [
        _compare_condition(candidate, baseline, condition, metric)
        for condition in (*conditions, *sorted(recorded_conditions, key=get_condition_sort_key))
    ]
    requested = by_condition[: len(conditions)]
    overall = _average_changes([entry.change for entry in requested])
    if overall is None:
        raise SquallError(f"{target} has no labelled point for the {metric}, so there is nothing to compare.")
    worst = min(by_condition, key=lambda entry: entry.change.difference if entry.change else math.inf)
    worst_accumulators = candidate.accumulators[worst.condition], baseline.accumulators[worst.condition]
    return Comparison(
        target=target,
        candidate=candidate,
        baseline=baseline,
        conditions=list(conditions),
        overall=overall,
        margin=_compute_margin(candidate, baseline, list(conditions), metric),
        people=_average_changes([entry.people for entry in requested]),
        phantoms=_average_changes([entry.phantoms for entry in requested]),
        by_condition=by_condition,
        worst=worst,
        worst_scans=find_worsened_scans(metric, *worst_accumulators, WORST_SCAN_COUNT),
    )


def compare_entries(target: str, candidate: Entry, baseline: Entry) -> Comparison:
    """Return the differences in mIoU between two entries of the same board, without simulated weather."""
    scores = [ModelScores.from_entries(entry.model.name, [entry]) for entry in (candidate, baseline)]
    return compare_scores(target, scores[0], scores[1], [ALL], Metric())


def _compare_condition(
    candidate: ModelScores, baseline: ModelScores, condition: Condition, metric: Metric
) -> ConditionComparison:
    accumulators = candidate.accumulators[condition], baseline.accumulators[condition]
    return ConditionComparison(
        condition=condition,
        change=compute_change(metric, *accumulators),
        margin=_compute_margin(candidate, baseline, [condition], metric),
        people=compute_change(PEOPLE_RECALL, *accumulators),
        phantoms=compute_change(PHANTOMS, *accumulators),
        regressions=find_regressions(*accumulators),
    )


def _compute_margin(
    candidate: ModelScores, baseline: ModelScores, conditions: list[Condition], metric: Metric
) -> float | None:
    """Return half the width of the 95% interval. Only the mIoU over all ranges has resamples."""
    if metric != Metric():
        return None
    return compute_margin(candidate.build_sample(conditions), baseline.build_sample(conditions))


def _average_changes(changes: list[MetricChange | None]) -> MetricChange | None:
    """Return the mean of the changes that have ground truth, or None if none has."""
    measured = [entry for entry in changes if entry]
    if not measured:
        return None
    value = fmean(entry.value for entry in measured)
    return measured[0]._replace(value=value, baseline=fmean(entry.baseline for entry in measured))


def _get_regression_sort_key(regression: MetricChange) -> tuple[bool, bool, float]:
    return regression.metric.kind != "recall", regression.metric.subject != "people", regression.difference
