"""The `squall study` command."""

from dataclasses import asdict
from itertools import chain
from typing import Annotated, Any

import typer
from rich.console import Console

from app.cli import options
from app.cli.output import AsJson, print_json, print_rows, show_job_progress, stderr, stdout, warn_if_unschedulable
from engine.common.errors import SquallError
from engine.recipe import DEFAULT_PRESET
from engine.studies.scores import MIOU, StudyTable
from squall.home import Home
from squall.reports.study import build_study_tables, format_plan
from squall.runs.queue import RETRYABLE_STATES, get_job
from squall.runs.trainings import get_setting_schemas
from squall.studies.planning import (
    StudyOptions,
    StudyPlan,
    find_study,
    plan_study,
    queue_study,
    run_study_in_foreground,
)
from squall.studies.queries import list_study_jobs
from squall.studies.tables import load_study_tables

cli = typer.Typer()


@cli.command()
def study(
    name: Annotated[
        str, typer.Argument(metavar="STUDY", help="A built-in study, such as table3, a TOML file, or a method.")
    ],
    source: options.Sources,
    targets: options.Targets,
    weather: options.Weather = None,
    seeds: Annotated[int, typer.Option(help="Runs of each variant.")] = 3,
    preset: options.Preset = DEFAULT_PRESET,
    overrides: options.Overrides = None,
    grid: Annotated[list[str] | None, typer.Option(help="FIELD=A,B,C: every variant with each value.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Do not reuse earlier runs.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be run.")] = False,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    queue: options.Queue = False,
    as_json: AsJson = False,
) -> None:
    """Run a list of variants with several seeds, and show their table."""
    home = Home()
    study_name, definition = find_study(name)
    schemas = get_setting_schemas(home, *dict.fromkeys(variant.method for variant in definition.variants))
    study_options = StudyOptions(
        source=source,
        targets=targets,
        weather=weather or [],
        preset=preset,
        seed_count=seeds,
        compute=options.parse_compute(device, backend, precision),
        overrides=options.parse_overrides(overrides, schemas),
    )
    plan = plan_study(home, study_name, definition.expand_grid(options.parse_grid(grid, schemas)), study_options, again)
    variant_names = [variant.name for variant in plan.study.variants]
    json_fields: dict[str, Any] = {
        "study": study_name,
        "new": len(plan.new_specs),
        "reused": len(plan.reused_job_ids),
        "seconds": plan.estimated_seconds,
        "variants": variant_names,
    }
    console = stderr if as_json else stdout
    console.print(format_plan(plan))
    if dry_run:
        if not as_json:
            stdout.print("\n".join(variant_names))
    elif queue:
        json_fields |= _queue_plan(home, plan, console)
    else:
        json_fields |= _run_plan(home, plan, print_tables=not as_json)
    if as_json:
        print_json(json_fields)


def _queue_plan(home: Home, plan: StudyPlan, console: Console) -> dict[str, Any]:
    """Queue the study, and return the JSON fields that identify it."""
    record = queue_study(home, plan)
    console.print(
        "Queued. `squall runs list` follows it, and its table fills on the Studies page. "
        f"`squall runs cancel --study {record.id}` stops it."
    )
    warn_if_unschedulable(home, get_job(home, record.job_ids[-1][-1]))
    return {"id": record.id, "runs": record.job_ids}


def _run_plan(home: Home, plan: StudyPlan, print_tables: bool) -> dict[str, Any]:
    """Run the study, and return the JSON fields with its results. Raise SquallError if a run did not finish."""
    with show_job_progress() as on_progress:
        record = run_study_in_foreground(home, plan, on_progress)
    for job in chain.from_iterable(list_study_jobs(home, record)):
        if job.state in RETRYABLE_STATES:
            raise SquallError(f"Not every run finished. Run {job.id}: {job.error or 'cancelled'}")
    study_tables = load_study_tables(home, record)
    if print_tables:
        for table in chain.from_iterable(map(build_study_tables, study_tables)):
            stdout.print(f"\n{table.full_caption}")
            print_rows(table.rows)
    return {"id": record.id, "runs": record.job_ids, "tables": list(map(_serialize_table, study_tables))}


def _serialize_table(table: StudyTable) -> dict[str, Any]:
    rows = [
        asdict(row)
        | {"variant": row.variant.name, "training": row.training.model_dump(mode="json")}
        | {"gain": row.gain and asdict(row.gain), "published": row.published_scores.get(MIOU)}
        for row in table.rows
    ]
    return {
        "target": table.board.target,
        "measured_on": table.board.scan_description,
        "published_benchmark": table.published_benchmark,
        "differences_from_published": table.differences_from_published,
        "rows": rows,
    }
