"""Heartbeats of workers. A worker's capabilities are opaque JSON here."""

from typing import Any, NamedTuple

from sqlalchemy import delete, select

from db.home import Home
from db.repositories.jobs import JobState
from db.schema import jobs, workers
from db.sql import now, upsert


class WorkerRecord(NamedTuple):
    """A live worker's row, with the name of the job that it is running, if any."""

    name: str
    queue: str
    capabilities: dict[str, Any]
    job_name: str | None


def record_worker_heartbeat(
    home: Home, name: str, queue: str, capabilities: dict[str, Any], timeout_seconds: float
) -> None:
    """Insert or update a worker, which then counts as live for `timeout_seconds`."""
    column_values = {"queue": queue, "capabilities": capabilities, "alive_until": now() + timeout_seconds}
    with home.transaction() as connection:
        upsert(connection, workers, ["name"], name=name, **column_values)


def delete_workers(home: Home, name: str | None = None) -> None:
    """Delete worker `name`, or every worker whose heartbeat is overdue if `name` is None."""
    with home.transaction() as connection:
        connection.execute(delete(workers).where(workers.c.name == name if name else workers.c.alive_until < now()))


def list_live_worker_records(home: Home) -> list[WorkerRecord]:
    """Return the workers whose heartbeat is not overdue, ordered by queue and name."""
    job_query = select(*jobs.c["worker", "name"]).filter_by(state=JobState.RUNNING)
    worker_query = select(*workers.c["name", "queue", "capabilities"]).where(workers.c.alive_until > now())
    with home.transaction() as connection:
        job_names = {row.worker: row.name for row in connection.execute(job_query)}
        rows = connection.execute(worker_query.order_by("queue", "name")).all()
    return [WorkerRecord(row.name, row.queue, row.capabilities, job_names.get(row.name)) for row in rows]
