"""Real processes and servers that are killed, suspended or unreachable during a run."""

import resource
import signal
import sqlite3
import time
from contextlib import closing, suppress

import pytest

from benchmarks.timing import find_free_port, is_listening
from db.repositories.jobs import get_job_log
from db.repositories.models import get_model, read_model_checkpoint
from tests.support.processes import find_descendants, list_descendants, wait_for_exit, wait_for_job_process
from tests.support.runs import (
    ENDLESS_STEP_COUNT,
    build_tiny_spec,
    count_stored_results,
    list_artifact_keys,
    wait_for_job,
    wait_until,
)
from workers.processes.submit import queue_job, retry_job, run_foreground_job
from workers.queue.jobs import cancel_job, get_job
from workers.scheduling.attempts import MAX_ATTEMPTS

pytestmark = pytest.mark.slow
STEP_COUNT = 120


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setenv("SQUALL_CHECKPOINT_SECONDS", "0.3")
    monkeypatch.setenv("SQUALL_LEASE_SECONDS", "4")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # several workers share the cores
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")


def wait_for_next_checkpoint(home, job):
    previous_checkpoint = get_job(home, job.id).checkpoint
    wait_until(lambda: get_job(home, job.id).checkpoint != previous_checkpoint)
    assert get_job(home, job.id).state == "running"


def wait_for_resume(home, job, resume_count):
    wait_until(lambda: sum("Resuming from step" in text for _, text in get_job_log(home, job.id)) >= resume_count)
    wait_for_next_checkpoint(home, job)


def assert_matches_uninterrupted_run(home, job):
    assert (wait_for_job(home, job.id).state, count_stored_results(home), list_artifact_keys(home, "runs")) == (
        "done",
        1,
        [],
    )
    run_foreground_job(home, "uninterrupted", job.spec, lambda _: None)
    assert read_model_checkpoint(home, get_model(home, job.name)) == read_model_checkpoint(
        home, get_model(home, "uninterrupted")
    )


@pytest.mark.parametrize("method", ["dguil", "pointdr"])  # with the state of a teacher network and of a memory bank
def test_training_resumes_after_job_process_or_worker_is_killed(
    home, storage_backend, synthetic_kitti, start_squall, method
):
    worker = start_squall("worker")
    job = queue_job(home, "killed", build_tiny_spec(home, method, steps=STEP_COUNT))
    wait_for_next_checkpoint(home, job)
    wait_for_job_process(worker).kill()
    wait_for_resume(home, job, 1)
    if method == "dguil":
        orphan = wait_for_job_process(worker)
        find_descendants(worker, "workers.processes.worker", "runs")[0].kill()
        assert wait_for_exit([orphan])
        wait_for_resume(home, job, 2)
        for process in [*list_descendants(worker), worker]:
            process.kill()
        start_squall("worker")
    assert_matches_uninterrupted_run(home, job)
    assert wait_for_job(home, job.id).attempts == (4 if method == "dguil" else 2)


