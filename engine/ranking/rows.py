"""Leaderboard rows. A row holds a method's seeds, and rows that do not differ significantly share a rank."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev

from engine.ranking.entry import Entry
from engine.ranking.result import Result, average_class_ious, average_miou_supported
from engine.scoring.bootstrap import ScoreSample, average_resamples, compute_margin
from engine.scoring.scores import ScoreDrop, compute_drop
from engine.weather.condition import Condition

RESAMPLED_SEEDS = 5  # seeds agree on which scans are hard, so a few suffice to estimate the variance over scans


@dataclass(frozen=True)
class SeedGroup:
    """Models that differ only in their seed. The group has a score only where every one of them has."""

    entries: list[Entry]
    ranked_on: Sequence[Condition]
    has_duplicate_title: bool = False  # an earlier row of the same ranking has the same title

    @property
    def names(self) -> list[str]:
        """The models' names."""
        return [entry.model.name for entry in self.entries]

    @property
    def model_ids(self) -> list[int]:
        return [entry.model.id for entry in self.entries]

    @property
    def name(self) -> str:
        """The row's title, followed by its first model's name if the title is a duplicate."""
        title = self.entries[0].title
        return f"{title} ({self.names[0]})" if self.has_duplicate_title else title

    @property
    def is_single_seed(self) -> bool:
        """Whether this is a method with one seed, so that its variance over seeds is unknown."""
        return len(self.entries) == 1 and not self.entries[0].model.is_standalone

    @cached_property
    def scores(self) -> list[float]:
        """Each seed's mean mIoU over `ranked_on`. Empty if the seeds lack one of those conditions."""
        mean_mious = (compute_mean_miou(entry, self.ranked_on) for entry in self.entries)
        return [miou for miou in mean_mious if miou is not None]

    @cached_property
    def score(self) -> float | None:
        """The mean of `scores`, which the row is ranked by."""
        return fmean(self.scores) if self.scores else None

    @cached_property
    def miou_supported(self) -> float | None:
        """The mean `miou_supported` over the same seeds and conditions as `score`."""
        return average_miou_supported(self.load_results(self.ranked_on))

    @property
    def std(self) -> float | None:
        """The standard deviation of `scores`, or None with fewer than two."""
        return stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def is_rankable(self) -> bool:
        """Whether the row has a score, and was not trained on the simulation of a condition in `ranked_on`."""
        model = self.entries[0].model
        return bool(self.scores) and not (model.trained_weather and any(map(model.was_trained_on, self.ranked_on)))

    @cached_property
    def sample(self) -> ScoreSample:
        """The scores of the seeds and their bootstrap over scans, from which intervals are computed."""
        entries = self.entries[:RESAMPLED_SEEDS]
        result_ids = [entry.result_ids[condition] for entry in entries for condition in self.ranked_on]
        return ScoreSample(self.scores, average_resamples(self.entries[0].reader.get_bootstrap_samples(result_ids)))

    @property
    def block_count(self) -> int:
        """The number of independent blocks of scans behind `score`."""
        return self.sample.resampled.block_count

    def get_result_ids(self, condition: Condition) -> list[int]:
        """Return each seed's result id in `condition`, or an empty list if one is missing."""
        result_ids = [entry.result_ids[condition] for entry in self.entries if condition in entry.result_ids]
        return result_ids if len(result_ids) == len(self.entries) else []

    def load_results(self, conditions: Sequence[Condition]) -> list[Result]:
        """Return every seed's result in each of `conditions`, or an empty list if one is missing."""
        result_ids = [result_id for condition in conditions for result_id in self.get_result_ids(condition)]
        results = self.entries[0].reader.get_results(result_ids)
        return results if len(results) == len(self.entries) * len(conditions) else []

    def find_among(self, entries: list[Entry], ranked_on: Sequence[Condition]) -> "SeedGroup | None":
        """Return the same models' row among another board's `entries`, or None if one of them is not there."""
        model_ids = set(self.model_ids)
        matches = [entry for entry in entries if entry.model.id in model_ids]
        return SeedGroup(matches, ranked_on) if len(matches) == len(model_ids) else None

    def get_miou(self, condition: Condition) -> float | None:
        """Return the seeds' mean mIoU in `condition`, or None if one of them lacks it."""
        return self.average_by_model(
            {entry.model.id: entry.mious[condition] for entry in self.entries if condition in entry.mious}
        )

    def average_by_model(self, values_by_model: dict[int, float]) -> float | None:
        """Return the mean of the seeds' values, which are keyed by model id, or None if one is missing."""
        values = [values_by_model[model_id] for model_id in self.model_ids if model_id in values_by_model]
        return fmean(values) if len(values) == len(self.entries) else None

    def get_mious(self, conditions: Sequence[Condition]) -> dict[Condition, float]:
        """Return the seeds' mean mIoU in each of `conditions`, or an empty dict if one is missing."""
        mious = {condition: miou for condition in conditions if (miou := self.get_miou(condition)) is not None}
        return mious if len(mious) == len(conditions) else {}


