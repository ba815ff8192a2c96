"""Reading and cancelling jobs."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection

from db.home import Home
from db.repositories.jobs import (
    JobRecord,
    JobState,
    list_active_job_records,
    list_job_records,
    list_run_records,
    list_run_records_by_name,
    mark_jobs_cancelled,
    write_log,
)
from engine.common.errors import ModelError, SquallError
from workers.job_definition import JobSpec
from workers.jobs.registry import get_requirements, parse_spec


@dataclass(frozen=True)
class Job(JobRecord):
    """A snapshot of a job with its parsed spec."""

    spec: JobSpec


def parse_job(record: JobRecord) -> Job:
    """Return `record` with its spec parsed. An invalid spec becomes an UnreadableSpec."""
    return Job(**vars(record), spec=parse_spec(record.spec_json))


def get_jobs(home: Home, job_ids: list[int]) -> dict[int, Job]:
    """Return the jobs among `job_ids` that exist, by id."""
    return {record.id: parse_job(record) for record in list_job_records(home, job_ids)}


def find_job(home: Home, job_id: int) -> Job | None:
    """Return the job, or None if it does not exist."""
    return get_jobs(home, [job_id]).get(job_id)


def get_job(home: Home, job_id: int) -> Job:
    """Return the job. Raises SquallError if it does not exist."""
    if job := find_job(home, job_id):
        return job
    raise SquallError(f"There is no run {job_id}. `squall runs list` shows them.")


def list_runs(home: Home, limit: int | None = None, states: tuple[JobState, ...] = tuple(JobState)) -> list[Job]:
    """Return up to `limit` runs in one of `states`, newest first."""
    return [parse_job(record) for record in list_run_records(home, limit, states)]


def list_runs_by_name(home: Home, name: str) -> list[Job]:
    """Return the runs named `name`, oldest first."""
    return [parse_job(record) for record in list_run_records_by_name(home, name)]


def find_job_using_model(connection: Connection, model_name: str) -> Job | None:
    """Return the oldest queued or running job, in any queue, that reads or writes the model `model_name`."""
    for job in map(parse_job, list_active_job_records(connection)):
        requirements = get_requirements(job.spec)
        if model_name in (job.name, requirements.parent_model, *requirements.models):
            return job
    return None


def build_job_error(job: Job) -> SquallError:
    """Return the exception for a failed or cancelled job."""
    if not job.error:
        return SquallError(f"Run {job.id} was {job.state}.")
    # Only the error of a user's model has several lines, since it includes the traceback.
    return ModelError(job.error) if "\n" in job.error else SquallError(job.error)


def cancel_jobs(home: Home, job_ids: Iterable[int]) -> int:
    """Cancel the queued and running jobs among `job_ids`, and return their count."""
    with home.transaction() as connection:
        cancelled_ids = mark_jobs_cancelled(connection, job_ids)
        write_log(connection, cancelled_ids, "Cancelled.")
    return len(cancelled_ids)


def cancel_job(home: Home, job_id: int) -> None:
    """Cancel a job. Raises SquallError if it does not exist or has already ended."""
    if not cancel_jobs(home, [get_job(home, job_id).id]):
        raise SquallError(f"Run {job_id} is already {get_job(home, job_id).state}.")
