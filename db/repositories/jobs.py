"""Rows of jobs, with their logs and curves. A job's spec is opaque JSON here: `workers.jobs` defines the kinds."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, Text, case, cast, delete, insert, select, update

from db.home import Home
from db.redaction import redact_secrets
from db.schema import curve_points, jobs, log_lines, parts
from db.sql import now

# The next four values are stored in jobs.queue and curve_points.curve.
RUNS_QUEUE = "runs"
SCANS_QUEUE = "scans"  # short jobs, in a separate queue so that an upload never waits behind training
SHARDS_QUEUE = "help"  # no worker polls it: a worker creates such a job already claimed
VALIDATION_CURVE = "source validation mIoU"

HEARTBEAT_SECONDS = 2.0  # the maximum interval between writes of a lease's owner
_MAX_JOB_ID = 2**31 - 1  # PostgreSQL rejects a comparison of jobs.id with a larger integer
_PAGE_SIZE = 50


class JobState(StrEnum):
    """The values of jobs.state."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE_STATES = (JobState.QUEUED, JobState.RUNNING)
RETRYABLE_STATES = (JobState.FAILED, JobState.CANCELLED)


@dataclass(frozen=True)
class JobRecord:
    """A snapshot of a job's row. Times are Unix seconds on the database's clock."""

    id: int
    name: str
    queue: str
    spec_json: str
    state: JobState
    attempts: int
    token: int  # the fencing token of the current attempt
    stage: str
    done: int  # of the `total` items of the stage
    total: int
    seconds_left: float | None
    checkpoint: str | None
    outcome: Any
    error: str | None
    created_at: float
    started_at: float | None
    finished_at: float | None
    earlier_seconds: float  # the duration of the attempts before the last
    takeover_in_seconds: float | None  # until the lease expires; set only while a running job's heartbeat is overdue

    @property
    def is_interrupted(self) -> bool:
        """Whether the job is in the running state but its heartbeat is overdue."""
        return self.takeover_in_seconds is not None

    @property
    def seconds(self) -> float | None:
        """The total duration of all attempts, or None unless the job is done."""
        if self.state != JobState.DONE or not (self.started_at and self.finished_at):
            return None
        return self.earlier_seconds + self.finished_at - self.started_at


class NewJobRecord(NamedTuple):
    """The values that the creator of a job chooses."""

    name: str
    queue: str
    spec: dict[str, Any]
    digest: str | None = None


def get_progress_directory(job_id: int) -> str:
    """Return the artifact directory for the checkpoints that the job can resume from."""
    return f"runs/{job_id}"


