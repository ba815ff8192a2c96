"""Submitting a job: to the queue, or to a job process in the foreground."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from db.garbage import collect_garbage
from db.home import Home
from db.repositories.jobs import ACTIVE_STATES, SCANS_QUEUE, JobState
from db.repositories.leases import Lease
from workers.job_definition import JobSpec
from workers.jobs.evaluate import EvaluateSpec
from workers.jobs.limit import LimitSpec
from workers.jobs.registry import get_requirements
from workers.jobs.view import ViewSpec
from workers.processes.job_process import JobProcess
from workers.queue.creation import NewJob, create_job, create_jobs, requeue_job
from workers.queue.jobs import Job, build_job_error, cancel_jobs, get_job
from workers.scheduling.attempts import claim_job, fail_abandoned_jobs
from workers.scheduling.matching import list_live_workers, select_capable_workers

ModelSpec = EvaluateSpec | LimitSpec | ViewSpec  # the specs of jobs that are named after their `model`
ProgressCallback = Callable[[Job], None]
ProgressContextFactory = Callable[[], AbstractContextManager[ProgressCallback]]

_POLL_SECONDS = 0.5


def queue_job(home: Home, name: str | None, spec: JobSpec) -> Job:
    """Create a job for the workers and return it. Raises SquallError if its model's name is taken."""
    return notify_workers(home, _create_job_with_input(home, name, spec, claimed=False))


def queue_jobs(home: Home, new_jobs: list[NewJob]) -> list[Job]:
    """Create jobs for the workers in one transaction and return them. Raises like `queue_job`."""
    with home.transaction() as connection:
        job_ids = create_jobs(connection, new_jobs)
    return [notify_workers(home, get_job(home, job_id)) for job_id in job_ids]


def retry_job(home: Home, job_id: int) -> Job:
    """Queue a failed or cancelled job again and return it. Raises like `requeue_job`."""
    return notify_workers(home, requeue_job(home, job_id))


def notify_workers(home: Home, job: Job) -> Job:
    """Send a message to the workers that can run `job`, and return it. A broker error is only logged.

    A worker that is busy with a run, or that starts later, finds the job by polling.
    """
    try:
        for worker in select_capable_workers(job, list_live_workers(home)):
            if job.queue == SCANS_QUEUE or not worker.job_name:
                # Imported here, since Celery is slow to import and most commands do not need it.
                from workers.processes.broker import send_job_message

                send_job_message(home, job.id, worker.name)
    except Exception as error:
        logging.warning(
            "The broker is unreachable (%s). Workers will find run %d once it is back.", type(error).__name__, job.id
        )
    return job


def run_foreground_job(home: Home, name: str | None, spec: JobSpec, on_progress: ProgressCallback) -> Job:
    """Run a job in a new job process and return it once it is done.

    Raises SquallError if it fails or is cancelled. A KeyboardInterrupt cancels it.
    """
    with JobProcess(home) as process:
        return _run_in_process(process, name, spec, on_progress)


@contextmanager
def open_foreground_runner(home: Home, open_progress: ProgressContextFactory) -> Iterator[Callable[[ModelSpec], Job]]:
    """Yield a function like `run_foreground_job` whose jobs share one lazily started process, so torch loads once."""
    process = JobProcess(home)

    def run_job(spec: ModelSpec) -> Job:
        with open_progress() as on_progress:
            return _run_in_process(process, spec.model, spec, on_progress)

    try:
        yield run_job
    finally:
        process.stop()


def run_until_done(
    home: Home, process: JobProcess, job_id: int, on_progress: ProgressCallback, lease: Lease | None = None
) -> Job:
    """Return the job once it is done, failed or cancelled.

    It runs in `process` under `lease`, and again whenever it is claimable, as after a crash. While a worker holds its
    lease, this only waits.
    """
    with home.retry_connections():
        while (job := get_job(home, job_id)).state in ACTIVE_STATES:
            lease = lease or claim_job(home, job_id)
            if lease:
                process.run(lease, threading.Event(), lambda: on_progress(get_job(home, job_id)))
            else:
                on_progress(job)
                fail_abandoned_jobs(home)
                time.sleep(_POLL_SECONDS)
            lease = None
    return job


@contextmanager
def cancel_on_interrupt(home: Home, job_ids: list[int], process: JobProcess | None = None) -> Iterator[None]:
    """Cancel `job_ids`, stop `process` and delete their partial files if the context exits with any exception."""
    try:
        yield
    except BaseException:
        cancel_jobs(home, job_ids)
        if process:
            process.stop()
        collect_garbage(home)  # a job writes its predictions long before the rows that reference them
        raise


def _create_job_with_input(home: Home, name: str | None, spec: JobSpec, claimed: bool) -> Job:
    with home.artifacts.remove_on_failure([get_requirements(spec).uploaded_input_key]):
        return create_job(home, name, spec, claimed)


def _run_in_process(process: JobProcess, name: str | None, spec: JobSpec, on_progress: ProgressCallback) -> Job:
    home = process.home
    job = _create_job_with_input(home, name, spec, claimed=True)
    with cancel_on_interrupt(home, [job.id], process):
        job = run_until_done(home, process, job.id, on_progress, Lease(home, job.id, job.token))
    if job.state != JobState.DONE:
        raise build_job_error(job)
    return job
