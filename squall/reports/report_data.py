"""Collects the data of a report on some models and targets, and lists the runs that would complete it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from db.home import Home
from db.repositories.board_entries import list_board_entries
from db.repositories.datasets import get_scan_signatures
from db.repositories.models import get_model
from db.repositories.object_counts import find_object_counts
from db.repositories.results import Provenance, list_result_provenance
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.export.inspection import Inspection
from engine.models.model import Model
from engine.networks.compute import Compute
from engine.ranking.board import Board
from engine.ranking.columns import BoardEntries
from engine.ranking.entry import Entry
from engine.ranking.overview import Overview, build_overview
from engine.ranking.result import Result
from engine.ranking.rows import Difference, SeedGroup, compute_row_difference
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.diagnosis import ScanErrors, find_worst_scans
from engine.scoring.limits import DEFAULT_SCAN_COUNT, EFFECTS, Limit, LimitQuery, find_limit
from engine.scoring.metrics import list_groups
from engine.scoring.objects import ObjectCounts
from engine.scoring.ranges import DistanceRange
from engine.weather.condition import ALL, Condition
from engine.weather.suites import DEFAULT_SUITE, SUITES, get_condition_sort_key
from squall.leaderboards.current_target import CurrentTarget, list_bias_warnings
from squall.outputs import validate_output_path
from squall.safety.comparison import Comparison, compare_entries
from workers.jobs.evaluate import EvaluateSpec
from workers.jobs.limit import LimitSpec
from workers.jobs.view import ViewSpec
from workers.queue.jobs import Job

MAX_MODELS = 8  # the number of colours in a chart
WORST_SCAN_COUNT = 2  # for each model on each target
REPORT_CONDITIONS = SUITES[DEFAULT_SUITE]
LIMIT_GROUPS = ("people", "vehicles")
LIMIT_RANGES = (DistanceRange(), DistanceRange(20))  # far objects are lost first, which near ones would mask

ViewJobRunner = Callable[[ViewSpec], Job]


@dataclass(frozen=True)
class ReportRequest:
    """The models and targets of a report. The first model is compared with each of the others."""

    models: list[Model]
    targets: list[CurrentTarget]

    @classmethod
    def from_names(cls, home: Home, model_names: Sequence[str], target_names: Sequence[str]) -> ReportRequest:
        """Return a request without duplicates.

        Raises SquallError for an unknown name, or unless there are 1 to MAX_MODELS models and a target.
        """
        models = [get_model(home, name) for name in dict.fromkeys(model_names)]
        if not (0 < len(models) <= MAX_MODELS and target_names):
            raise SquallError(f"A report is about 1 to {MAX_MODELS} models, on at least one target.")
        baselines = models[1:] or models  # they decide the classes, as in the gate
        targets = [CurrentTarget.resolve(home, name, baselines) for name in target_names]
        unique_targets = {
            (target.fingerprint, target.split.split, target.split.label_map_key): target for target in targets
        }
        return cls(models, list(unique_targets.values()))

    def list_missing_runs(self, compute: Compute, rerun_model_files: bool = False) -> list[EvaluateSpec | LimitSpec]:
        """Return the runs that complete the report.

        With `rerun_model_files`, the stored results of a model file are ignored, since it may have been edited.
        """
        specs: list[EvaluateSpec | LimitSpec] = []
        for model, target in product(self.models, self.targets):
            if not model.is_runnable:
                continue
            ignore_stored = rerun_model_files and model.code is not None and model.code.exists
            missing = _find_missing_results(model, target, ignore_stored)
            if missing.is_unscored or missing.conditions:
                specs.append(
                    EvaluateSpec(model=model.name, targets=(target.split,), weather=missing.conditions, compute=compute)
                )
            if missing.limit_effects:
                specs.append(
                    LimitSpec(
                        model=model.name,
                        target=target.split,
                        effects=missing.limit_effects,
                        scans=DEFAULT_SCAN_COUNT,
                        compute=compute,
                    )
                )
        return specs


class WorstScan(NamedTuple):
    """One of the scans with the most wrong points."""

    errors: ScanErrors
    inspection: Inspection | str  # or the error message, if the scan could not be segmented


@dataclass(frozen=True)
class ModelReport:
    """The measurements of one model on one target."""

    model: Model
    results: dict[Condition, Result]  # ALL, then the recorded weathers, then the simulated ones
    accumulators: dict[Condition, ConfusionAccumulator]
    limits: dict[LimitQuery, Limit]
    worst_scans: list[WorstScan]
    provenance: list[Provenance]


class RowLead(NamedTuple):
    """Two rows of a board, compared as the board compares them."""

    leader: SeedGroup
    runner_up: SeedGroup
    lead: Difference


@dataclass(frozen=True)
class TargetReport:
    """The measurements and comparisons on one target."""

    name: str
    board: Board
    model_reports: list[ModelReport]
    comparisons: list[Comparison]  # of the first model with each other one, without simulated weather
    recorded_leads: list[RowLead]  # between the first model's row and each other model's, likewise
    simulated_leads: list[RowLead]  # between the same rows, over REPORT_CONDITIONS


@dataclass(frozen=True)
class Report:
    """All the data that the HTML report presents."""

    models: list[Model]
    target_names: list[str]
    targets: list[TargetReport]  # only those with a result
    overview: Overview | None  # a row for each model
    pooled_overview: Overview | None  # the boards' rows that hold the models; None if no row has a second seed
    warnings: list[str]
    missing: list[str]  # a sentence for each measurement that is missing


class _MissingResults(NamedTuple):
    is_unscored: bool  # the model has no result on the target without simulated weather
    conditions: tuple[Condition, ...]
    limit_effects: tuple[str, ...]  # those that have no object counts


def validate_report_path(home: Home, output: Path) -> None:
    """Raise SquallError unless an HTML file can be written to `output`. Call it first, since runs can take hours."""
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise SquallError(f"A report is one HTML file, so name it NAME.html and not {output}.")
    existing_parent = next(parent for parent in output.absolute().parents if parent.exists())
    if not existing_parent.is_dir():
        raise SquallError(f"Cannot write {output}: {existing_parent} is not a directory.")
    validate_output_path(home, output)


def collect_report(request: ReportRequest, run_view_job: ViewJobRunner, are_model_files_rerun: bool = False) -> Report:
    """Return the report from stored results. `run_view_job` runs the job that segments one of the worst scans.

    Unless `are_model_files_rerun`, the report says that a model file's figures may be of earlier code.
    """
    target_reports = []
    warnings: list[str] = []
    missing: list[str] = []
    for target in request.targets:
        entries = [entry for model in request.models if (entry := target.find_entry(model)) and ALL in entry.mious]
        missing += [text for model in request.models for text in _describe_missing_results(model, target)]
        board_item = target.find_board()
        if not (entries and board_item):
            continue
        model_reports = [_collect_model_report(entry.model, target, run_view_job) for entry in entries]
        baselines = entries[1:] if entries[0].model.id == request.models[0].id else []
        target_reports.append(
            TargetReport(
                name=str(target),
                board=board_item[1],
                model_reports=model_reports,
                comparisons=[compare_entries(str(target), entries[0], baseline) for baseline in baselines],
                recorded_leads=_compare_rows(request.models, target, [ALL]),
                simulated_leads=_compare_rows(request.models, target, REPORT_CONDITIONS),
            )
        )
        for entry, model_report in zip(entries, model_reports, strict=True):
            warnings += list_bias_warnings(entry, list(model_report.results))
            if any(isinstance(scan.inspection, str) for scan in model_report.worst_scans):
                missing.append(f"The worst scans of {entry.model.name} on {target} have no picture.")
    warnings += [
        f"The file of {model.name} {'was not scored again for this report' if model.code.exists else 'is missing'}, "
        "so its figures are stored ones and may be of earlier code."
        for model in request.models
        if model.is_runnable and model.code and not (are_model_files_rerun and model.code.exists)
    ]
    return Report(
        models=request.models,
        target_names=list(map(str, request.targets)),
        targets=target_reports,
        overview=_build_model_overview(request),
        pooled_overview=_build_pooled_overview(request),
        warnings=list(dict.fromkeys(warnings)),
        missing=missing,
    )


def _compare_rows(models: list[Model], target: CurrentTarget, ranked_on: Sequence[Condition]) -> list[RowLead]:
    """Return one lead for each ranked row, other than the first model's, that holds one of `models`."""
    first_row, *rows = (target.find_row(model, ranked_on) for model in models)
    if not (first_row and first_row.is_rankable):
        return []
    other_rows = {row.names[0]: row for row in rows if row and row.is_rankable and row.names != first_row.names}
    leads = []
    for row in other_rows.values():
        leader, runner_up = sorted((first_row, row), key=lambda seeds: -(seeds.score or 0))
        if lead := compute_row_difference(leader, runner_up):
            leads.append(RowLead(leader, runner_up, lead))
    return leads


