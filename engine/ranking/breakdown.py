"""A ranking's rows broken down by class, by range band and by weather damage. Values are means over a row's seeds."""

from itertools import chain, islice
from statistics import fmean
from typing import NamedTuple

import numpy as np

from engine.classes import THING_GROUPS, ClassSet
from engine.ranking.ranking import Ranking
from engine.ranking.result import Result
from engine.ranking.rows import Row
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.damage import Damage, average_damage
from engine.scoring.diagnosis import count_group_by_band
from engine.scoring.scores import compute_scores
from engine.weather.condition import Condition

MAX_SEEDS_LOADED = 5  # per row, where each seed's counts are a file to fetch


class BandScores(NamedTuple):
    """A score and a ground-truth point count for each range band. A band without points has the score None."""

    scores: list[float | None]
    point_counts: list[int]


class Cost(NamedTuple):
    """The training time, size and inference throughput of a row's models. Unknown values are None."""

    training_minutes: float | None
    million_parameters: float | None
    scans_per_second: float | None
    runtimes: list[str]


def load_row_results(
    ranking: Ranking, condition: Condition, max_seeds: int | None = None
) -> list[tuple[Row, list[Result]]]:
    """Return each row that was scored in `condition`, with the results of its first `max_seeds` seeds."""
    ids_by_row = [ranking.get_result_ids(row.seeds, condition)[:max_seeds] for row in ranking.rows]
    results_by_id = {result.id: result for result in ranking.reader.get_results(chain(*ids_by_row))}
    row_results = []
    for row, result_ids in zip(ranking.rows, ids_by_row, strict=True):
        if results := [results_by_id[result_id] for result_id in result_ids if result_id in results_by_id]:
            row_results.append((row, results))
    return row_results


def load_row_accumulators(ranking: Ranking, condition: Condition) -> list[tuple[Row, list[ConfusionAccumulator]]]:
    """Return each row that was scored in `condition`, with the counts of its first MAX_SEEDS_LOADED seeds."""
    row_results = load_row_results(ranking, condition, MAX_SEEDS_LOADED)
    all_results = [result for _, results in row_results for result in results]
    accumulators = iter(ranking.reader.load_accumulators(all_results))
    return [(row, list(islice(accumulators, len(results)))) for row, results in row_results]


def load_row_damage(ranking: Ranking) -> list[tuple[Row, Damage]]:
    """Return each row's mean damage over the ranked conditions, for the rows that have damage in all of them."""
    scored_rows = [row for row in ranking.rows if row.seeds.scores]
    ids_by_row = [
        [result_id for condition in ranking.ranked_on for result_id in row.seeds.get_result_ids(condition)]
        for row in scored_rows
    ]
    damage_by_id = ranking.reader.get_damage(list(chain(*ids_by_row)))
    return [
        (row, average_damage([damage_by_id[result_id] for result_id in result_ids]))
        for row, result_ids in zip(scored_rows, ids_by_row, strict=True)
        if damage_by_id.keys() >= set(result_ids)
    ]


def average_things_and_stuff(ious: dict[str, float | None], classes: ClassSet) -> dict[str, float | None]:
    """Return the mean IoU of the "things" and of the "stuff" classes that have ground truth.

    The result is empty unless `classes` has both kinds.
    """
    thing_names = {classes.names[index] for index in classes.get_group_indices(*THING_GROUPS)}
    if not 0 < len(thing_names) < len(classes):
        return {}
    names_by_kind = {"things": thing_names, "stuff": ious.keys() - thing_names}
    return {kind: _average_non_null([ious[name] for name in names]) for kind, names in names_by_kind.items()}


def compute_miou_by_band(accumulators: list[ConfusionAccumulator]) -> BandScores:
    """Return the mIoU of each range band, averaged over `accumulators`, which are one for each seed."""
    counts = np.stack(
        [accumulator.compute_band_counts() for accumulator in accumulators], 1
    )  # (band, seed, class, [TP, FP, FN])
    classes = accumulators[0].classes
    mious = [_average_non_null([compute_scores(seed_counts, classes).miou for seed_counts in band]) for band in counts]
    return BandScores(mious, counts[:, 0, :, ::2].sum((1, 2)).tolist())


def compute_people_recall_by_band(accumulators: list[ConfusionAccumulator]) -> BandScores:
    """Return the percent recall of people in each range band, averaged over `accumulators`."""
    recalled_counts, point_counts = np.mean([count_group_by_band(accumulator) for accumulator in accumulators], 0)
    recalls = [
        float(100 * recalled_count / point_count) if point_count else None
        for recalled_count, point_count in zip(recalled_counts, point_counts, strict=True)
    ]
    return BandScores(recalls, point_counts.astype(int).tolist())


def compute_cost(row: Row, results: list[Result]) -> Cost:
    """Return the mean training time of `row`'s models, their size, and their mean throughput in `results`."""
    models = [entry.model for entry in row.seeds.entries]
    training_seconds = _average_non_null([model.training_seconds for model in models])
    parameter_count = models[0].parameters
    return Cost(
        training_minutes=training_seconds and training_seconds / 60,
        million_parameters=parameter_count and parameter_count / 1e6,
        scans_per_second=_average_non_null([result.scans_per_second for result in results]),
        runtimes=list(dict.fromkeys(result.runtime for result in results)),
    )


def _average_non_null(values: list[float | None]) -> float | None:
    numbers = [value for value in values if value is not None]
    return fmean(numbers) if numbers else None
