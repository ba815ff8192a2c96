"""Evaluations that are scored in shards."""

import numpy as np
import pytest

from db.repositories.jobs import get_job_log
from db.repositories.models import get_model
from db.repositories.results import StoredResults
from db.repositories.shards import complete_shard, count_completed_scans, list_shards
from db.repositories.workers import record_worker_heartbeat
from engine.models.threaded_inference import ThreadedSegmenter
from engine.networks.compute import Compute
from engine.scoring.evaluation import evaluate
from squall.datasets.registration import add_dataset
from squall.models.registration import build_add_spec
from squall.runs.requests import build_evaluate_spec
from tests.support.model_files import write_model
from tests.support.processes import wait_for_job_process
from tests.support.runs import list_artifact_keys, wait_for_job, wait_until
from tests.support.scans import make_synthetic_scan, write_frame
from workers.execution.segmenters import open_segmenter
from workers.processes.submit import queue_job, retry_job, run_foreground_job
from workers.queue.creation import create_job
from workers.queue.jobs import cancel_job, find_job, list_runs
from workers.scheduling.attempts import claim_job, fail_job, release_job
from workers.scheduling.capabilities import Capabilities, Device
from workers.scheduling.matching import list_live_workers
from workers.scheduling.shards import (
    claim_shard,
    finish_steal_job,
    iterate_steal_candidates,
    plan_shards,
    start_steal_job,
)

SCAN_COUNT = 40
# Cached, so that the state check's repeat of a scan is not logged.
SCAN_LOGGER = """import functools, os, time

@functools.cache
def log_scan(data):
    open("calls", "a").write(".")
    time.sleep(999 if os.path.exists("hang") else 0.3)

"""


CPU = Device(device="cpu", name="", backends=())


@pytest.fixture
def run_lease(home, storage_backend, synthetic_kitti):
    """The lease of an evaluation on the worker `owner`, with 100 scans of target `a` and 2 of `b`."""
    job = create_job(home, "starter", build_evaluate_spec(home, "starter", ["toy"], [], Compute()))
    lease = claim_job(home, job.id, "owner")
    plan_shards(lease, {"a": 100, "b": 2})
    lease.update(seconds_left=60)
    capabilities = Capabilities(device=CPU, methods=(), folders=(), missing_models={})
    record_worker_heartbeat(home, "owner", "runs", capabilities.model_dump(mode="json"), 600)
    return lease


def start_stealing(home):
    (candidate,) = iterate_steal_candidates(home, "idle", CPU)
    return start_steal_job(home, candidate, "idle")


def test_shard_is_completed_once_and_freed_with_its_lease(home, run_lease):
    run_id = run_lease.job_id
    steal_lease = start_stealing(home)
    first_shard = claim_shard(run_lease, run_id, ["a"], 10)
    stolen_shard = claim_shard(steal_lease, run_id, ["a"], 1000)
    assert [(shard.start, shard.stop) for shard in (first_shard, stolen_shard)] == [(0, 10), (10, 33)]
    assert complete_shard(run_lease, run_id, first_shard._replace(counts="key"))
    assert claim_shard(steal_lease, run_id, ["c"], 1) is None

    release_job(steal_lease)
    next_steal_lease = claim_job(home, steal_lease.job_id)
    plan_shards(run_lease, {"a": 100})
    assert {claim_shard(run_lease, run_id, ["a"], 100).start for _ in range(2)} == {10, 33}
    assert not complete_shard(next_steal_lease, run_id, stolen_shard._replace(counts="late"))
    assert count_completed_scans(home, run_id) == 10
    assert {shard.target for shard in list_shards(home, run_id)} == {"a"}


def test_claim_shard_returns_none_for_cancelled_run(home, run_lease):
    steal_lease = start_stealing(home)
    cancel_job(home, run_lease.job_id)
    assert claim_shard(steal_lease, run_lease.job_id, ["a"], 1) is None


def test_steal_candidates_exclude_runs_on_same_worker_or_other_device_type(home, run_lease):
    assert not list(iterate_steal_candidates(home, "owner", CPU))
    assert not list(iterate_steal_candidates(home, "idle", Device(device="cuda:0", name="", backends=())))


def test_finish_steal_job_logs_error_in_run_and_deletes_job(home, run_lease):
    steal_lease = start_stealing(home)
    fail_job(steal_lease, "Out of memory.")
    assert not finish_steal_job(steal_lease, run_lease.job_id, "idle")
    assert find_job(home, steal_lease.job_id) is None
    log_messages = [text for _, text in get_job_log(home, run_lease.job_id)]
    assert log_messages == ["idle is helping.", "idle could not help: Out of memory."]


