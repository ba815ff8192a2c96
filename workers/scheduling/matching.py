"""Which live workers can run a job, and why a job is still waiting."""

import math
from dataclasses import dataclass

from db.home import Home
from db.repositories.jobs import JobState
from db.repositories.workers import list_live_worker_records
from workers.jobs.registry import get_requirements
from workers.queue.jobs import Job
from workers.scheduling.capabilities import Capabilities

NO_WORKER_MESSAGE = "No worker is running. Start one with `squall up` or `squall worker`."


@dataclass(frozen=True)
class LiveWorker:
    """A worker whose heartbeat is not overdue."""

    name: str
    queue: str
    capabilities: Capabilities
    job_name: str | None  # None while it is idle


def list_live_workers(home: Home) -> list[LiveWorker]:
    """Return the live workers, ordered by queue and name."""
    return [
        LiveWorker(record.name, record.queue, Capabilities(**record.capabilities), record.job_name)
        for record in list_live_worker_records(home)
    ]


def select_capable_workers(job: Job, live_workers: list[LiveWorker]) -> list[LiveWorker]:
    """Return the workers of the job's queue that meet its requirements, whether busy or idle."""
    requirements = get_requirements(job.spec)
    return [
        worker
        for worker in live_workers
        if worker.queue == job.queue and not worker.capabilities.find_unmet_requirement(requirements)
    ]


def get_unschedulable_reason(job: Job, live_workers: list[LiveWorker]) -> str | None:
    """Return why no worker would claim a waiting job even if all were idle, or None if one would."""
    if not _is_waiting(job) or select_capable_workers(job, live_workers):
        return None
    requirements = get_requirements(job.spec)
    unmet_requirements = dict.fromkeys(
        str(worker.capabilities.find_unmet_requirement(requirements))
        for worker in live_workers
        if worker.queue == job.queue
    )
    return f"It needs {', and '.join(unmet_requirements)}." if unmet_requirements else NO_WORKER_MESSAGE


def get_waiting_reason(job: Job, live_workers: list[LiveWorker]) -> str | None:
    """Return why a queued or interrupted job is not running, or None for a job in another state."""
    if not _is_waiting(job):
        return None
    if reason := get_unschedulable_reason(job, live_workers):
        return reason
    if job.takeover_in_seconds and job.takeover_in_seconds > 0:
        return f"A worker may take it over in {math.ceil(job.takeover_in_seconds)} s."
    if all(worker.job_name for worker in select_capable_workers(job, live_workers)):
        return "Every worker that can do it is busy."
    return "A worker is about to take it."


def _is_waiting(job: Job) -> bool:
    return job.state == JobState.QUEUED or job.is_interrupted
