"""The functions of `import squall`.

Each takes `home`: a Home, its directory, or None for the one that the commands use. Each raises SquallError for invalid
input or a failed run.
"""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from db.home import Home
from db.repositories.datasets import get_dataset
from db.repositories.models import get_default_model_name, get_model
from engine.classes import IGNORE, SEMANTIC_KITTI, ClassSet
from engine.common.column_names import rename_reserved_columns
from engine.common.errors import SquallError, add_error_context, build_validated
from engine.drives.drive import DriveRef
from engine.models.function import Segment
from engine.networks.compute import Compute
from engine.ranking.groups import RankingQuery
from engine.recipe import DEFAULT_PRESET
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import read_array, read_scan_file
from engine.scoring.limits import DEFAULT_KEEP_FRACTION, DEFAULT_SCAN_COUNT, LimitQuery
from engine.scoring.ranges import DistanceRange
from engine.weather.condition import CLEAR
from squall.datasets import registration as datasets
from squall.datasets import weathering
from squall.drives.triage_runs import run_triage
from squall.leaderboards.rankings import find_rankings
from squall.models import registration as models
from squall.reports.report_file import write_report
from squall.runs import requests
from squall.runs.serialization import serialize_job_results, serialize_leaderboard
from squall.safety import limits
from squall.safety.gate import GateRequest
from squall.safety.junit import run_gate_with_junit
from squall.safety.serialization import serialize_verdict
from workers.execution.segmenters import get_cached_segmenter
from workers.processes.submit import open_foreground_runner, run_foreground_job
from workers.queue.jobs import Job

__all__ = ["Home", "SquallError"]

AnyPath = str | os.PathLike[str]
HomeLike = Home | AnyPath | None
Names = str | Sequence[str]


@dataclass(frozen=True)
class Segmentation:
    """The result of `segment`. Each array has one value for each row of the input."""

    labels: np.ndarray  # class indices, and 255 for a row without a return
    confidence: np.ndarray | None  # None for a model that returns only labels
    classes: tuple[str, ...]  # class names, by index
    notes: list[str]  # how the scan was read


def evaluate(
    model: str | Segment,
    target: Names,
    weather: Names = (),
    *,
    name: str | None = None,
    classes: AnyPath | Sequence[str] = SEMANTIC_KITTI.name,
    device: str = "auto",
    home: HomeLike = None,
) -> pd.DataFrame:
    """Score a model on each target, clear and in each weather. Store the results and return one row per condition.

    `model` is a model's name, or a function from (N, 4) points to N class indices or (N, C) scores. `name` and
    `classes` apply only to a function.
    """
    home = _open_home(home)
    targets = _to_list(target)
    conditions = _to_list(weather)
    if callable(model):
        class_set = models.resolve_model_classes(classes)
        _emit_warnings([models.get_unknown_classes_warning(home, class_set)])
        with _show_job_progress() as on_progress:
            job = models.evaluate_function(home, model, name, class_set, targets, conditions, on_progress)
    else:
        if name not in (None, model) or classes != SEMANTIC_KITTI.name:
            raise SquallError(f"`name` and `classes` apply only when `model` is a function, and not to '{model}'.")
        spec = requests.build_evaluate_spec(home, model, targets, conditions, _build_compute(device))
        with _show_job_progress() as on_progress:
            job = run_foreground_job(home, spec.model, spec, on_progress)
    _emit_warnings(job.outcome["warnings"])
    return _build_results_frame(home, job)


def train(
    method: str,
    source: Names,
    targets: Names,
    weather: Names = (),
    *,
    preset: str = DEFAULT_PRESET,
    seed: int = 0,
    from_model: str | None = None,
    name: str | None = None,
    device: str = "auto",
    home: HomeLike = None,
    **changes: Any,
) -> pd.DataFrame:
    """Train a model, score it on each target, and return the same rows as `evaluate`.

    `from_model` names a model to fine-tune, and `changes` override fields of the preset or the method.
    """
    home = _open_home(home)
    compute = _build_compute(device)
    overrides = {key: list(value) if isinstance(value, tuple) else value for key, value in changes.items()}
    spec = requests.build_train_spec(
        home, method, source, _to_list(targets), _to_list(weather), preset, seed, overrides, compute, from_model
    )
    with _show_job_progress() as on_progress:
        job = run_foreground_job(home, requests.validate_run_name(name), spec, on_progress)
    _emit_warnings(job.outcome["warnings"])
    return _build_results_frame(home, job)


