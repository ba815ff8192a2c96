"""The tables of the HTML report."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import PurePath
from typing import NamedTuple

from engine.models.model import Model, ModelKind
from engine.ranking.entry import get_recipe_and_group
from engine.scoring.bootstrap import MIN_BLOCKS
from engine.scoring.confusion import BAND_NAMES
from engine.scoring.limits import EFFECTS, Limit
from engine.scoring.metrics import BAND_RANGES, PEOPLE_RECALL
from engine.weather.condition import ALL, SEVERITIES, Condition
from squall.reports.document.findings import format_scan_summary, format_weather
from squall.reports.limits import format_few_scenes_warning, format_limit, format_limit_interval, format_too_few_objects
from squall.reports.report_data import ModelReport, Report, TargetReport
from squall.reports.table import Cell, Table
from squall.reports.weather import DAMAGE_COLUMNS

EFFECTS_WITHOUT_FALSE_RETURNS = ("fog", "wet_ground")  # as Squall simulates them


class LimitCell(NamedTuple):
    """The text of one effect's limit."""

    model_limit: str
    interval: str = ""
    perfect_model_limit: str = ""


class LimitRow(NamedTuple):
    """The text of one model's limits for one group of objects in one distance range."""

    object_group: str
    model_name: str
    clear_detections: str
    too_few_message: str  # replaces `cells` unless it is empty
    cells: list[LimitCell]  # one for each of EFFECTS
    warning: str


def _iter_scored_conditions(target: TargetReport, simulated: bool) -> Iterator[tuple[Condition, ModelReport]]:
    """Yield condition by condition, so that the models' rows for one condition are adjacent."""
    conditions = dict.fromkeys(condition for report in target.model_reports for condition in report.results)
    for condition in conditions:
        if condition.simulated == simulated:
            yield from ((condition, report) for report in target.model_reports if condition in report.results)


def build_people_table(target: TargetReport, simulated: bool) -> Table:
    """Return the recall of people by range band, in recorded weather or at the highest severity of each of EFFECTS."""
    metrics = {"all ranges": PEOPLE_RECALL}
    metrics |= {
        name: PEOPLE_RECALL._replace(distance_range=band) for name, band in zip(BAND_NAMES, BAND_RANGES, strict=True)
    }
    rows: list[dict[str, Cell]] = []
    for condition, model_report in _iter_scored_conditions(target, simulated):
        if simulated and not (condition.effect in EFFECTS and condition.level == SEVERITIES[-1]):
            continue
        recalls = {name: metric.compute(model_report.accumulators[condition]) for name, metric in metrics.items()}
        cells = {
            name: "no people" if recall is None else f"{recall:.1f}% of {point_count:,}"
            for name, (recall, point_count) in recalls.items()
        }
        if recalls["all ranges"].point_count:
            rows.append({"weather": format_weather(target, condition), "model": model_report.model.name, **cells})
    return Table(f"Points on people that are recognised, on {target.name}", rows)


def iter_regression_tables(target: TargetReport) -> Iterator[Table]:
    """Yield a table of the first model's sharp regressions against each other model."""
    for comparison in target.comparisons:
        model_name = comparison.candidate.model_name
        baseline_name = comparison.baseline.model_name
        rows: list[dict[str, Cell]] = [
            {
                "figure": str(regression.metric),
                "weather": format_weather(target, condition),
                f"{model_name} (%)": regression.value,
                f"{baseline_name} (%)": regression.baseline,
                "labelled points": f"{regression.point_count:,}",
            }
            for condition, regression in comparison.regressions
        ]
        notes = "" if rows else "Nothing is much worse."
        yield Table(f"{model_name} against {baseline_name}, on {target.name}", rows, notes)


def build_severity_table(target: TargetReport) -> Table:
    """Return each model's mIoU, sensor loss, model loss and recall of people in each simulated condition."""
    rows: list[dict[str, Cell]] = []
    for condition, model_report in _iter_scored_conditions(target, simulated=True):
        result = model_report.results[condition]
        rows.append(
            {
                "weather": format_weather(target, condition),
                "model": model_report.model.name,
                "mIoU before": model_report.results[ALL].scores.miou,
                "mIoU": result.scores.miou,
                DAMAGE_COLUMNS["sensor_loss"]: result.damage.sensor_loss if result.damage else None,
                DAMAGE_COLUMNS["model_loss"]: result.damage.model_loss if result.damage else None,
                "people recall (%)": PEOPLE_RECALL.compute(model_report.accumulators[condition]).value,
            }
        )
    notes = (
        "The fall in mIoU has two parts: the sensor loss, from points that the weather took, and the model loss, from "
        "labels that changed on the points that are left."
    )
    return Table(f"The curves' figures, on {target.name}", rows, notes)


