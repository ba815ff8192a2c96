"""Prepares the values that report.html displays.

Type checkers cannot read a template, so it calls no function and reads only the fields of the classes here, and of
Table, LimitRow and ScanImages.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple

from engine import weather
from engine.scoring.limits import DEFAULT_KEEP_FRACTION
from engine.scoring.metrics import LARGE_DROP_PERCENT
from engine.scoring.objects import MIN_POINTS, MIN_TRUE_POSITIVES
from squall.reports.document import drawing, findings, tables
from squall.reports.matrix import render_matrix_html
from squall.reports.report_data import Report, TargetReport, WorstScan
from squall.reports.table import Table, format_cell


class ScanFigure(NamedTuple):
    """One of the worst scans, with its images or the reason why it has none."""

    caption: str
    images: drawing.ScanImages | None
    error_message: str


@dataclass(frozen=True)
class TargetContext:
    """One target's content in each section of the report."""

    name: str
    scan_summary: str
    scan_description: str
    has_artificial_scans: bool  # simulated or corrupted
    recorded_findings: list[str]
    simulated_findings: list[str]
    recorded_people_table: Table
    simulated_people_table: Table
    regression_tables: list[Table]
    severity_table: Table
    severity_chart: str | None  # a data URI
    limit_rows: list[tables.LimitRow]
    limit_chart: str | None  # a data URI
    recorded_phantom_table: Table
    simulated_phantom_table: Table
    worst_scans: dict[str, list[ScanFigure]]  # by model name


def build_template_context(report: Report) -> dict[str, object]:
    """Return the variables of report.html."""
    model_colors = drawing.assign_model_colors(report.models)
    return {
        "model_names": [model.name for model in report.models],
        "model_colors": model_colors,
        "target_names": report.target_names,
        "targets": [_build_target_context(target, model_colors) for target in report.targets],
        "missing": report.missing,
        "caveats": list(findings.iter_caveats(report)),
        "matrix_html": render_matrix_html(report.overview) if report.overview else "",
        "pooled_matrix_html": render_matrix_html(report.pooled_overview) if report.pooled_overview else "",
        "appendix_tables": [
            tables.build_data_table(report),
            tables.build_models_table(report),
            tables.build_runs_table(report),
        ],
        "written_at": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "squall_version": version("squall"),
        "weather_version": weather.VERSION,
        "limit_threshold": f"{DEFAULT_KEEP_FRACTION:.0%}",
        "regression_threshold": LARGE_DROP_PERCENT,
        "min_object_points": MIN_POINTS,
        "min_detected_points": MIN_TRUE_POSITIVES,
        "ring_radii": drawing.RING_RADII_METRES,
        "error_legend": drawing.ERROR_LEGEND,
    }


def _build_target_context(target: TargetReport, model_colors: dict[str, str]) -> TargetContext:
    return TargetContext(
        name=target.name,
        scan_summary=findings.format_scan_summary(target),
        scan_description=target.board.scan_description,
        has_artificial_scans=target.board.simulated or target.board.is_kitti_c,
        recorded_findings=list(findings.iter_recorded_findings(target)),
        simulated_findings=list(findings.iter_simulated_findings(target)),
        recorded_people_table=tables.build_people_table(target, simulated=False),
        simulated_people_table=tables.build_people_table(target, simulated=True),
        regression_tables=list(tables.iter_regression_tables(target)),
        severity_table=tables.build_severity_table(target),
        severity_chart=drawing.draw_severity_curves(target, model_colors),
        limit_rows=list(tables.iter_limit_rows(target)),
        limit_chart=drawing.draw_limit_curves(target, model_colors),
        recorded_phantom_table=tables.build_phantom_table(target, simulated=False),
        simulated_phantom_table=tables.build_phantom_table(target, simulated=True),
        worst_scans={
            model_report.model.name: [_build_scan_figure(scan) for scan in model_report.worst_scans]
            for model_report in target.model_reports
        },
    )


def _build_scan_figure(scan: WorstScan) -> ScanFigure:
    errors = scan.errors
    caption = f"Scan {errors.name}: {errors.false_negatives:,} wrong points, mIoU {format_cell(errors.score)}"
    if isinstance(scan.inspection, str):
        return ScanFigure(caption, images=None, error_message=scan.inspection)
    return ScanFigure(caption, drawing.draw_scan_images(scan.inspection), error_message="")