def _find_missing_results(model: Model, target: CurrentTarget, ignore_stored: bool = False) -> _MissingResults:
    """Return the evaluations and object counts of `model` on `target` that the report still needs.

    A target that was recorded in adverse weather needs neither simulated weather nor limits.
    """
    entry = None if ignore_stored else target.find_entry(model)
    is_unscored = not (entry and ALL in entry.result_ids)
    board_item = target.find_board()
    is_adverse = board_item[1].adverse if board_item else target.split.dataset_kind.adverse
    if is_adverse:
        return _MissingResults(is_unscored, (), ())
    simulated_entry = None if ignore_stored else target.find_entry(model, simulated=True)
    scored_conditions = simulated_entry.result_ids if simulated_entry else {}
    conditions = tuple(condition for condition in REPORT_CONDITIONS if condition not in scored_conditions)
    effects = EFFECTS if _list_limit_groups(target) else ()
    limit_effects = (effect for effect in effects if ignore_stored or not _find_object_counts(model, target, effect))
    return _MissingResults(is_unscored, conditions, tuple(limit_effects))


def _list_limit_groups(target: CurrentTarget) -> list[str]:
    return [group for group in LIMIT_GROUPS if group in list_groups(target.split.classes)]


def _find_object_counts(model: Model, target: CurrentTarget, effect: str) -> ObjectCounts | None:
    """Return stored counts over at least DEFAULT_SCAN_COUNT scans, or over all scans of a smaller target."""
    min_scan_count = min(DEFAULT_SCAN_COUNT, len(get_scan_signatures(target.home, target.split)))
    key = target.build_object_counts_key(model, min_scan_count)
    return find_object_counts(target.home, key, effect, allow_more_scans=True)


