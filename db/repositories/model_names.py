"""The names that models have, or that active jobs have reserved for the models that they will create."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select, update

from db.repositories.jobs import ACTIVE_STATES, RUNS_QUEUE
from db.schema import jobs, models
from db.sql import acquire_advisory_lock

_JOB_KIND = jobs.c.spec["kind"].as_string()


class NameOwner(NamedTuple):
    """An active job (`job_kind` is set) or a stored model (`model_kind` is set) that has some name."""

    job_kind: str | None = None
    model_kind: str | None = None
    has_reference_output: bool = False


def lock_model_names(connection: Connection) -> None:
    """Block every other transaction that reserves a name until this one ends."""
    acquire_advisory_lock(connection, "names")
    connection.execute(update(jobs).filter_by(id=0).values(id=0))  # in SQLite, any write takes the lock


def list_name_owners(
    connection: Connection, name: str, job_kinds: Collection[str], excluded_job_id: int
) -> list[NameOwner]:
    """Return the active jobs of `job_kinds` and the model named `name`, except `excluded_job_id` and its model."""
    job_query = select(_JOB_KIND).where(_is_active(job_kinds), jobs.c.name == name, jobs.c.id != excluded_job_id)
    model_query = select(*models.c["kind", "probe"]).where(
        models.c.name == name, models.c.job_id.is_distinct_from(excluded_job_id)
    )
    # Jobs are read first, so a job that saves its model and ends between the two queries is not missed.
    owners = [NameOwner(job_kind=kind) for kind in connection.scalars(job_query)]
    for row in connection.execute(model_query):
        owners.append(NameOwner(model_kind=row.kind, has_reference_output=row.probe is not None))
    return owners


def get_reserved_names(connection: Connection, job_kinds: Collection[str]) -> set[str]:
    """Return the names of all models and of the active jobs of `job_kinds`."""
    return set(connection.scalars(select(jobs.c.name).where(_is_active(job_kinds)).union(select(models.c.name))))


def get_used_names(connection: Connection) -> set[str]:
    """Return the names of all models and of all runs, including failed and cancelled ones."""
    return set(connection.scalars(select(jobs.c.name).filter_by(queue=RUNS_QUEUE).union(select(models.c.name))))


def _is_active(job_kinds: Collection[str]) -> ColumnElement[bool]:
    return jobs.c.state.in_(ACTIVE_STATES) & _JOB_KIND.in_(job_kinds)
