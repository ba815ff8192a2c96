"""Leases, attempts and name reservations, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from db.repositories.jobs import RUNS_QUEUE, get_job_log
from db.repositories.leases import LeaseLostError
from db.sql import now
from engine.common.errors import SquallError
from tests.support.runs import build_tiny_spec
from workers.queue.creation import create_job, requeue_job
from workers.queue.jobs import cancel_job, get_job, list_runs
from workers.scheduling.attempts import (
    MAX_ATTEMPTS,
    claim_job,
    fail_abandoned_jobs,
    fail_job,
    iterate_claimable_jobs,
    record_crash,
    release_job,
)

pytestmark = pytest.mark.usefixtures("storage_backend")
TAKEOVER_MESSAGE = "Interrupted: its worker stopped responding. Another attempt begins."
THREAD_COUNT = 8


@pytest.fixture
def job(home, synthetic_kitti):
    return create_job(home, "a", build_tiny_spec(home))


def count_concurrent_successes(function):
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        futures = [pool.submit(function) for _ in range(THREAD_COUNT)]
    return sum(future.result() is not None for future in futures)


def test_claim_job_returns_none_while_lease_is_held(home, job):
    assert claim_job(home, job.id)
    assert claim_job(home, job.id) is None
    assert not list(iterate_claimable_jobs(home, RUNS_QUEUE))


def test_lease_rejects_writes_after_takeover(home, job):
    expired_lease = claim_job(home, job.id)
    expired_lease.update(lease_until=0)
    assert next(iterate_claimable_jobs(home, RUNS_QUEUE)).id == job.id
    claim_job(home, job.id).log("second")
    with pytest.raises(LeaseLostError):
        expired_lease.log("first")
    assert [text for _, text in get_job_log(home, job.id)] == [TAKEOVER_MESSAGE, "second"]


def test_job_log_and_duration_include_every_attempt(home, job):
    def start_attempt():
        lease = claim_job(home, job.id)
        lease.update(started_at=now() - 100, seconds_left=6)
        return lease

    start_attempt().update(lease_until=0)
    release_job(start_attempt())
    record_crash(start_attempt(), "It died.")
    fail_job(start_attempt(), "Too small.\nIts traceback")
    requeue_job(home, job.id)
    start_attempt()
    cancel_job(home, job.id)
    requeue_job(home, job.id)
    start_attempt().finish({})
    assert get_job(home, job.id).seconds == pytest.approx(600, abs=10)
    first_words = [text.split()[0] for _, text in get_job_log(home, job.id)]
    assert first_words == ["Interrupted:", "Interrupted:", "It", "Failed:", "Retried:", "Cancelled.", "Retried:"]


def test_job_is_interrupted_only_while_heartbeat_is_overdue(home, job):
    lease = claim_job(home, job.id)
    lease.update(seconds_left=6, last_heartbeat_at=now() - 10)
    overdue_job = get_job(home, job.id)
    assert overdue_job.is_interrupted
    assert overdue_job.seconds_left is None
    assert 50 < overdue_job.takeover_in_seconds <= 60
    assert claim_job(home, job.id) is None

    lease.renew()
    renewed_job = get_job(home, job.id)
    assert not renewed_job.is_interrupted
    assert renewed_job.seconds_left == 6


def test_claim_job_stops_at_max_attempts_until_retry(home, job):
    for _ in range(MAX_ATTEMPTS):
        claim_job(home, job.id).update(lease_until=0)
    assert claim_job(home, job.id) is None
    fail_abandoned_jobs(home)
    assert get_job(home, job.id).state == "failed"
    requeue_job(home, job.id)
    assert claim_job(home, job.id)


def test_claim_job_exceeds_max_attempts_if_each_saves_checkpoint(home, job):
    for _ in range(2 * MAX_ATTEMPTS):
        lease = claim_job(home, job.id)
        lease.record_checkpoint("key")
        lease.update(lease_until=0)
    assert claim_job(home, job.id)


def test_lease_cannot_finish_cancelled_job(home, job):
    lease = claim_job(home, job.id)
    cancel_job(home, job.id)
    with pytest.raises(LeaseLostError):
        lease.finish({})


def test_cancel_job_raises_if_already_cancelled(home, job):
    cancel_job(home, job.id)
    with pytest.raises(SquallError, match="already cancelled"):
        cancel_job(home, job.id)


def test_model_name_is_reserved_only_while_run_is_active(home, job):
    with pytest.raises(SquallError, match="is taken"):
        create_job(home, "a", job.spec)
    cancel_job(home, job.id)
    create_job(home, "a", job.spec)
    with pytest.raises(SquallError, match="since taken"):
        requeue_job(home, job.id)
    assert [run.state for run in list_runs(home)] == ["queued", "cancelled"]


def test_create_job_succeeds_once_for_concurrent_requests_of_one_name(home, job):
    def try_create_job():
        with suppress(SquallError):
            return create_job(home, "b", job.spec)

    assert count_concurrent_successes(try_create_job) == 1


def test_claim_job_succeeds_once_for_concurrent_claims(home, job):
    assert count_concurrent_successes(lambda: claim_job(home, job.id)) == 1