def build_phantom_table(target: TargetReport, simulated: bool) -> Table:
    """Return each model's phantom points per scan, with a row for each weather that has false returns."""
    rows_by_weather: dict[str, dict[str, Cell]] = {}
    for condition, model_report in _iter_scored_conditions(target, simulated):
        if simulated and condition.effect in EFFECTS_WITHOUT_FALSE_RETURNS:
            continue
        damage = model_report.results[condition].damage
        if damage and damage.phantoms is not None:
            weather = format_weather(target, condition)
            row = rows_by_weather.setdefault(weather, {"weather": weather})
            row[f"{model_report.model.name} (points a scan)"] = damage.phantoms
    columns = dict.fromkeys(name for row in rows_by_weather.values() for name in row)
    rows = [{name: row.get(name) for name in columns} for row in rows_by_weather.values()]
    return Table(f"Phantoms on {target.name}", rows)


def iter_limit_rows(target: TargetReport) -> Iterator[LimitRow]:
    """Yield a row for each group of objects, distance range and model that has a limit."""
    queries = [query for model_report in target.model_reports for query in model_report.limits]
    for group, distance_range in dict.fromkeys((query.group, query.distance_range) for query in queries):
        for model_report in target.model_reports:
            limits_by_effect = {
                query.effect: limit
                for query, limit in model_report.limits.items()
                if (query.group, query.distance_range) == (group, distance_range)
            }
            if not limits_by_effect:
                continue
            limit = next(iter(limits_by_effect.values()))  # the counts in clear air do not depend on the effect
            yield LimitRow(
                object_group=f"{group} {distance_range}",
                model_name=model_report.model.name,
                clear_detections=f"{limit.detected_count:,} of {limit.labelled_count:,}",
                too_few_message=format_too_few_objects(limit) if limit.has_too_few_objects else "",
                cells=[_build_limit_cell(limits_by_effect.get(effect)) for effect in EFFECTS],
                warning=format_few_scenes_warning(limit)
                if limit.block_count < MIN_BLOCKS and not limit.has_too_few_objects
                else "",
            )


def _build_limit_cell(limit: Limit | None) -> LimitCell:
    if limit is None:
        return LimitCell("not measured")
    return LimitCell(
        format_limit(limit, limit.model_curve),
        format_limit_interval(limit, limit.model_curve),
        format_limit(limit, limit.sensor_curve),
    )


def build_data_table(report: Report) -> Table:
    """Return each target's size, classes, label map and fingerprint."""
    rows: list[dict[str, Cell]] = []
    for target in report.targets:
        board = target.board
        limits = [limit for model_report in target.model_reports for limit in model_report.limits.values()]
        limit_scan_counts = sorted({limit.scan_count for limit in limits})
        present_class_count = target.model_reports[0].results[ALL].scores.classes
        rows.append(
            {
                "data": target.name,
                "scans": format_scan_summary(target),
                "classes present": f"{present_class_count} of {len(board.classes)}",
                "scans used for limits": " or ".join(f"{count:,}" for count in limit_scan_counts) or "none",
                "label map": board.label_map,
                "fingerprint": board.fingerprint[:16],
            }
        )
    notes = (
        "Data counts as clear unless it is registered as bad weather. The fingerprint is a hash of every point and "
        "label, and is the same on any machine."
    )
    return Table("Data", rows, notes)


def build_models_table(report: Report) -> Table:
    """Return each model's origin, training and size."""
    return Table("Models", [{"model": model.name, "what it is": _describe_model(model)} for model in report.models])


def _describe_model(model: Model) -> str:
    if model.code:
        return f"Outside code, in the file {PurePath(model.code.path).name}"
    if not model.checkpoint:
        return "Predictions made elsewhere" if model.kind == ModelKind.PREDICTIONS else "Outside code"
    size = f"; {model.parameters / 1e6:.1f} million parameters" if model.parameters else ""
    if model.is_external:
        return f"An imported checkpoint{size}"
    origin = "Squall's built-in model" if model.is_standalone else "Trained by Squall"
    recipe, _ = get_recipe_and_group(model)
    source = f"{model.source} (simulated scans)" if model.simulated else model.source
    return f"{origin}; method {model.method}, recipe {recipe}, seed {model.seed}; on {source}{size}"


def build_runs_table(report: Report) -> Table:
    """Return the id, code version, finish time and runtime of each run behind the scores."""
    rows: list[dict[str, Cell]] = [
        {
            "model": model_report.model.name,
            "data": target.name,
            "run": run.job_id,
            "Squall": run.code_version,
            "finished (UTC)": _format_utc_time(run.finished_at),
            "ran on": run.runtime,
        }
        for target in report.targets
        for model_report in target.model_reports
        for run in model_report.provenance
    ]
    return Table("The runs behind the scores", rows)


def _format_utc_time(timestamp: float | None) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M}" if timestamp else ""
