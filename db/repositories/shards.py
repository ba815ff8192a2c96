"""Shards: the ranges of a target's scans that an evaluation is split into. The table is named `parts`.

A shard is leased for as long as the lease of the job that claimed it lasts. A completed shard is never scored again.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from db.home import Home
from db.repositories.jobs import ACTIVE_STATES, RUNS_QUEUE, JobRecord, JobState, iterate_job_records
from db.repositories.leases import Lease
from db.schema import jobs, parts
from db.sql import acquire_advisory_lock, now


class Shard(NamedTuple):
    """The scans `start:stop` of a target. The fields are named after the columns."""

    id: int
    target: str  # identifies the scans, labels and weather version, so that shards of other files are never summed
    start: int
    stop: int
    counts: str | None  # the artifact key of the confusion counts, once the shard is completed
    seconds: float | None


def delete_other_targets(connection: Connection, run_id: int, target_keys: Collection[str]) -> bool:
    """Delete a run's shards whose target is not in `target_keys`, and return whether there were any."""
    statement = delete(parts).where(parts.c.job_id == run_id, parts.c.target.not_in(list(target_keys)))
    return bool(connection.execute(statement).rowcount)


def insert_missing_targets(connection: Connection, run_id: int, scan_counts: dict[str, int]) -> None:
    """Insert one shard with all scans for each target key in `scan_counts` that the run has no shard of."""
    existing_keys = set(connection.scalars(select(parts.c.target).filter_by(job_id=run_id)))
    for target_key, scan_count in scan_counts.items():
        if target_key not in existing_keys:
            connection.execute(insert(parts).values(job_id=run_id, target=target_key, start=0, stop=scan_count))


def lock_free_shards(connection: Connection, run_id: int, target_keys: Collection[str]) -> list[Shard]:
    """Lock an active run's shards for this transaction, and return those of `target_keys` that can be claimed."""
    acquire_advisory_lock(connection, f"parts of {run_id}")
    is_run_active = exists().where(jobs.c.id == run_id, jobs.c.state.in_(ACTIVE_STATES))
    query = select(*parts.c[Shard._fields]).where(
        parts.c.job_id == run_id, parts.c.target.in_(list(target_keys)), is_run_active, _is_free()
    )
    return [Shard(*row) for row in connection.execute(query.order_by("id"))]


def count_leased_shards(connection: Connection, run_id: int) -> int:
    """Return the number of a run's shards that are being scored."""
    query = select(func.count()).where(parts.c.job_id == run_id, parts.c.counts.is_(None), ~_is_free())
    return connection.execute(query).scalar_one()


def assign_shard(connection: Connection, lease: Lease, run_id: int, shard: Shard, max_scan_count: int) -> Shard:
    """Assign the first `max_scan_count` scans of a free shard to `lease`, and return them. The rest stays free."""
    owner = {"owner_id": lease.job_id, "token": lease.token}
    stop = shard.start + max_scan_count
    if stop >= shard.stop:
        connection.execute(update(parts).filter_by(id=shard.id).values(owner))
        return shard
    connection.execute(update(parts).filter_by(id=shard.id).values(start=stop, owner_id=None))
    statement = insert(parts).values(job_id=run_id, target=shard.target, start=shard.start, stop=stop, **owner)
    return shard._replace(id=connection.execute(statement.returning(parts.c.id)).scalar_one(), stop=stop)


def complete_shard(lease: Lease, run_id: int, shard: Shard) -> bool:
    """Store `shard.counts` and `shard.seconds`. Return False if another lease has claimed the shard since.

    It counts as a checkpoint of the run, so a run that makes progress survives any number of lost workers.
    """
    reset_attempts = update(jobs).filter_by(id=run_id, state=JobState.RUNNING).values(attempts_since_checkpoint=1)
    update_shard = update(parts).filter_by(id=shard.id, owner_id=lease.job_id, token=lease.token)
    with lease.transaction() as connection:
        connection.execute(reset_attempts)
        return bool(connection.execute(update_shard.values(counts=shard.counts, seconds=shard.seconds)).rowcount)


def list_shards(home: Home, run_id: int) -> list[Shard]:
    """Return a run's shards, ordered by their first scan."""
    query = select(*parts.c[Shard._fields]).filter_by(job_id=run_id).order_by("start")
    with home.transaction() as connection:
        return [Shard(*row) for row in connection.execute(query)]


def count_completed_scans(home: Home, run_id: int) -> int:
    """Return the number of scans in a run's completed shards."""
    query = select(func.sum(parts.c.stop - parts.c.start)).where(parts.c.job_id == run_id, parts.c.counts.is_not(None))
    with home.transaction() as connection:
        return connection.scalar(query) or 0


def reset_shards(lease: Lease, shards: Collection[Shard]) -> None:
    """Make completed shards free, so that they are scored again."""
    with lease.transaction() as connection:
        for shard in shards:
            connection.execute(update(parts).filter_by(id=shard.id).values(counts=None, owner_id=None))


def delete_shards(lease: Lease, completed_shards: Collection[Shard]) -> None:
    """Delete all shards of the lease's job, and the artifacts of `completed_shards`."""
    with lease.transaction() as connection:
        connection.execute(delete(parts).filter_by(job_id=lease.job_id))
    for shard in completed_shards:
        lease.home.artifacts.remove(str(shard.counts))


def iterate_runs_with_free_shards(
    home: Home, worker_names: Collection[str], min_seconds_left: float
) -> Iterator[JobRecord]:
    """Yield the runs on `worker_names` that have a free shard and more than `min_seconds_left` to go, oldest first."""
    is_running = (jobs.c.state == JobState.RUNNING) & (jobs.c.queue == RUNS_QUEUE)
    is_on_workers = jobs.c.worker.in_(list(worker_names))
    has_free_shard = exists().where(parts.c.job_id == jobs.c.id, _is_free())
    is_long = jobs.c.seconds_left > min_seconds_left
    return iterate_job_records(home, is_running & is_on_workers & is_long & has_free_shard)


def _is_free() -> ColumnElement[bool]:
    owner = jobs.alias()
    is_leased = exists().where(
        owner.c.id == parts.c.owner_id,
        owner.c.token == parts.c.token,
        owner.c.state == JobState.RUNNING,
        owner.c.lease_until > now(),
    )
    return parts.c.counts.is_(None) & ~is_leased