def segment(
    scan: ArrayLike | AnyPath, model: str | None = None, *, device: str = "auto", home: HomeLike = None, **reading: Any
) -> Segmentation:
    """Return the labels of a scan file, or of rows of x, y, z and an optional intensity.

    `reading` takes `columns`, `intensity_scale`, `sensor_height`, `up`, `units` and `level`, as `squall segment` does.
    The model stays loaded for the next call.
    """
    home = _open_home(home)
    read_options = build_validated(ReadOptions, **reading)
    if not isinstance(model, str | None):
        raise SquallError("`model` must be a model's name. Call a function directly, or register it with add_model.")
    stored_model = get_model(home, model or get_default_model_name(home)).require_runnable()
    if isinstance(scan, str | os.PathLike):
        scan_name = os.fspath(scan)
        standalone_scan = read_scan_file(Path(scan).expanduser(), scan_name, read_options)
    else:
        scan_name = "the array"
        standalone_scan = read_array(scan, read_options)
    translation, alignment_notes, alignment_warnings = standalone_scan.compute_alignment(stored_model.requirements)
    _emit_warnings(alignment_warnings)
    segmenter = get_cached_segmenter(home, stored_model, _build_compute(device))
    with add_error_context(scan_name):
        labels, confidence, *_ = segmenter(standalone_scan.scan.translate(translation))
    return Segmentation(
        labels=standalone_scan.expand_to_file_rows(labels, IGNORE),
        confidence=None if confidence is None else standalone_scan.expand_to_file_rows(confidence, 0),
        classes=segmenter.classes.names,
        notes=standalone_scan.notes + alignment_notes,
    )


def triage(
    drive: AnyPath,
    model: str | None = None,
    *,
    second: str | None = None,
    topic: str | None = None,
    device: str = "auto",
    home: HomeLike = None,
    **reading: Any,
) -> pd.DataFrame:
    """Return one row for each sweep of a directory, an MCAP file or a ROS bag, sorted by descending doubt."""
    drive_ref = DriveRef.from_path(Path(drive), topic)
    read_options = build_validated(ReadOptions, **reading)
    compute = _build_compute(device)
    with _show_job_progress() as on_progress:
        result = run_triage(_open_home(home), drive_ref, model, second, read_options, compute, on_progress)
    _emit_warnings(result.job.outcome["warnings"])
    return _build_frame(result.serialize_ranking())


