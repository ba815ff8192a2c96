"""The `segment`, `triage` and `scan info` commands, which read standalone scans and drives."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.options import Backend, Device, Precision, parse_compute
from app.cli.output import (
    AsJson,
    print_json,
    print_json_or_text,
    print_rows,
    print_warnings,
    show_job_progress,
    stderr,
    stdout,
)
from app.cli.read_options import (
    Columns,
    IntensityScale,
    Level,
    Model,
    SensorHeight,
    Topic,
    Units,
    Up,
    parse_read_options,
)
from app.cli.running import print_job_warnings, run_in_foreground
from engine.common.errors import SquallError
from engine.common.text import format_count
from engine.drives.drive import DriveRef
from engine.export.writers import OUTPUT_FORMATS
from squall.drives.segmentation import build_segment_spec, describe_scans
from squall.drives.triage_runs import run_triage
from squall.home import Home
from squall.reports.drives import DOUBT_NOTE, format_timestamp

cli = typer.Typer()
scan_cli = typer.Typer(help="Inspect a scan file or a drive.")
MAX_PRINTED_WARNING_COUNT = 5


@cli.command()
def segment(
    context: typer.Context,
    scans: Annotated[list[Path], typer.Argument(help="Scan files, directories of them, MCAP files or ROS bags.")],
    model: Model = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file, or a directory.")] = None,
    output_format: Annotated[
        str | None, typer.Option("--format", help=f"For a directory: {', '.join(OUTPUT_FORMATS)}.")
    ] = None,
    topic: Topic = None,
    columns: Columns = None,
    intensity_scale: IntensityScale = None,
    sensor_height: SensorHeight = None,
    up: Up = "z",
    units: Units = None,
    level: Level = True,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    as_json: AsJson = False,
) -> None:
    """Write a label for every point of each scan, with the ids of the model's classes."""
    home = Home()
    read_options = parse_read_options(context)
    compute = parse_compute(device, backend, precision)
    spec = build_segment_spec(home, model, scans, output, output_format, topic, read_options, compute)
    reports = run_in_foreground(home, spec.model, spec).outcome
    written_reports = [report for report in reports if "error" not in report]
    errors = [report["error"] for report in reports if "error" in report]
    if as_json:
        print_json(written_reports)
    else:
        _print_segment_reports(written_reports)
    warnings = [f"{report['scan']}: {warning}" for report in written_reports for warning in report["warnings"]]
    print_warnings(warnings[:MAX_PRINTED_WARNING_COUNT])
    if omitted_warnings := warnings[MAX_PRINTED_WARNING_COUNT:]:
        stderr.print(f"There are {len(omitted_warnings):,} more warnings, which --json lists.")
    for error in errors:
        stderr.print(error)
    if errors:
        raise SquallError(f"{len(written_reports)} of {len(reports)} scans were written.")


@scan_cli.command()
def info(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A scan, a directory of scans, an MCAP file or a ROS bag.")],
    topic: Topic = None,
    columns: Columns = None,
    intensity_scale: IntensityScale = None,
    sensor_height: SensorHeight = None,
    up: Up = "z",
    units: Units = None,
    level: Level = True,
    as_json: AsJson = False,
) -> None:
    """Show how a scan or a drive is read."""
    description = describe_scans(file, topic, parse_read_options(context))
    print_json_or_text(description, "\n".join(description["notes"]), as_json)


@cli.command()
def triage(
    context: typer.Context,
    drive: Annotated[Path, typer.Argument(help="A directory of scans, an MCAP file or a ROS bag.")],
    model: Model = None,
    second: Annotated[str | None, typer.Option(help="Another model, whose disagreement adds to the doubt.")] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many sweeps to show. --json has them all.")] = 10,
    topic: Topic = None,
    columns: Columns = None,
    intensity_scale: IntensityScale = None,
    sensor_height: SensorHeight = None,
    up: Up = "z",
    units: Units = None,
    level: Level = True,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    as_json: AsJson = False,
) -> None:
    """Rank a drive's sweeps by how likely the model is to be wrong on them. It needs no labels."""
    home = Home()
    compute = parse_compute(device, backend, precision)
    drive_ref = DriveRef.from_path(drive, topic)
    with show_job_progress() as on_progress:
        result = run_triage(home, drive_ref, model, second, parse_read_options(context), compute, on_progress)
    print_job_warnings(result.job)
    ranking = result.serialize_ranking()
    if as_json:
        print_json(ranking)
        return
    print_rows(map(_build_triage_row, ranking[:rows]))
    stdout.print(
        f"The worst {min(rows, len(ranking))} of {format_count(len(ranking), 'sweep')} for {result.job.name}. "
        f"{DOUBT_NOTE}\nTo watch it, open /inspect?source=Drive&run={result.job.id} in the dashboard."
    )


def _print_segment_reports(reports: list[dict[str, Any]]) -> None:
    columns = ("model", "scan", "output", "points")
    print_rows({name: report[name] for name in columns} | {"seconds": f"{report['seconds']:.2f}"} for report in reports)
    if len(reports) == 1:
        stdout.print(" ".join(reports[0]["notes"]))


def _build_triage_row(sweep: dict[str, Any]) -> dict[str, Any]:
    time_column = {} if sweep["seconds"] is None else {"at": format_timestamp(sweep["seconds"])}
    return {"scan": sweep["scan"], **time_column, "doubt": sweep["doubt"], "reasons": "; ".join(sweep["reasons"])}
