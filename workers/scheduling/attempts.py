"""Starting and ending attempts at a job, and the limit on their number."""

from collections.abc import Iterator

from db.home import Home
from db.repositories.jobs import JobState
from db.repositories.leases import Lease, acquire_lease, fail_expired_jobs, iterate_claimable_records
from workers.queue.jobs import Job, parse_job

# Consecutive attempts without a new checkpoint, so a run that makes progress survives any number of lost workers.
MAX_ATTEMPTS = 6


def iterate_claimable_jobs(home: Home, queue: str) -> Iterator[Job]:
    """Yield the jobs of `queue` that `claim_job` would accept, oldest first."""
    return map(parse_job, iterate_claimable_records(home, queue, MAX_ATTEMPTS))


def claim_job(home: Home, job_id: int, worker_name: str | None = None) -> Lease | None:
    """Start an attempt and return its lease.

    Return None unless the job is queued, or its lease has expired and it has attempts left.
    """
    takeover_message = "Interrupted: its worker stopped responding. Another attempt begins."
    return acquire_lease(home, job_id, worker_name, MAX_ATTEMPTS, takeover_message)


def fail_job(lease: Lease, error: str) -> None:
    """Mark the job as failed with `error`. Raises LeaseLostError."""
    lease.mark_failed(error, _format_failure(error))


def release_job(lease: Lease) -> None:
    """Queue the job again because its worker is shutting down. The attempt is not counted. Raises LeaseLostError."""
    lease.release("Interrupted: its worker was stopped. It is queued again.")


def record_crash(lease: Lease, error: str) -> None:
    """Queue the job again after its process died, or fail it if it has no attempts left. Raises LeaseLostError."""
    if lease.count_attempts_since_checkpoint() >= MAX_ATTEMPTS:
        fail_job(lease, error)
    else:
        lease.log(f"{error} It is queued again.", state=JobState.QUEUED)


def fail_abandoned_jobs(home: Home) -> None:
    """Fail each job whose lease has expired and that has no attempts left."""
    error = f"Its worker stopped responding in {MAX_ATTEMPTS} consecutive attempts."
    fail_expired_jobs(home, MAX_ATTEMPTS, error, _format_failure(error))


def _format_failure(error: str) -> str:
    """Return the log entry of a failure. It is logged because a retry clears the job's `error`."""
    first_line = error.partition("\n")[0]
    return f"Failed: {first_line}"
