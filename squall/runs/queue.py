"""Submitting, listing and cancelling jobs: the operations that `app` may call."""

# ruff: noqa: F401

from db.repositories.jobs import (
    ACTIVE_STATES,
    RETRYABLE_STATES,
    RUNS_QUEUE,
    VALIDATION_CURVE,
    JobState,
    get_job_curves,
    get_job_log,
)
from workers.job_definition import JobSpec
from workers.jobs.check_dataset import CheckSpec
from workers.jobs.triage import TriageSpec
from workers.jobs.view import ViewSpec
from workers.processes.submit import (
    ModelSpec,
    open_foreground_runner,
    queue_job,
    queue_jobs,
    retry_job,
    run_foreground_job,
)
from workers.queue.creation import NewJob, generate_unused_name
from workers.queue.jobs import Job, build_job_error, cancel_job, cancel_jobs, get_job, get_jobs, list_runs
from workers.scheduling.matching import (
    NO_WORKER_MESSAGE,
    LiveWorker,
    get_unschedulable_reason,
    get_waiting_reason,
    list_live_workers,
)