def _describe_missing_results(model: Model, target: CurrentTarget) -> Iterator[str]:
    missing = _find_missing_results(model, target)
    reason = "" if model.is_runnable else " Squall cannot run this model."
    if missing.is_unscored:
        yield f"{model.name} was not scored on {target}.{reason}"
        return
    if missing.conditions:
        conditions = format_truncated_list(missing.conditions, 3)
        yield f"{model.name} was not scored on {target} in simulated {conditions}.{reason}"
    if missing.limit_effects:
        yield f"The limits of {model.name} on {target} were not measured in {', '.join(missing.limit_effects)}.{reason}"


def _collect_model_report(model: Model, target: CurrentTarget, run_view_job: ViewJobRunner) -> ModelReport:
    results = _load_results(model, target)
    counts_by_effect = {effect: counts for effect in EFFECTS if (counts := _find_object_counts(model, target, effect))}
    queries = [
        LimitQuery(effect, group, distance_range)
        for group, distance_range, effect in product(_list_limit_groups(target), LIMIT_RANGES, counts_by_effect)
    ]
    scan_errors = find_worst_scans(target.load_accumulator(results[ALL], by_scan=True), None, WORST_SCAN_COUNT)
    return ModelReport(
        model=model,
        results=results,
        accumulators={condition: target.load_accumulator(result) for condition, result in results.items()},
        limits={query: find_limit(counts_by_effect[query.effect], query) for query in queries},
        worst_scans=[
            WorstScan(errors, _inspect_scan(model, target, errors.name, run_view_job)) for errors in scan_errors
        ],
        provenance=list_result_provenance(target.home, [result.id for result in results.values()]),
    )


def _load_results(model: Model, target: CurrentTarget) -> dict[Condition, Result]:
    """Return the results for ALL, the recorded weathers and REPORT_CONDITIONS, in that order."""
    simulated_results = target.load_results(model, simulated=True)
    results = target.load_results(model) | {
        condition: result for condition, result in simulated_results.items() if condition in REPORT_CONDITIONS
    }
    conditions = sorted(
        results, key=lambda condition: (condition != ALL, condition.simulated, get_condition_sort_key(condition))
    )
    return {condition: results[condition] for condition in conditions}


def _inspect_scan(model: Model, target: CurrentTarget, scan_name: str, run_view_job: ViewJobRunner) -> Inspection | str:
    """Return the scan's inspection, or the first line of the error. The scores remain valid if the model cannot run."""
    try:
        artifact_key = run_view_job(ViewSpec(model=model.name, split=target.split, scan=scan_name)).outcome
        inspection = Inspection.from_bytes(target.home.artifacts.read(artifact_key))
    except SquallError as error:
        return str(error).partition("\n")[0]
    target.home.artifacts.remove(artifact_key)
    return inspection


def _build_model_overview(request: ReportRequest) -> Overview | None:
    """Return an overview with a row for each model, under its own name."""
    return _build_overview(request, request.models, lambda entry: replace(entry, method=entry.model.name))


def _build_pooled_overview(request: ReportRequest) -> Overview | None:
    """Return an overview of the boards' rows that hold the models, or None if each of those rows has one model."""
    rows = [row for target in request.targets for model in request.models if (row := target.find_row(model, [ALL]))]
    if all(len(row.entries) == 1 for row in rows):
        return None
    models_by_id = {entry.model.id: entry.model for row in rows for entry in row.entries}
    return _build_overview(request, list(models_by_id.values()), lambda entry: entry)


def _build_overview(request: ReportRequest, models: list[Model], rename: Callable[[Entry], Entry]) -> Overview | None:
    model_ids = {model.id for model in models}
    boards: dict[int, BoardEntries] = {}
    for target, simulated in product(request.targets, (False, True)):
        board_item = target.find_board(simulated)
        if not board_item:
            continue
        board_id, board = board_item
        entries = [rename(entry) for entry in list_board_entries(target.home, board_id) if entry.model.id in model_ids]
        if entries:
            boards[board_id] = BoardEntries(board, entries)
    return build_overview(boards, None, None, MAX_MODELS) if boards else None
