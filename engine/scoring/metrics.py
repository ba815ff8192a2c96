"""Metrics for a class or a group within a distance range, and their regressions from a baseline to a model."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from engine.classes import THING_GROUPS, ClassSet
from engine.common.errors import SquallError, get_choice
from engine.scoring.confusion import BAND_STARTS, ConfusionAccumulator
from engine.scoring.damage import PHANTOM_GROUPS, count_phantoms_per_scan
from engine.scoring.diagnosis import count_group_by_band
from engine.scoring.ranges import DistanceRange
from engine.scoring.scores import compute_scores, count_ground_truth
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key

LARGE_DROP_PERCENT = 10  # percentage points
MIN_HALVING_DROP_PERCENT = 2  # a drop of at least this many percentage points is also large if it halves the value
MIN_REGRESSION_POINT_COUNT = 10  # a large drop is a regression if it corresponds to this many labelled points
COMPARED_DECIMALS = 9  # so that floating-point error does not decide a value that is on a threshold


class MetricValue(NamedTuple):
    """A metric's value and its support."""

    value: float | None  # in percent, or phantoms per scan; None without ground truth
    point_count: int  # ground-truth points


class Metric(NamedTuple):
    """A quantity that can be computed from a result's counts."""

    kind: str = "miou"  # "miou", "iou", "recall" or "phantoms"
    subject: str = ""  # a class for `iou`, and a group for `recall`
    distance_range: DistanceRange = DistanceRange()

    @classmethod
    def parse(cls, text: str, distance_range: DistanceRange, classes: ClassSet) -> "Metric":
        """Return the metric for `miou`, `iou:CLASS` or `recall:GROUP`.

        Raises SquallError for other text, for a subject that `classes` lacks, or for a range between band edges.
        """
        kind, _, subject = text.strip().partition(":")
        kind = kind.lower()
        distance_range.to_band_slice()  # validates the range
        if kind == "iou" and subject:
            get_choice("class", subject, classes.indices)
        elif kind == "recall" and subject:
            get_choice("group in these classes named", subject, dict.fromkeys(list_groups(classes)))
        elif kind != "miou" or subject:
            raise SquallError(f"A metric is miou, iou:CLASS or recall:GROUP, such as recall:people, and not '{text}'.")
        return cls(kind, subject, distance_range)

    @property
    def option_value(self) -> str:
        """The text that `parse` accepts."""
        return f"{self.kind}:{self.subject}".rstrip(":")

    @property
    def is_error_count(self) -> bool:
        """Whether lower is better. Every other metric is a score in percent."""
        return self.kind == "phantoms"

    def __str__(self) -> str:
        name = {
            "miou": "mIoU",
            "iou": f"IoU of {self.subject}",
            "recall": f"recall of {self.subject}",
            "phantoms": "number of phantoms per scan",
        }[self.kind]
        return name if self.distance_range.is_unbounded else f"{name} {self.distance_range}"

    def compute(self, accumulator: ConfusionAccumulator) -> MetricValue:
        """Return the metric's value. Raises SquallError if the counts do not resolve its distance range."""
        if self.kind == "phantoms":
            return self._compute_phantoms(accumulator)
        bands = self.distance_range.to_band_slice()
        if self.kind == "recall":
            true_positives, point_counts = count_group_by_band(accumulator, self.subject)
            point_count = int(point_counts[bands].sum())
            recall = 100 * int(true_positives[bands].sum()) / point_count if point_count else None
            return MetricValue(recall, point_count)
        counts = accumulator.compute_band_counts()[bands].sum(0)
        scores = compute_scores(counts, accumulator.classes)
        point_counts = count_ground_truth(counts)
        if self.kind == "miou":
            return MetricValue(scores.miou, int(point_counts.sum()))
        return MetricValue(scores.iou[self.subject], int(point_counts[accumulator.classes.indices[self.subject]]))

    def _compute_phantoms(self, accumulator: ConfusionAccumulator) -> MetricValue:
        """Return the phantoms per scan in the distance range, and the number of false returns there.

        The false returns are the ground truth of phantoms, so there is no value without any.
        """
        false_labels = accumulator.false_labels
        if false_labels is None or not accumulator.classes.get_group_indices(*PHANTOM_GROUPS):
            return MetricValue(None, 0)
        if not self.distance_range.is_unbounded:
            if accumulator.false_labels_by_band is None:
                raise SquallError(
                    f"A stored result is from a version of Squall that did not count phantoms by range, so the {self} "
                    "is unknown. Score both models again with `squall evaluate` or `squall score`."
                )
            false_labels = accumulator.false_labels_by_band[self.distance_range.to_band_slice()].sum(0)
        point_count = int(false_labels.sum())
        return MetricValue(count_phantoms_per_scan(accumulator, false_labels) if point_count else None, point_count)


PEOPLE_RECALL = Metric("recall", "people")
PHANTOMS = Metric("phantoms")
BAND_RANGES = [DistanceRange.from_bands(band, band) for band in range(len(BAND_STARTS))]