def test_threaded_shards_sum_to_load_scan_counts_single_pass(home, synthetic_kitti):
    spec = build_evaluate_spec(home, "starter", ["storm"], ["fog"], Compute())
    frames = spec.targets[0].list_frames()
    with open_segmenter(home, get_model(home, "starter"), Compute()) as segmenter:
        single_pass = evaluate(segmenter, frames, spec.weather)
        first_shard = evaluate(segmenter, frames[:1], spec.weather)
        second_shard = evaluate(ThreadedSegmenter(segmenter, 1), frames[1:], spec.weather)
    for condition in ("all", "fog:heavy"):
        for field, actual in vars(first_shard[condition] + second_shard[condition]).items():
            expected = vars(single_pass[condition])[field]
            if "sums" in field:  # floating-point sums depend on their order
                np.testing.assert_array_equal(np.round(actual, 6), np.round(expected, 6))
            else:
                np.testing.assert_array_equal(actual, expected)


@pytest.fixture
def slow_spec(home, synthetic_kitti, tmp_path, monkeypatch):
    """An evaluation whose model takes 0.3 s for each new scan and logs it in `calls`. A file `hang` blocks it."""
    monkeypatch.setenv("SQUALL_CHECKPOINT_SECONDS", "1")
    monkeypatch.setenv("SQUALL_LEASE_SECONDS", "4")
    for index in range(SCAN_COUNT):
        write_frame(tmp_path / "long/08", f"{index:06d}", make_synthetic_scan(100 + index), np.array([40, 10, 50]))
    add_dataset(home, "long", tmp_path / "long", "semantickitti")
    file = write_model(tmp_path / "model", "log_scan(points.tobytes())", preamble=SCAN_LOGGER)
    run_foreground_job(home, "slow", build_add_spec(file, None, "semantickitti", 1000), lambda _: None)
    return build_evaluate_spec(home, "slow", ["long"], ["fog:heavy"], Compute())


def load_scan_counts(home, job):
    results = StoredResults(home).get_results(job.outcome["results"])
    return [
        (accumulator.scan_names, np.array(accumulator.scan_counts).tolist())
        for accumulator in StoredResults(home).load_accumulators(results, True)
    ]


@pytest.mark.slow
def test_evaluation_resumes_after_kill_and_scores_each_scan_once(
    home, storage_backend, slow_spec, start_squall, tmp_path
):
    worker = start_squall("worker")
    job = queue_job(home, "slow", slow_spec)
    wait_until(lambda: count_completed_scans(home, job.id) >= 4)
    wait_for_job_process(worker).kill()
    wait_until(lambda: any("Resuming after" in text for _, text in get_job_log(home, job.id)))
    start_squall("worker")
    job = wait_for_job(home, job.id)
    assert job.state == "done"
    assert [run.id for run in list_runs(home, 1)] == [job.id]
    assert 2 * SCAN_COUNT <= len((tmp_path / "model/calls").read_text()) <= 2 * SCAN_COUNT + 6
    assert (list_artifact_keys(home, "parts"), list_shards(home, job.id)) == ([], [])
    with open_segmenter(home, get_model(home, "slow"), Compute()) as segmenter:
        (tmp_path / "model/calls").unlink()
        expected = evaluate(segmenter, slow_spec.targets[0].list_frames()[:: SCAN_COUNT - 1], slow_spec.weather)
    for (names, counts), accumulator in zip(load_scan_counts(home, job), expected.values(), strict=True):
        assert names == [f"08/{index:06d}" for index in range(SCAN_COUNT)]
        assert counts[:: SCAN_COUNT - 1] == np.array(accumulator.scan_counts).tolist()


@pytest.mark.slow
def test_stalled_run_fails_and_idle_worker_steals_shards_of_retry(home, slow_spec, start_squall, tmp_path):
    for _ in range(2):
        start_squall("worker", SQUALL_STALL_SECONDS="8")
    wait_until(lambda: sum(worker.queue == "runs" for worker in list_live_workers(home)) == 2)
    (tmp_path / "model/hang").touch()
    job = queue_job(home, "slow", slow_spec)
    assert "no progress for 8 s, at evaluating: 0 of 80" in wait_for_job(home, job.id).error
    (tmp_path / "model/hang").unlink()
    retry_job(home, job.id)
    assert wait_for_job(home, job.id).state == "done"
    assert ["is helping" in text for _, text in get_job_log(home, job.id) if "help" in text] == [True]
