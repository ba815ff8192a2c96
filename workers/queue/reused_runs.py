"""Updating the queued runs that a study reuses."""

from sqlalchemy import Connection

from db.repositories.jobs import JobState, get_run_specs, update_job_spec
from workers.jobs.train import TrainSpec


def update_queued_splits(connection: Connection, requested_specs: dict[int, TrainSpec]) -> None:
    """Copy the splits of `requested_specs`, by job id, into those runs that are still queued.

    A run that a study reuses has the same scans, but their dataset may have another name or path by now.
    """
    for job_id, spec in get_run_specs(connection, [JobState.QUEUED]).items():
        if job_id not in requested_specs:
            continue
        splits = requested_specs[job_id].model_dump(mode="json", include={"source", "more_sources", "targets"})
        if spec | splits != spec:
            update_job_spec(connection, job_id, spec | splits)
