"""Leases: the exclusive right to run a job, which expires unless it is renewed.

Every write of a job checks the lease's fencing token in the same transaction. So a duplicate message, a dead worker
and a suspended worker that resumes all leave exactly one set of results.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from db.artifacts import ArtifactStore
from db.home import Home
from db.redaction import redact_secrets
from db.repositories.jobs import HEARTBEAT_SECONDS, JobRecord, JobState, iterate_job_records, write_log
from db.schema import curve_points, jobs
from db.sql import now

FIRST_TOKEN = 1


class LeaseLostError(Exception):
    """The job has ended, was cancelled or deleted, or belongs to another attempt."""


@dataclass(frozen=True)
class Lease:
    """One attempt at a job. Every method that writes raises LeaseLostError once the attempt is no longer current."""

    home: Home
    job_id: int
    token: int

    @property
    def artifacts(self) -> ArtifactStore:
        """The artifact store, bound to this job."""
        return self.home.artifacts.bind_to_job(self.job_id)

    @property
    def renew_seconds(self) -> float:
        """The interval at which the owner must call `renew`."""
        return min(self.home.settings.lease_seconds / 4, HEARTBEAT_SECONDS)

    @contextmanager
    def transaction(self, **column_values: Any) -> Iterator[Connection]:
        """Yield a fenced transaction that has recorded a heartbeat and set `column_values` in the job's row."""
        statement = update(jobs).filter_by(id=self.job_id, token=self.token, state=JobState.RUNNING)
        with self.home.transaction() as connection:
            if not connection.execute(statement.values({"last_heartbeat_at": now()} | column_values)).rowcount:
                raise LeaseLostError
            yield connection

    def update(self, **column_values: Any) -> None:
        """Set `column_values` in the job's row."""
        with self.transaction(**column_values):
            pass

    def is_held(self) -> bool:
        """Return whether this attempt is current and running."""
        query = select(jobs.c.id).filter_by(id=self.job_id, token=self.token, state=JobState.RUNNING)
        with self.home.transaction() as connection:
            return connection.scalar(query) is not None

    def renew(self) -> None:
        """Move the expiry to SQUALL_LEASE_SECONDS from now."""
        self.update(lease_until=now() + self.home.settings.lease_seconds)

    def log(self, text: str, **column_values: Any) -> None:
        """Append `text` to the job's log, and set `column_values` in the same transaction."""
        with self.transaction(**column_values) as connection:
            write_log(connection, [self.job_id], text)

    def add_curve_points(self, step: int, values_by_curve: dict[str, float]) -> None:
        """Store one point of each training curve."""
        rows = [
            {"job_id": self.job_id, "step": step, "curve": curve, "value": value}
            for curve, value in values_by_curve.items()
        ]
        with self.transaction() as connection:
            connection.execute(insert(curve_points), rows)

    def delete_curve_points_after(self, step: int) -> None:
        """Delete the points of the steps that a run resumed at `step` will repeat."""
        statement = delete(curve_points).where(curve_points.c.job_id == self.job_id, curve_points.c.step > step)
        with self.transaction() as connection:
            connection.execute(statement)

    def record_checkpoint(self, key: str) -> None:
        """Make the artifact `key` the checkpoint that the next attempt resumes from."""
        self.update(checkpoint=key, attempts_since_checkpoint=1)

    def count_attempts_since_checkpoint(self) -> int:
        """Return the number of consecutive attempts, including this one, since the last checkpoint."""
        query = select(jobs.c.attempts_since_checkpoint).filter_by(id=self.job_id)
        with self.transaction() as connection:
            return connection.execute(query).scalar_one()

    def finish(self, outcome: Any) -> None:
        """Mark the job as done, with the JSON value `outcome`."""
        self.update(state=JobState.DONE, outcome=outcome, checkpoint=None, finished_at=now())

    def mark_failed(self, error: str, log_message: str) -> None:
        """Mark the job as failed with `error`."""
        self.log(log_message, state=JobState.FAILED, error=redact_secrets(error), finished_at=now())

    def release(self, log_message: str) -> None:
        """Queue the job again without counting this attempt."""
        self.log(
            log_message,
            state=JobState.QUEUED,
            attempts=jobs.c.attempts - 1,
            attempts_since_checkpoint=jobs.c.attempts_since_checkpoint - 1,
        )


def build_first_attempt_values(home: Home, worker_name: str | None = None) -> dict[str, Any]:
    """Return the column values of a job that is inserted already claimed, with the token FIRST_TOKEN."""
    attempt_counts = {"attempts": 1, "attempts_since_checkpoint": 1}
    return _build_attempt_values(home, worker_name) | attempt_counts | {"token": FIRST_TOKEN}


def acquire_lease(
    home: Home, job_id: int, worker_name: str | None, max_attempts: int, takeover_message: str
) -> Lease | None:
    """Start an attempt and return its lease, or None if the job is not claimable.

    If the attempt replaces one whose lease has expired, `takeover_message` is logged.
    """
    column_values = _build_attempt_values(home, worker_name) | {
        "token": jobs.c.token + 1,
        "attempts": jobs.c.attempts + 1,
        "attempts_since_checkpoint": jobs.c.attempts_since_checkpoint + 1,
        "earlier_seconds": jobs.c.earlier_seconds + func.coalesce(jobs.c.last_heartbeat_at - jobs.c.started_at, 0),
    }
    update_claimable = update(jobs).where(jobs.c.id == job_id, _is_claimable(max_attempts))
    requeue_expired = update_claimable.where(_is_expired()).values(state=JobState.QUEUED)
    with home.transaction() as connection:
        write_log(connection, connection.scalars(requeue_expired.returning(jobs.c.id)).all(), takeover_message)
        token = connection.scalar(update_claimable.values(column_values).returning(jobs.c.token))
    return None if token is None else Lease(home, job_id, token)


def iterate_claimable_records(home: Home, queue: str, max_attempts: int) -> Iterator[JobRecord]:
    """Yield the jobs of `queue` that are queued, or whose lease has expired with attempts left, oldest first."""
    return iterate_job_records(home, (jobs.c.queue == queue) & _is_claimable(max_attempts))


def fail_expired_jobs(home: Home, max_attempts: int, error: str, log_message: str) -> None:
    """Fail each job whose lease has expired after `max_attempts` attempts since its last checkpoint."""
    statement = update(jobs).where(_is_expired(), jobs.c.attempts_since_checkpoint >= max_attempts)
    statement = statement.values(state=JobState.FAILED, error=error, finished_at=now())
    with home.transaction() as connection:
        write_log(connection, connection.scalars(statement.returning(jobs.c.id)).all(), log_message)


def _build_attempt_values(home: Home, worker_name: str | None) -> dict[str, Any]:
    times = {"lease_until": now() + home.settings.lease_seconds, "started_at": now(), "last_heartbeat_at": now()}
    progress = {"stage": "", "done": 0, "total": 0, "seconds_left": None}
    return {"state": JobState.RUNNING, "worker": worker_name, **times, **progress}


def _is_expired() -> ColumnElement[bool]:
    return (jobs.c.state == JobState.RUNNING) & (jobs.c.lease_until < now())


def _is_claimable(max_attempts: int) -> ColumnElement[bool]:
    return (jobs.c.state == JobState.QUEUED) | (_is_expired() & (jobs.c.attempts_since_checkpoint < max_attempts))
