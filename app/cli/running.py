"""Running a command's job, in the foreground or on the queue."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.cli.output import (
    print_json,
    print_json_or_text,
    print_warnings,
    show_job_progress,
    warn_if_unschedulable,
)
from app.cli.runs import print_results
from squall.home import Home
from squall.runs.queue import Job, JobSpec, ModelSpec, open_foreground_runner, queue_job, run_foreground_job
from squall.runs.serialization import serialize_job, serialize_job_results


def run_in_foreground(home: Home, name: str | None, spec: JobSpec) -> Job:
    """Run a job with a progress bar, and return it when it has finished. Raise SquallError if it fails."""
    with show_job_progress() as on_progress:
        return run_foreground_job(home, name, spec, on_progress)


@contextmanager
def open_job_runner(home: Home) -> Iterator[Callable[[ModelSpec], Job]]:
    """Yield a function that runs any number of jobs in one process, and prints each evaluation's warnings."""
    with open_foreground_runner(home, show_job_progress) as run_job:

        def run_and_print_warnings(spec: ModelSpec) -> Job:
            job = run_job(spec)
            if spec.kind == "evaluate":
                print_job_warnings(job)
            return job

        yield run_and_print_warnings


def run_or_queue(home: Home, name: str | None, spec: JobSpec, queue: bool, as_json: bool) -> None:
    """Run a job that stores results and print them, or with `queue` submit it to the workers and print its id."""
    if queue:
        job = queue_job(home, name, spec)
        print_json_or_text(serialize_job(job), f"Queued run {job.id}: {job.name}", as_json)
        warn_if_unschedulable(home, job)
        return
    job = run_in_foreground(home, name, spec)
    if as_json:
        print_json(serialize_job_results(home, job))
    else:
        print_results(home, job)
    print_job_warnings(job)


def print_job_warnings(job: Job) -> None:
    """Print the warnings in a finished job's outcome."""
    print_warnings(job.outcome.get("warnings", []))