class MetricChange(NamedTuple):
    """One metric's values for a model and for its baseline."""

    metric: Metric
    value: float
    baseline: float
    point_count: int  # ground-truth points

    @property
    def difference(self) -> float:
        return self.value - self.baseline

    @property
    def large_drop_threshold(self) -> float:
        """The smallest drop from the baseline that is large, in percentage points."""
        return min(LARGE_DROP_PERCENT, max(self.baseline / 2, MIN_HALVING_DROP_PERCENT))

    @property
    def regression_threshold(self) -> float:
        """The smallest drop that is large and corresponds to MIN_REGRESSION_POINT_COUNT labelled points."""
        return max(self.large_drop_threshold, 100 * MIN_REGRESSION_POINT_COUNT / self.point_count)

    @property
    def is_large_drop(self) -> bool:
        return round(-self.difference - self.large_drop_threshold, COMPARED_DECIMALS) >= 0

    @property
    def is_regression(self) -> bool:
        return round(-self.difference - self.regression_threshold, COMPARED_DECIMALS) >= 0


class ScanChange(NamedTuple):
    """One scan's false negatives for a model and for its baseline."""

    name: str
    error_count: int
    baseline_error_count: int


def list_groups(classes: ClassSet) -> list[str]:
    """Return the THING_GROUPS that have a class in `classes`."""
    return [group for group in THING_GROUPS if classes.get_group_indices(group)]


def compute_change(
    metric: Metric, accumulator: ConfusionAccumulator, baseline: ConfusionAccumulator
) -> MetricChange | None:
    """Return the change of `metric` from `baseline` to `accumulator`, or None if either has no ground truth for it."""
    value, point_count = metric.compute(accumulator)
    baseline_value = metric.compute(baseline).value
    if value is None or baseline_value is None:
        return None
    return MetricChange(metric, value, baseline_value, point_count)


def find_regressions(accumulator: ConfusionAccumulator, baseline: ConfusionAccumulator) -> list[MetricChange]:
    """Return the regressions of each group's recall, followed by those of each class's IoU.

    A group's recall is reported for each distance range in which it regressed, or else over all ranges.
    """

    def select_regressions(metrics: Iterable[Metric]) -> list[MetricChange]:
        changes = (compute_change(metric, accumulator, baseline) for metric in metrics)
        return [change for change in changes if change and change.is_regression]

    regressions = []
    for group in list_groups(accumulator.classes):
        ranges = _find_large_drop_ranges(group, accumulator, baseline)
        range_regressions = select_regressions(Metric("recall", group, distance_range) for distance_range in ranges)
        regressions += range_regressions or select_regressions([Metric("recall", group)])
    return regressions + select_regressions(Metric("iou", name) for name in accumulator.classes.names)


def _find_large_drop_ranges(
    group: str, accumulator: ConfusionAccumulator, baseline: ConfusionAccumulator
) -> Iterator[DistanceRange]:
    """Yield each run of consecutive bands in which the recall of `group` has a large drop.

    Far objects have few points, so near ones would hide their drop in the overall recall. Bands without ground truth
    are skipped, and a run that includes the first or last remaining band is open at that end.
    """
    band_changes = (compute_change(Metric("recall", group, band), accumulator, baseline) for band in BAND_RANGES)
    changes = [change for change in band_changes if change]
    for is_large_drop, run_iterator in groupby(changes, lambda change: change.is_large_drop):
        if not is_large_drop:
            continue
        run = list(run_iterator)
        near = 0 if run[0] is changes[0] else run[0].metric.distance_range.near
        yield DistanceRange(near) if run[-1] is changes[-1] else DistanceRange(near, run[-1].metric.distance_range.far)


def find_first_halvings(value_by_condition: dict[Condition, float | None]) -> list[Condition]:
    """Return for each simulated effect the mildest condition, if any, whose value is under half of that of ALL."""
    threshold = (value_by_condition[ALL] or 0) / 2
    halved_conditions = [
        condition
        for condition, value in value_by_condition.items()
        if condition.simulated and value is not None and value < threshold
    ]
    halved_conditions.sort(key=get_condition_sort_key)
    return [next(conditions) for _, conditions in groupby(halved_conditions, lambda condition: condition.effect)]


def find_worsened_scans(
    metric: Metric, accumulator: ConfusionAccumulator, baseline: ConfusionAccumulator, max_count: int
) -> list[ScanChange]:
    """Return up to `max_count` scans with the largest increase in false negatives of the metric's classes.

    The metric's distance range is not applied, since the counts of a scan are not stored by band.
    """
    classes = accumulator.classes
    if metric.kind == "miou":
        class_indices = list(range(len(classes)))
    elif metric.kind == "iou":
        class_indices = [classes.indices.get(metric.subject, 0)]
    else:
        class_indices = list(classes.get_group_indices(metric.subject))

    def count_errors_by_scan(counts: ConfusionAccumulator) -> Iterable[tuple[str, int]]:
        false_negatives = np.array(counts.scan_counts)[:, class_indices, 2].sum(1)
        return zip(counts.scan_names, false_negatives.tolist(), strict=True)

    baseline_errors = dict(count_errors_by_scan(baseline))
    changes = [
        ScanChange(name, error_count, baseline_errors[name])
        for name, error_count in count_errors_by_scan(accumulator)
        if error_count > baseline_errors[name]
    ]
    return sorted(changes, key=lambda change: change.baseline_error_count - change.error_count)[:max_count]
