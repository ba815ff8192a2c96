"""Serialising runs, results and leaderboards to dictionaries, for JSON, CSV and DataFrames."""

from collections.abc import Iterator
from typing import Any

from db.home import Home
from db.repositories.boards import list_boards
from db.repositories.jobs import RUNS_QUEUE
from db.repositories.results import StoredResults
from engine.common.errors import SquallError
from engine.ranking.board import Board
from engine.ranking.entry import Entry
from engine.ranking.ranking import Ranking
from engine.ranking.result import Result
from engine.ranking.rows import Row, SeedGroup, get_row_interval
from engine.scoring.damage import Damage
from engine.scoring.diagnosis import find_worst_scans
from engine.scoring.metrics import BAND_RANGES, PEOPLE_RECALL
from engine.weather.condition import ALL
from engine.weather.suites import DEFAULT_SUITE
from workers.queue.jobs import Job

WORST_SCAN_COUNT = 3
_JOB_KEYS = ("id", "name", "state", "attempts", "stage", "done", "total", "seconds_left", "error")


def serialize_job(job: Job) -> dict[str, Any]:
    """Return the job's identity, state and progress."""
    return {key: getattr(job, key) for key in _JOB_KEYS} | {"kind": job.spec.kind}


def serialize_job_results(home: Home, job: Job) -> dict[str, Any]:
    """Return `{model, results}`, with one record for each result that the job stored."""
    boards = list_boards(home)
    has_outcome = job.queue == RUNS_QUEUE and job.outcome
    results = StoredResults(home).get_results(job.outcome.get("results", [])) if has_outcome else []
    records = [
        serialize_result(result, boards[result.board_id]) | _serialize_diagnosis(home, result) for result in results
    ]
    return {"model": job.name, "results": records}


def _serialize_diagnosis(home: Home, result: Result) -> dict[str, Any]:
    """Return the values that need the result's artifact. They are empty if it is lost, so that the scores remain."""
    try:
        (accumulator,) = StoredResults(home).load_accumulators([result], by_scan=True)
    except SquallError:
        return {"people_recall": None, "people_recall_by_range": {}, "worst_scans": []}
    return {
        "people_recall": PEOPLE_RECALL.compute(accumulator).value,
        "people_recall_by_range": {
            band.option_value: PEOPLE_RECALL._replace(distance_range=band).compute(accumulator).value
            for band in BAND_RANGES
        },
        "worst_scans": [
            {"scan": scan.name, "miou": scan.score, "wrong": scan.false_negatives}
            for scan in find_worst_scans(accumulator, None, WORST_SCAN_COUNT)
        ],
    }


def serialize_result(result: Result, board: Board) -> dict[str, Any]:
    """Return the result's target, condition, scores and weather damage."""
    record = {"target": board.target, "condition": result.condition, "scans": result.scan_count}
    return record | vars(result.scores) | (result.damage or Damage()).to_dict()


def serialize_ranked_model(ranking: Ranking, row: Row, entry: Entry) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the fields of the model of `entry`, and the fields that it shares with the other seeds of `row`."""
    single_seed = SeedGroup([entry], ranking.ranked_on)
    robustness = ranking.summarize_robustness(single_seed, ranking.requested_weather or DEFAULT_SUITE)
    interval_low, interval_high = get_row_interval(row) or (None, None)
    baseline_name = ranking.baseline and ranking.baseline.names[0]
    model_fields = {
        "rank": row.rank,
        "model": entry.model.name,
        "method": entry.method,
        "seed": entry.model.seed if entry.model.has_recipe else None,
        "source": entry.model.source or None,
        "target": ranking.board.target,
        "recipe": entry.recipe,
        "provenance": ranking.provenance,
        "weather_mean": robustness.mean,
        "clear": ranking.clear_mious.get(entry.model.id),
        "mce": robustness.mce,
        "mrr": robustness.mrr,
        "baseline": baseline_name if ranking.board.weather_version else ranking.reference_name,
    }
    row_fields = {
        "row": row.seeds.name,
        "oracle": entry.is_oracle,
        "tied": row.is_tied,
        "seeds": len(row.seeds.entries),
        "row_mean": row.seeds.score,
        "row_miou_supported": row.seeds.miou_supported,
        "row_spread": row.seeds.std,
        "row_low": interval_low,
        "row_high": interval_high,
        "row_baseline": baseline_name,
        "row_difference": row.difference and row.difference.value,
        "row_difference_margin": row.difference and row.difference.margin,
        "ranked_by": ranking.ranked_by,
        "superseded": ranking.board.is_superseded,
        "outdated": ranking.board.outdated,
    }
    return model_fields, row_fields


def iter_ranked_models(rankings: list[Ranking]) -> Iterator[tuple[Ranking, Row, Entry, list[Result]]]:
    """Yield `(ranking, row, entry, results)` for each model of each row, in rank order."""
    for ranking in rankings:
        for row in ranking.rows:
            result_ids = sorted(result_id for entry in row.seeds.entries for result_id in entry.result_ids.values())
            row_results = ranking.reader.get_results(result_ids)
            for entry in row.seeds.entries:
                yield ranking, row, entry, [result for result in row_results if result.model_id == entry.model.id]


def serialize_leaderboard(rankings: list[Ranking]) -> Iterator[dict[str, Any]]:
    """Yield the record that `squall leaderboard --json` prints for each ranked model."""
    for ranking, row, entry, results in iter_ranked_models(rankings):
        records_by_condition = {
            result.condition: serialize_result(result, ranking.board)
            | {"trained_on": entry.model.was_trained_on(result.condition)}
            for result in results
        }
        overall_fields = records_by_condition.pop(ALL, {})
        model_fields, row_fields = serialize_ranked_model(ranking, row, entry)
        single_seed = SeedGroup([entry], ranking.ranked_on)
        row_fields["summaries"] = {
            name: vars(ranking.summarize_robustness(single_seed, name))
            for name in ranking.list_complete_sets(single_seed)
        }
        yield model_fields | overall_fields | row_fields | {"conditions": list(records_by_condition.values())}
