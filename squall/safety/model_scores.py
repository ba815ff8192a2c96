"""The counts of one model on one target, which are the input of a comparison."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from engine.ranking.entry import Entry
from engine.scoring.bootstrap import Resampled, ScoreSample, average_resamples
from engine.scoring.confusion import ConfusionAccumulator
from engine.weather.condition import Condition


@dataclass(frozen=True)
class ModelScores:
    """One model's counts and bootstrap resamples on one target, by condition."""

    model_name: str
    accumulators: dict[Condition, ConfusionAccumulator]
    resamples: dict[Condition, Resampled]

    @classmethod
    def from_entries(cls, model_name: str, entries: Iterable[Entry], conditions: Iterable[Condition] = ()) -> Self:
        """Load the stored results of `entries`: all recorded conditions, and the simulated ones in `conditions`."""
        scores = cls(model_name, {}, {})
        requested_conditions = set(conditions)
        for entry in entries:
            result_ids = [
                result_id
                for condition, result_id in entry.result_ids.items()
                if not condition.simulated or condition in requested_conditions
            ]
            results = entry.reader.get_results(result_ids)
            for result, accumulator in zip(results, entry.reader.load_accumulators(results, by_scan=True), strict=True):
                scores.accumulators[result.condition] = accumulator
                scores.resamples[result.condition] = average_resamples(entry.reader.get_bootstrap_samples([result.id]))
        return scores

    def list_missing_conditions(self, conditions: Iterable[Condition]) -> list[Condition]:
        """Return those of `conditions` that have no counts."""
        return [condition for condition in conditions if condition not in self.accumulators]

    def compute_miou(self, conditions: Iterable[Condition]) -> float:
        """Return the mean of the mIoU over `conditions`."""
        return fmean(self.accumulators[condition].compute_scores().miou or 0.0 for condition in conditions)

    def build_sample(self, conditions: list[Condition]) -> ScoreSample:
        """Return the bootstrap sample of the mean mIoU over `conditions`."""
        return ScoreSample(
            [self.compute_miou(conditions)], average_resamples([self.resamples[name] for name in conditions])
        )

    def has_equal_counts(self, other: Self) -> bool:
        """Return whether both have the same counts in every condition that they share."""
        return all(
            np.array_equal(getattr(self.accumulators[condition], field), getattr(other.accumulators[condition], field))
            for condition in self.accumulators.keys() & other.accumulators.keys()
            for field in ("confusion", "false_labels")
        )
