"""Creating and retrying jobs, and reserving the names of the models that they will create."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import Connection

from db.home import Home
from db.repositories.jobs import NewJobRecord, insert_job_records, iterate_json_strings, reset_for_retry, write_log
from db.repositories.leases import build_first_attempt_values
from db.repositories.model_names import get_reserved_names, get_used_names, list_name_owners, lock_model_names
from engine.common.errors import SquallError, validate_utf8_names
from workers.job_definition import JobSpec
from workers.jobs.registry import DEFINITIONS, get_definition
from workers.queue.jobs import Job, get_job

_MODEL_CREATING_KINDS = [definition.kind for definition in DEFINITIONS if definition.creates_model]


class NewJob(NamedTuple):
    """A job to create."""

    name: str | None  # None generates PREFIX-NUMBER, with the prefix from the job's definition
    spec: JobSpec
    digest: str | None = None


def create_job(home: Home, name: str | None, spec: JobSpec, claimed: bool = False) -> Job:
    """Create a job and return it. Raises like `create_jobs`.

    If `claimed`, the job starts in the running state with a lease for the caller, so no worker can claim it first.
    """
    with home.transaction() as connection:
        (job_id,) = create_jobs(connection, [NewJob(name, spec)], build_first_attempt_values(home) if claimed else {})
    return get_job(home, job_id)


def create_jobs(
    connection: Connection, new_jobs: Sequence[NewJob], column_values: dict[str, Any] | None = None
) -> list[int]:
    """Create all of `new_jobs` and return their ids. `column_values` overrides columns of every row.

    Raises SquallError, and creates none, if a model's name is taken or a string is not valid UTF-8.
    """
    if not new_jobs:
        return []
    if any(get_definition(job.spec).creates_model for job in new_jobs):
        lock_model_names(connection)
    # Generated names also avoid failed and cancelled runs, so that those can still be retried.
    used_names = get_used_names(connection) if any(job.name is None for job in new_jobs) else set()
    name_generators: dict[str, Iterator[str]] = {}
    records: list[NewJobRecord] = []
    for name, spec, digest in new_jobs:
        definition = get_definition(spec)
        if name is None:
            prefix = definition.get_name_prefix(spec)
            name = next(name_generators.setdefault(prefix, _generate_names(prefix, used_names)))
        else:
            is_duplicate = definition.creates_model and any(record.name == name for record in records)
            if is_duplicate or _is_name_taken(connection, name, spec):
                raise SquallError(f"The name '{name}' is taken by another run or model. Choose a new one.")
        record = NewJobRecord(name, definition.get_queue(spec), spec.model_dump(), digest)
        validate_utf8_names(iterate_json_strings([name, record.spec]))
        records.append(record)
    return insert_job_records(connection, records, column_values or {})


def requeue_job(home: Home, job_id: int) -> Job:
    """Queue a failed or cancelled job again and return it.

    Raises SquallError if it is in another state, or if its model's name has been taken since.
    """
    job = get_job(home, job_id)
    with home.transaction() as connection:
        lock_model_names(connection)
        if not reset_for_retry(connection, job_id):
            raise SquallError(f"Run {job_id} is {job.state}; only a failed or cancelled run can be retried.")
        if _is_name_taken(connection, job.name, job.spec, job_id):
            raise SquallError(f"Another run has since taken the name '{job.name}'. Queue a new run instead.")
        write_log(connection, [job_id], "Retried: it is queued again.")
    return get_job(home, job_id)


def get_reserved_model_names(home: Home) -> set[str]:
    """Return the names of all models, and of those that a queued or running job will create."""
    with home.transaction() as connection:
        return get_reserved_names(connection, _MODEL_CREATING_KINDS)


def generate_unused_name(home: Home, stem: str) -> str:
    """Return the first of `stem`, `stem-2`, `stem-3`, ... that no model or run has."""
    with home.transaction() as connection:
        used_names = get_used_names(connection)
    return stem if stem not in used_names else next(_generate_names(stem, used_names, first_number=2))


def _generate_names(prefix: str, used_names: set[str], first_number: int = 1) -> Iterator[str]:
    names = (f"{prefix}-{number}" for number in count(first_number))
    return (name for name in names if name not in used_names)


def _is_name_taken(connection: Connection, name: str, spec: JobSpec, job_id: int = 0) -> bool:
    definition = get_definition(spec)
    if not definition.creates_model:
        return False
    owners = list_name_owners(connection, name, _MODEL_CREATING_KINDS, excluded_job_id=job_id)
    return not all(map(definition.can_share_name, owners))