def is_sqlite_locked(home):
    if home.database.dialect.name != "sqlite":
        return False
    for name in ("squall.db", "broker.db"):
        with closing(sqlite3.connect(home.database.url.database.replace("squall.db", name), timeout=0.3)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
    return False


def test_suspended_worker_writes_nothing_after_takeover(home, storage_backend, synthetic_kitti, start_squall):
    first_worker = start_squall("worker")
    job = queue_job(home, "suspended", build_tiny_spec(home, steps=STEP_COUNT))
    wait_for_next_checkpoint(home, job)
    stale_trainer = wait_for_job_process(first_worker)
    suspended_processes = list_descendants(first_worker)

    def signal_all(signal_number):
        for process in suspended_processes:
            with suppress(Exception):
                process.send_signal(signal_number)

    try:
        signal_all(signal.SIGSTOP)
        while is_sqlite_locked(home):  # SQLite has one lock, so every writer would block until SIGCONT
            signal_all(signal.SIGCONT)
            time.sleep(0.02)
            signal_all(signal.SIGSTOP)
        start_squall("worker")
        wait_for_resume(home, job, 1)
    finally:
        signal_all(signal.SIGCONT)
    assert wait_for_exit([stale_trainer])
    assert_matches_uninterrupted_run(home, job)


def test_run_survives_redis_and_database_outages(home, cluster, synthetic_kitti, start_squall):
    start_squall("worker")
    job = queue_job(home, "first", build_tiny_spec(home, steps=STEP_COUNT))
    wait_for_next_checkpoint(home, job)
    cluster.flush_redis()
    with cluster.postgres.simulate_outage():
        time.sleep(6)
    assert_matches_uninterrupted_run(home, job)
    with cluster.redis.simulate_outage():
        second_job = queue_job(home, "second", build_tiny_spec(home))
    second_job = wait_for_job(home, second_job.id)
    assert (second_job.state, second_job.attempts, count_stored_results(home)) == ("done", 1, 3)


def test_run_is_not_restarted_after_visibility_timeout(home, cluster, synthetic_kitti, start_squall):
    """Redis redelivers only unacknowledged messages, so it is enough that there are none during the run."""
    workers = [start_squall("worker") for _ in range(2)]
    job = queue_job(home, "long", build_tiny_spec(home, steps=ENDLESS_STEP_COUNT))
    wait_for_next_checkpoint(home, job)
    time.sleep(12)  # three leases
    assert (get_job(home, job.id).attempts, cluster.count_unacknowledged_messages()) == (1, 0)
    assert sum(len(find_descendants(worker, "workers.execution", "runs")) for worker in workers) == 1


def test_up_restarts_dashboard_and_resumes_run_after_sigint(home, synthetic_kitti, start_squall):
    port = find_free_port()
    up = start_squall("up", "--port", port)
    job = queue_job(home, "a", build_tiny_spec(home, steps=5 * STEP_COUNT))
    wait_until(lambda: is_listening(port))
    (web,) = find_descendants(up, "app.web.server")
    web.kill()
    assert wait_for_exit([web])
    assert wait_until(lambda: is_listening(port))
    wait_for_next_checkpoint(home, job)
    processes = list_descendants(up)
    up.send_signal(signal.SIGINT)
    assert up.wait(20) == 0
    assert wait_for_exit(processes, 1)
    start_squall("up", "--port", port)
    wait_for_resume(home, job, 1)


OUT_OF_MEMORY_METHOD = """
import torch
from engine.methods.base import Method
class Allocating(Method):
    def loss(self, net, views):
        return {"a": torch.empty(2**50)}
"""
CRASHING_METHOD = OUT_OF_MEMORY_METHOD.replace('return {"a": torch.empty(2**50)}', "__import__('os').abort()")


def test_run_error_names_cause_of_each_fault(
    home, storage_backend, synthetic_kitti, start_squall, tmp_path, monkeypatch
):
    for name, code in {"allocating": OUT_OF_MEMORY_METHOD, "crashing": CRASHING_METHOD}.items():
        (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.setenv("SQUALL_METHODS", f"{tmp_path}/allocating.py:{tmp_path}/crashing.py")
    start_squall("worker")
    assert wait_for_job(home, queue_job(home, "allocating", build_tiny_spec(home, "allocating")).id).error.startswith(
        "Out of memory"
    )
    crashed = wait_for_job(home, queue_job(home, "crashing", build_tiny_spec(home, "crashing")).id)
    assert (crashed.error, crashed.attempts) == ("The job's process died (SIGABRT).", MAX_ATTEMPTS)

    job = queue_job(home, "damaged", build_tiny_spec(home, steps=STEP_COUNT))
    wait_for_next_checkpoint(home, job)
    cancel_job(home, job.id)
    data = bytearray(home.artifacts.read(key := get_job(home, job.id).checkpoint))
    data[-100] ^= 1
    home.artifacts.files.write(key, bytes(data))
    assert "checkpoint is damaged" in wait_for_job(home, retry_job(home, job.id).id).error
    assert wait_for_job(home, retry_job(home, job.id).id).state == "done"

    scan = synthetic_kitti / "sequences/00/velodyne/000001.bin"
    scan.write_bytes(b"\xff" * scan.stat().st_size)
    assert (
        "000001.bin holds NaN or infinite values"
        in wait_for_job(home, queue_job(home, "corrupt", build_tiny_spec(home)).id).error
    )


def test_retry_resumes_run_that_failed_on_full_disk(home, synthetic_kitti, start_squall):
    worker = start_squall("worker")
    job = queue_job(home, "large", build_tiny_spec(home, width=0.25, steps=60))
    wait_for_next_checkpoint(home, job)
    wait_for_job_process(worker).rlimit(
        resource.RLIMIT_FSIZE, (8_000_000,) * 2
    )  # less than a checkpoint, more than the database
    assert wait_for_job(home, job.id).error.startswith("The disk is full")
    assert len(list_artifact_keys(home, "runs")) == 1
    assert wait_for_job(home, retry_job(home, job.id).id).state == "done"
    assert any("Resuming" in text for _, text in get_job_log(home, job.id))