@overload
def weather(points: ArrayLike, condition: str, *, home: HomeLike = None, **reading: Any) -> np.ndarray: ...
@overload
def weather(
    points: ArrayLike, condition: str, labels: ArrayLike, *, home: HomeLike = None, **reading: Any
) -> tuple[np.ndarray, np.ndarray]: ...
def weather(
    points: ArrayLike, condition: str, labels: ArrayLike | None = None, *, home: HomeLike = None, **reading: Any
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """Return rows of x, y, z, intensity and any further columns, after one simulated condition such as "fog:50".

    Given `labels`, which are class indices, also return the labels of the new rows, with 255 for a false return.
    """
    read_options = build_validated(ReadOptions, **reading)
    rows, new_labels = weathering.apply_weather_to_array(points, condition, labels, read_options)
    return rows if labels is None else (rows, new_labels)


def leaderboard(
    target: str | None = None, weather: str | None = None, *, baseline: str | None = None, home: HomeLike = None
) -> pd.DataFrame:
    """Return one row for each model on each board, with the columns of `squall leaderboard --json`.

    Instead of `conditions` and `summaries`, each condition, effect and suite has a column with its mIoU.
    """
    rankings = find_rankings(_open_home(home), target, RankingQuery(baseline, weather))
    rows = []
    for record in serialize_leaderboard(rankings):
        means = {name: summary["mean"] for name, summary in record.pop("summaries").items()}
        mious = {str(result["condition"]): result["miou"] for result in record.pop("conditions")}
        rows.append(record | means | rename_reserved_columns(mious, record.keys() - {CLEAR}, "weather"))
    return _build_frame(rows)


def limit(
    model: str,
    target: str,
    weather: str,
    *,
    group: str = "people",
    range: str | None = None,
    keep: float = DEFAULT_KEEP_FRACTION,
    scans: int = DEFAULT_SCAN_COUNT,
    device: str = "auto",
    home: HomeLike = None,
) -> dict[str, Any]:
    """Find the simulated fog, rain or snow at which a model detects under `keep` of the objects it does in clear air.

    `range` is in metres, as in "20:40". Return what `squall limit --json` prints.
    """
    home = _open_home(home)
    query = LimitQuery(weather, group, DistanceRange.parse(range), keep)
    with open_foreground_runner(home, _show_job_progress) as run_job:
        model_limit = limits.measure_limit(home, model, target, query, _build_compute(device), run_job, scans)
    _emit_warnings(model_limit.warnings)
    return limits.serialize_limit(model_limit)


def compare(
    model: str,
    baseline: str,
    target: str,
    weather: Names = (),
    *,
    metric: str = "miou",
    range: str | None = None,
    fail_below: float | None = None,
    fail_on_falls: bool = False,
    rules: AnyPath | None = None,
    junit: AnyPath | None = None,
    device: str = "auto",
    home: HomeLike = None,
) -> dict[str, Any]:
    """Compare a model with a baseline in each condition. Return what `squall compare --json` prints, with `passed`.

    `rules` is the path of a rules file, and `junit` that of a JUnit XML report to write.
    """
    request = GateRequest(
        candidate=model,
        baseline=baseline,
        target=target,
        weather=_to_list(weather),
        metric=metric,
        range=range,
        fail_below=fail_below,
        fail_on_falls=fail_on_falls,
        rules_path=None if rules is None else Path(rules),
        compute=_build_compute(device),
    )
    junit_path = None if junit is None else Path(junit)
    verdict = run_gate_with_junit(_open_home(home), request, _show_job_progress, junit_path)
    _emit_warnings(verdict.warnings)
    return serialize_verdict(verdict)


def report(
    models: Names, targets: Names, output: AnyPath, *, measure: bool = True, device: str = "auto", home: HomeLike = None
) -> Path:
    """Write one HTML file that opens offline, as `squall report` does, and return its path."""
    home = _open_home(home)
    output_path = Path(output).expanduser().absolute()
    with open_foreground_runner(home, _show_job_progress) as run_job:
        contents = write_report(
            home,
            _to_list(models),
            _to_list(targets),
            output_path,
            measure_missing=measure,
            compute=_build_compute(device),
            run_job=run_job,
        )
    _emit_warnings(contents.missing)
    return output_path


def add_model(
    name: str,
    file: AnyPath,
    *,
    python: AnyPath | None = None,
    classes: AnyPath | Sequence[str] = SEMANTIC_KITTI.name,
    timeout: float = models.DEFAULT_TIMEOUT_SECONDS,
    home: HomeLike = None,
) -> None:
    """Register a Python file that defines `segment(points)` as a model, as `squall model add` does."""
    home = _open_home(home)
    interpreter = os.fspath(python) if python else None
    spec = models.build_add_spec(Path(file), interpreter, classes, timeout)
    with _show_job_progress() as on_progress:
        job = run_foreground_job(home, requests.validate_name(name), spec, on_progress)
    classes_warning = models.get_unknown_classes_warning(home, ClassSet.deserialize(spec.classes))
    _emit_warnings([*job.outcome["warnings"], classes_warning])


def add_dataset(
    name: str,
    path: AnyPath,
    kind: str,
    *,
    classes: AnyPath | None = None,
    label_map: str = "official",
    home: HomeLike = None,
) -> dict[str, int]:
    """Register a dataset, as `squall dataset add` does, and return the scan count of each split."""
    home = _open_home(home)
    classes_file = datasets.read_classes_file(classes)
    _emit_warnings([datasets.add_dataset(home, name, Path(path), kind, label_map, classes_file)])
    return get_dataset(home, name).scans


def _open_home(home: HomeLike) -> Home:
    if isinstance(home, Home):
        return home
    return Home(Path(home) if home else None)


def _to_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _build_compute(device: str) -> Compute:
    return build_validated(Compute, device=device)


def _emit_warnings(messages: Sequence[str | None]) -> None:
    """Warn of each message that is not None, at the line that called the API function."""
    for message in filter(None, messages):
        warnings.warn(message, stacklevel=3)


def _build_results_frame(home: Home, job: Job) -> pd.DataFrame:
    results = serialize_job_results(home, job)["results"]
    return _build_frame([{"model": job.name} | result | {"condition": str(result["condition"])} for result in results])


def _build_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return `rows` with NaN for None, and with the wide `iou` column last."""
    frame = pd.DataFrame([{key: np.nan if value is None else value for key, value in row.items()} for row in rows])
    return frame[sorted(frame.columns, key=lambda name: name == "iou")]


@contextmanager
def _show_job_progress() -> Iterator[Callable[[Job], None]]:
    """Show a tqdm bar, and yield the callback that updates it from a job."""
    with tqdm(desc="starting", unit="", leave=False) as bar:

        def update_bar(job: Job) -> None:
            if bar.disable:  # set by TQDM_DISABLE; a disabled bar has no `desc`
                return
            description = f"{job.name}, {job.stage or 'starting'}"
            if description != bar.desc:
                bar.set_description_str(description, refresh=False)
                bar.reset(job.total or None)
            bar.update(job.done - bar.n)

        yield update_bar
