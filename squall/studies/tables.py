"""Building the tables of a study from the results of its finished runs."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from db.home import Home
from db.repositories.boards import list_boards
from db.repositories.jobs import JobState
from db.repositories.methods import list_stored_methods
from db.repositories.models import get_model_by_id
from db.repositories.results import ResultSummary, StoredResults
from db.repositories.studies import StudyRecord
from engine.common.column_names import rename_reserved_columns
from engine.ranking.board import Board
from engine.ranking.published import get_benchmark_name, get_published_source
from engine.studies import Study
from engine.studies.published import find_published_scores, list_differences
from engine.studies.scores import (
    MIOU,
    MIOU_SUPPORTED,
    WEATHER_MEAN,
    ScoresBySeed,
    StudyRow,
    StudyTable,
    compute_gains,
    compute_seed_statistics,
)
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key
from squall.studies.jobs import list_study_jobs
from workers.jobs.train import TrainSpec

OVERALL_NAMES = [MIOU, MIOU_SUPPORTED]


@dataclass(frozen=True)
class _VariantRuns:
    """One variant's finished runs on one board."""

    spec: TrainSpec
    summaries: dict[int, dict[Condition, ResultSummary]] = field(default_factory=dict)  # by seed

    @property
    def all_summaries(self) -> list[ResultSummary]:
        return [summary for summaries in self.summaries.values() for summary in summaries.values()]


@dataclass(frozen=True)
class _BoardScores:
    by_variant: dict[int, ScoresBySeed]
    weather_names: list[str]  # WEATHER_MEAN first
    class_names: list[str]


def load_study_tables(home: Home, record: StudyRecord) -> list[StudyTable]:
    """Return a table for each board on which any run of the study has a result."""
    finished_jobs = [
        (variant_index, job)
        for variant_index, jobs in enumerate(list_study_jobs(home, record))
        for job in jobs
        if job.state == JobState.DONE
    ]
    summaries = StoredResults(home).get_summaries(
        [result_id for _, job in finished_jobs for result_id in job.outcome["results"]]
    )
    runs_by_board: dict[int, dict[int, _VariantRuns]] = defaultdict(dict)
    for variant_index, job in finished_jobs:
        assert isinstance(job.spec, TrainSpec)
        for summary in filter(None, map(summaries.get, job.outcome["results"])):
            runs = runs_by_board[summary.board_id].setdefault(variant_index, _VariantRuns(job.spec))
            runs.summaries.setdefault(job.spec.training.seed, {})[summary.condition] = summary
    boards = list_boards(home)
    return [_build_table(home, record.study, boards[board_id], runs) for board_id, runs in runs_by_board.items()]


def _build_table(home: Home, study: Study, board: Board, runs_by_variant: dict[int, _VariantRuns]) -> StudyTable:
    spec = next(iter(runs_by_variant.values())).spec
    published_source = get_published_source(
        is_simulated=all(source.simulated for source in spec.sources),
        is_trained_on_target=any(source.kind == "semanticstf" for source in spec.sources),
    )
    scores = _read_scores(home, board, runs_by_variant)
    gain_names = OVERALL_NAMES + scores.weather_names
    if study.columns == "weather" or board.weather_version:
        score_names = gain_names
    else:
        score_names = OVERALL_NAMES + (scores.class_names if study.columns == "classes" else [])
    rows = []
    for variant_index, runs in runs_by_variant.items():
        variant = study.variants[variant_index]
        model = get_model_by_id(home, runs.all_summaries[0].model_id)
        conditions = dict.fromkeys(summary.condition for summary in runs.all_summaries)
        scores_by_seed = scores.by_variant[variant_index]
        baseline_index = study.get_baseline_index(variant_index)
        baseline_scores = {} if baseline_index is None else scores.by_variant.get(baseline_index, {})
        published = find_published_scores(study, variant, published_source)
        rows.append(
            StudyRow(
                variant=variant,
                training=runs.spec.training,
                seeds=len(scores_by_seed),
                scores=compute_seed_statistics(scores_by_seed, score_names),
                trained_on=[condition for condition in conditions if model.was_trained_on(condition)],
                baseline=None if baseline_index is None else study.variants[baseline_index].name,
                gains=compute_gains(scores_by_seed, baseline_scores, gain_names),
                published_scores=published.scores,
                published_evidence=published.evidence,
            )
        )
    recipes = [row.training.recipe for row in rows]
    differences = list_differences(
        published_source, spec.sources, spec.source_scans, recipes, _list_shared_options(home, rows), board
    )
    return StudyTable(board, spec.source_text, rows, get_benchmark_name(published_source), differences)


def _read_scores(home: Home, board: Board, runs_by_variant: dict[int, _VariantRuns]) -> _BoardScores:
    """Return every score of every run. A weather without labelled points is left out, also of the mean."""
    all_summaries = [summary for runs in runs_by_variant.values() for summary in runs.all_summaries]
    conditions = {summary.condition for summary in all_summaries if summary.miou is not None} - {ALL}
    reserved_names = [*OVERALL_NAMES, WEATHER_MEAN]
    weathers = {str(condition): condition for condition in sorted(conditions, key=get_condition_sort_key)}
    weathers = rename_reserved_columns(weathers, reserved_names, "weather")
    classes = {name: name for name in board.classes.names}
    classes = rename_reserved_columns(classes, [*reserved_names, *weathers], "class")
    overall_ids = [summary.id for summary in all_summaries if summary.condition == ALL]
    overall_scores = {result.id: result.scores for result in StoredResults(home).get_results(overall_ids)}

    def get_run_scores(summaries: dict[Condition, ResultSummary]) -> dict[str, float | None]:
        scores = {name: summaries[condition].miou for name, condition in weathers.items() if condition in summaries}
        mious = [miou for miou in scores.values() if miou is not None]
        scores[WEATHER_MEAN] = fmean(mious) if mious and len(mious) == len(weathers) else None
        if ALL in summaries and (overall := overall_scores.get(summaries[ALL].id)):
            scores |= {MIOU: overall.miou, MIOU_SUPPORTED: overall.miou_supported}
            scores |= {name: overall.iou[class_name] for name, class_name in classes.items()}
        return scores

    by_variant = {
        variant_index: {seed: get_run_scores(summaries) for seed, summaries in runs.summaries.items()}
        for variant_index, runs in runs_by_variant.items()
    }
    return _BoardScores(by_variant, [WEATHER_MEAN, *weathers], list(classes))


def _list_shared_options(home: Home, rows: list[StudyRow]) -> list[str]:
    """Return the method options that differ from their defaults without the variant itself setting them."""
    defaults = {name: method.get_default_options() for name, method in list_stored_methods(home).items()}
    changed_options = {
        name
        for row in rows
        for name, value in row.training.options.items()
        if name not in row.variant.set and defaults.get(row.training.method, {}).get(name, value) != value
    }
    return sorted(changed_options)