def iterate_json_strings(value: Any) -> Iterator[str]:
    """Yield every string value in a JSON document, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iterate_json_strings(child)


def _select_jobs() -> Select:
    is_overdue = (jobs.c.state == JobState.RUNNING) & (jobs.c.last_heartbeat_at < now() - 3 * HEARTBEAT_SECONDS)
    derived_columns = {
        "spec_json": cast(jobs.c.spec, Text),  # as text, so that one damaged row does not fail the whole query
        "seconds_left": case((is_overdue, None), else_=jobs.c.seconds_left),
        "takeover_in_seconds": case((is_overdue, jobs.c.lease_until - now())),
    }
    names = [field.name for field in fields(JobRecord)]
    return select(*(derived_columns[name] if name in derived_columns else jobs.c[name] for name in names))


def _build_record(row: Row) -> JobRecord:
    job_id, name, queue, spec_json, state, *other_values = row
    return JobRecord(job_id, name, queue, spec_json, JobState(state), *other_values)


def _read_records(home: Home, query: Select) -> list[JobRecord]:
    with home.transaction() as connection:
        return [_build_record(row) for row in connection.execute(query)]


def list_job_records(home: Home, job_ids: Iterable[int]) -> list[JobRecord]:
    """Return the jobs among `job_ids` that exist."""
    valid_ids = [job_id for job_id in job_ids if 0 < job_id <= _MAX_JOB_ID]
    return _read_records(home, _select_jobs().where(jobs.c.id.in_(valid_ids)))


def list_run_records(home: Home, limit: int | None, states: Iterable[JobState]) -> list[JobRecord]:
    """Return up to `limit` jobs of the runs queue in one of `states`, newest first."""
    query = _select_jobs().where(jobs.c.queue == RUNS_QUEUE, jobs.c.state.in_(states))
    return _read_records(home, query.order_by(jobs.c.id.desc()).limit(limit))


def list_run_records_by_name(home: Home, name: str) -> list[JobRecord]:
    """Return the jobs of the runs queue named `name`, oldest first."""
    return _read_records(home, _select_jobs().filter_by(queue=RUNS_QUEUE, name=name).order_by("id"))


def list_active_job_records(connection: Connection) -> list[JobRecord]:
    """Return the queued and running jobs of every queue, oldest first."""
    query = _select_jobs().where(jobs.c.state.in_(ACTIVE_STATES)).order_by("id")
    return [_build_record(row) for row in connection.execute(query)]


def iterate_job_records(home: Home, condition: ColumnElement[bool]) -> Iterator[JobRecord]:
    """Yield the jobs that match `condition`, oldest first. It reads in pages, since most callers stop at the first."""
    last_id = 0
    while True:
        query = _select_jobs().where(condition, jobs.c.id > last_id).order_by("id").limit(_PAGE_SIZE)
        records = _read_records(home, query)
        yield from records
        if len(records) < _PAGE_SIZE:
            return
        last_id = records[-1].id


def list_input_keys(home: Home) -> list[str]:
    """Return a superset of the artifact keys in the specs of jobs that are active or that a user can retry."""
    can_run = jobs.c.state.in_(ACTIVE_STATES) | (jobs.c.state.in_(RETRYABLE_STATES) & (jobs.c.queue != SCANS_QUEUE))
    keys: list[str] = []
    for record in iterate_job_records(home, can_run):
        with suppress(json.JSONDecodeError):  # a job with a damaged spec reads no input
            keys += (text for text in iterate_json_strings(json.loads(record.spec_json)) if "/" in text)
    return keys


def get_run_ids_by_digest(home: Home) -> dict[str, int]:
    """Return, for each digest, the id of the newest run that is queued, running or done."""
    query = select(*jobs.c["digest", "id"]).where(jobs.c.digest.is_not(None), jobs.c.state.not_in(RETRYABLE_STATES))
    with home.transaction() as connection:
        return {row.digest: row.id for row in connection.execute(query.order_by("id"))}


def insert_job_records(
    connection: Connection, records: Sequence[NewJobRecord], column_values: dict[str, Any]
) -> list[int]:
    """Insert queued jobs and return their ids in order. `column_values` overrides columns of every row."""
    statement = insert(jobs).values({"state": JobState.QUEUED, "created_at": now()} | column_values)
    statement = statement.returning(jobs.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(statement, [record._asdict() for record in records]))


def reset_for_retry(connection: Connection, job_id: int) -> bool:
    """Queue a failed or cancelled job again with no attempts. Return False if it is in another state."""
    statement = update(jobs).where(jobs.c.id == job_id, jobs.c.state.in_(RETRYABLE_STATES))
    statement = statement.values(
        state=JobState.QUEUED, attempts=0, attempts_since_checkpoint=0, error=None, finished_at=None
    )
    return bool(connection.execute(statement).rowcount)


def mark_jobs_cancelled(connection: Connection, job_ids: Iterable[int]) -> Sequence[int]:
    """Cancel the active jobs among `job_ids`, delete the jobs that score their shards, and return the cancelled ids.

    The incremented token makes every later write of a running attempt fail.
    """
    statement = update(jobs).where(jobs.c.id.in_(list(job_ids)), jobs.c.state.in_(ACTIVE_STATES))
    statement = statement.values(state=JobState.CANCELLED, token=jobs.c.token + 1, finished_at=now())
    cancelled_ids = connection.scalars(statement.returning(jobs.c.id)).all()
    shard_owner_ids = select(parts.c.owner_id).where(parts.c.job_id.in_(cancelled_ids))
    connection.execute(delete(jobs).where(jobs.c.queue == SHARDS_QUEUE, jobs.c.id.in_(shard_owner_ids)))
    return cancelled_ids


def pop_job_result(connection: Connection, job_id: int) -> tuple[Any, str | None]:
    """Delete a job and return its outcome and its error. Both are None if it does not exist."""
    row = connection.execute(delete(jobs).filter_by(id=job_id).returning(*jobs.c["outcome", "error"])).first()
    return (row.outcome, row.error) if row else (None, None)


def delete_expired_jobs(home: Home, max_age_seconds: float) -> None:
    """Delete scan jobs older than `max_age_seconds` that are not running, and shard jobs with an expired lease."""
    is_expired = (jobs.c.created_at < now() - max_age_seconds) & (jobs.c.state != JobState.RUNNING)
    with home.transaction() as connection:
        connection.execute(delete(jobs).where(jobs.c.queue == SCANS_QUEUE, is_expired))
        connection.execute(delete(jobs).where(jobs.c.queue == SHARDS_QUEUE, jobs.c.lease_until < now()))


def get_run_specs(connection: Connection, states: Iterable[JobState]) -> dict[int, Any]:
    """Return the decoded JSON spec of each run in one of `states`, by job id."""
    query = select(*jobs.c["id", "spec"]).where(jobs.c.queue == RUNS_QUEUE, jobs.c.state.in_(states))
    return {row.id: row.spec for row in connection.execute(query)}


def update_job_spec(connection: Connection, job_id: int, spec: Any) -> None:
    """Replace a job's spec with the JSON document `spec`."""
    connection.execute(update(jobs).filter_by(id=job_id).values(spec=spec))


def has_job(connection: Connection, job_id: int) -> bool:
    """Return whether the job exists."""
    return connection.scalar(select(jobs.c.id).filter_by(id=job_id)) is not None


def write_log(connection: Connection, job_ids: Iterable[int], text: str) -> None:
    """Append `text`, with secrets redacted, to the log of each job."""
    if rows := [{"job_id": job_id, "text": redact_secrets(text)} for job_id in job_ids]:
        connection.execute(insert(log_lines).values(at=now()), rows)


def get_job_log(home: Home, job_id: int) -> list[tuple[float, str]]:
    """Return the time and text of each log entry of a job, oldest first."""
    query = select(log_lines).filter_by(job_id=job_id).order_by("id")
    with home.transaction() as connection:
        return [(row.at, row.text) for row in connection.execute(query)]


def get_job_curves(home: Home, job_id: int) -> list[dict[str, Any]]:
    """Return the points of a job's training curves in step order, with the keys `curve`, `step` and `value`."""
    query = select(*curve_points.c["curve", "step", "value"]).filter_by(job_id=job_id).order_by("step")
    with home.transaction() as connection:
        return [row._asdict() for row in connection.execute(query)]
