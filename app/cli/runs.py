"""The `squall runs` commands, and the table of a run's results."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.output import AsJson, confirm, print_json, print_rows, stdout, warn_if_unschedulable
from engine.common.errors import SquallError
from engine.common.text import format_count
from engine.weather.condition import ALL
from squall.home import Home
from squall.reports.progress import format_progress, format_status
from squall.reports.runs import format_job_summary
from squall.runs.deletion import delete_run, plan_deletion
from squall.runs.queue import (
    Job,
    LiveWorker,
    cancel_job,
    get_job,
    get_job_curves,
    get_job_log,
    get_waiting_reason,
    list_live_workers,
    list_runs,
    retry_job,
)
from squall.runs.serialization import serialize_job, serialize_job_results
from squall.services import list_stored_methods
from squall.studies.planning import cancel_study

cli = typer.Typer(help="Follow, cancel, retry, delete, export and import runs.")


def _parse_run_id(text: str) -> int:
    if not text.strip().isdecimal():
        raise SquallError(f"'{text}' is not a run's number. `squall runs list` shows them.")
    return int(text)


RunId = Annotated[
    int, typer.Argument(metavar="ID", parser=_parse_run_id, help="The number that `squall runs list` shows.")
]


def _serialize_run(job: Job, live_workers: list[LiveWorker]) -> dict[str, Any]:
    return serialize_job(job) | {
        "status": format_status(job),
        "seconds": job.seconds,
        "waiting": get_waiting_reason(job, live_workers),
    }


def _format_run_progress(job: Job, live_workers: list[LiveWorker]) -> str:
    return ". ".join(filter(None, [format_progress(job), get_waiting_reason(job, live_workers)]))


@cli.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the runs, newest first."""
    home = Home()
    runs = list_runs(home)
    live_workers = list_live_workers(home)
    if as_json:
        print_json([_serialize_run(job, live_workers) for job in runs])
    elif runs:
        print_rows(
            {
                "id": job.id,
                "name": job.name,
                "job": job.spec.kind,
                "state": format_status(job),
                "progress": _format_run_progress(job, live_workers),
            }
            for job in runs
        )
    else:
        stdout.print("No run yet. Start one with `squall train`.")


@cli.command()
def show(run_id: RunId, as_json: AsJson = False) -> None:
    """Show a run's settings, log and results."""
    home = Home()
    job = get_job(home, run_id)
    log_lines = get_job_log(home, run_id)
    live_workers = list_live_workers(home)
    if as_json:
        details = {
            "spec": job.spec.model_dump(mode="json"),
            "log": [message for _, message in log_lines],
            "curves": get_job_curves(home, run_id),
        }
        print_json(_serialize_run(job, live_workers) | details | serialize_job_results(home, job))
        return
    stdout.print(f"Run {job.id}, {job.name}: {format_status(job)}. {_format_run_progress(job, live_workers)}")
    stdout.print(format_job_summary(job.spec, list_stored_methods(home)))
    if traceback := (job.error or "").partition("\n")[2]:
        stdout.print(traceback)
    stdout.print(job.spec.model_dump_json(indent=2))
    for timestamp, message in log_lines:
        stdout.print(f"{datetime.fromtimestamp(timestamp):%H:%M:%S} {message}")
    print_results(home, job)


@cli.command()
def cancel(
    run_id: RunId,
    study: Annotated[bool, typer.Option("--study", help="ID is a study's. All its runs are stopped.")] = False,
) -> None:
    """Stop a queued or running run."""
    if study:
        cancelled_count = cancel_study(Home(), run_id)
        stdout.print(f"Cancelled {format_count(cancelled_count, 'run')} of study {run_id}.")
    else:
        cancel_job(Home(), run_id)
        stdout.print(f"Cancelled run {run_id}.")


@cli.command()
def retry(run_id: RunId) -> None:
    """Queue a failed or cancelled run again. It resumes from its saved progress."""
    home = Home()
    job = retry_job(home, run_id)
    stdout.print(f"Queued run {run_id} again.")
    warn_if_unschedulable(home, job)


@cli.command()
def delete(run_id: RunId, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Delete a run, with its model, results and files."""
    home = Home()
    deletion = plan_deletion(home, run_id)
    if not yes and not sys.stdin.isatty():
        raise SquallError(f"{deletion} Add --yes to go ahead.")
    if yes or confirm(f"{deletion} Go ahead?"):
        delete_run(home, run_id)
        stdout.print(f"Deleted run {run_id}.")


@cli.command()
def export(
    run_ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The numbers that `squall runs list` shows.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The zip file to write.")],
) -> None:
    """Write runs to one file, with their models and results, for someone else's home."""
    from squall.runs.transfer.exporter import export_runs

    runs = export_runs(Home(), list(map(_parse_run_id, run_ids)), output).runs
    result_count = sum(len(run.results) for run in runs)
    stdout.print(f"Wrote {output}: {format_count(len(runs), 'run')}, {format_count(result_count, 'result')}.")


@cli.command("import")
def import_file(file: Path, as_json: AsJson = False) -> None:
    """Import a file from `squall runs export`. Runs that this home already has are skipped."""
    from squall.runs.transfer.importer import import_runs

    runs = import_runs(Home(), file)
    if as_json:
        print_json(
            [{"id": run.id, "name": run.name, "renamed_from": run.renamed_from, "new": run.is_new} for run in runs]
        )
        return
    for run in runs:
        rename_note = f" It was {run.renamed_from}, a name that is taken here." if run.renamed_from else ""
        stdout.print(f"Run {run.id}, {run.name}: {'imported' if run.is_new else 'here already'}.{rename_note}")


def print_results(home: Home, job: Job) -> None:
    """Print a table of the job's results, and each target's scans with the most wrong points."""
    results = serialize_job_results(home, job)["results"]

    def has_values(column: str) -> bool:
        return any(result[column] is not None for result in results)

    columns = ["target", "condition", "scans", "miou", "miou_supported"]
    if has_values("sensor_loss"):
        columns += ["sensor_loss", "model_loss", "miou_surviving", "lost", "false_returns"]
    columns += filter(has_values, ("phantoms", "people_recall"))
    columns += ["classes", "miou_official", "accuracy"]
    print_rows({"model": job.name} | {column: result[column] for column in columns} for result in results)
    for result in results:
        if result["condition"] == ALL and result["worst_scans"]:
            scans = ", ".join(f"{scan['scan']} ({scan['wrong']:,})" for scan in result["worst_scans"])
            stdout.print(f"Scans of {result['target']} with the most wrong points: {scans}.")