@dataclass(frozen=True)
class Difference:
    """One score minus another, in mIoU points, with its uncertainty."""

    value: float
    margin: float | None  # half the width of the 95% interval; None if there is no interval
    is_single_seed: bool = False  # one side has one seed, so the variance over seeds is unknown and `margin` is None

    @property
    def is_within_noise(self) -> bool:
        """Whether the difference is 0, or has an interval that contains 0."""
        return self.value == 0 or (self.margin is not None and abs(self.value) <= self.margin)

    @property
    def is_significant(self) -> bool:
        """Whether the difference has an interval, and that interval excludes 0."""
        return self.margin is not None and not self.is_within_noise


@dataclass(frozen=True)
class Row:
    """A group of seeds with its rank, interval and difference from the baseline."""

    seeds: SeedGroup
    rank: int | None = None  # None unless `seeds.is_rankable`
    is_tied: bool = False
    margin: float | None = None  # half the width of the score's 95% interval
    difference: Difference | None = None  # this row minus the baseline


def compute_mean_miou(entry: Entry, conditions: Sequence[Condition]) -> float | None:
    """Return `entry`'s mean mIoU over `conditions`, or None if it lacks one of them."""
    try:
        return sum(map(entry.mious.__getitem__, conditions)) / len(conditions)
    except KeyError:
        return None


def compute_model_difference(seeds: SeedGroup, baseline: SeedGroup) -> Difference | None:
    """Return `seeds` minus `baseline` over `seeds.ranked_on`, or None if either lacks a score.

    A side with one seed still gets an interval, which then describes that model and not its method.
    """
    if baseline.ranked_on != seeds.ranked_on:
        baseline = replace(baseline, ranked_on=seeds.ranked_on)
    if seeds.score is None or baseline.score is None:
        return None
    return Difference(seeds.score - baseline.score, compute_margin(seeds.sample, baseline.sample))


def compute_row_difference(seeds: SeedGroup, baseline: SeedGroup) -> Difference | None:
    """Return the difference between two methods: as `compute_model_difference`, with no interval for a single seed."""
    difference = compute_model_difference(seeds, baseline)
    if difference and (seeds.is_single_seed or baseline.is_single_seed):
        return Difference(difference.value, margin=None, is_single_seed=True)
    return difference


def compute_row_drop(clear: SeedGroup, adverse: SeedGroup) -> ScoreDrop | None:
    """Return the scores of two rows of the same models, over the classes that both have ground truth for.

    Returns None if a result is missing, if their class sets differ, or if they share no class.
    """
    clear_results = clear.load_results(clear.ranked_on)
    adverse_results = adverse.load_results(adverse.ranked_on)
    if not (clear_results and adverse_results) or clear_results[0].classes != adverse_results[0].classes:
        return None
    return compute_drop(average_class_ious(clear_results), average_class_ious(adverse_results))


def _is_tied(seeds: SeedGroup, leader: SeedGroup) -> bool:
    """Return whether `seeds` is not significantly different from `leader`.

    A method with one seed is always tied. Without an interval, other rows are tied only by equal scores.
    """
    difference = compute_row_difference(seeds, leader)
    return not difference or difference.is_single_seed or difference.is_within_noise


def rank_rows(sorted_seeds: list[SeedGroup], baseline: SeedGroup | None) -> list[Row]:
    """Return a ranked row for each of `sorted_seeds`, which are best first.

    A row that is tied with the first row of the rank above it shares that rank.
    """
    ranks: list[int | None] = []
    leader_index = 0
    for index, seeds in enumerate(sorted_seeds):
        if index and seeds.is_rankable and not _is_tied(seeds, sorted_seeds[leader_index]):
            leader_index = index
        ranks.append(leader_index + 1 if seeds.is_rankable else None)
    row_counts_by_rank = Counter(ranks)
    return [
        Row(
            seeds,
            rank,
            is_tied=rank is not None and row_counts_by_rank[rank] > 1,
            margin=compute_margin(seeds.sample) if seeds.scores else None,
            difference=compute_row_difference(seeds, baseline) if baseline and baseline is not seeds else None,
        )
        for seeds, rank in zip(sorted_seeds, ranks, strict=True)
    ]


def get_row_interval(row: Row) -> tuple[float, float] | None:
    """Return the bounds of `row`'s 95% interval, clipped to [0, 100], or None if it has none."""
    score = row.seeds.score
    if score is None or row.margin is None:
        return None
    return max(score - row.margin, 0), min(score + row.margin, 100)
