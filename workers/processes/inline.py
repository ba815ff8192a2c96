"""Running a job in the calling process, for work that cannot be sent to another, such as a notebook's function."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy.exc import DBAPIError

from db.home import Home
from db.repositories.leases import Lease, LeaseLostError
from engine.common.errors import SquallError
from workers.errors import format_expected_error
from workers.job_definition import JobSpec
from workers.processes.submit import ProgressCallback, cancel_on_interrupt
from workers.queue.creation import create_job
from workers.queue.jobs import Job, get_job
from workers.scheduling.attempts import fail_job

POLL_SECONDS = 0.3


def run_inline(
    home: Home, name: str, spec: JobSpec, runner: Callable[[Lease], Any], on_progress: ProgressCallback
) -> Job:
    """Record a job, call `runner` with its lease, store the result as its outcome, and return the finished job.

    Raises what `runner` raises, or SquallError if the job is cancelled.
    """
    job = create_job(home, name, spec, claimed=True)
    lease = Lease(home, job.id, job.token)
    stop_event = threading.Event()
    heartbeat_thread = threading.Thread(target=_renew_until_stopped, args=(lease, stop_event, on_progress), daemon=True)
    heartbeat_thread.start()
    try:
        with cancel_on_interrupt(home, [job.id]), home.retry_connections():
            try:
                lease.finish(runner(lease))
            except LeaseLostError:
                raise SquallError(f"Run {job.id} was cancelled.") from None
            except Exception as error:
                fail_job(lease, format_expected_error(error) or f"{type(error).__name__}: {error}")
                raise
    finally:
        stop_event.set()
        heartbeat_thread.join()
    job = get_job(home, job.id)
    on_progress(job)
    return job


def _renew_until_stopped(lease: Lease, stop_event: threading.Event, on_progress: ProgressCallback) -> None:
    renewed_at = time.monotonic()
    # The runner's own next write detects a cancelled or deleted job, or a database that cannot be written.
    with suppress(LeaseLostError, SquallError):
        while not stop_event.wait(POLL_SECONDS):
            with suppress(DBAPIError):
                on_progress(get_job(lease.home, lease.job_id))
                if time.monotonic() - renewed_at > lease.renew_seconds:
                    lease.renew()
                    renewed_at = time.monotonic()
