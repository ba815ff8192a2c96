"""Real Celery workers, on SQLite and on PostgreSQL, Redis and S3."""

import json
import shutil
import signal

import pytest
from sqlalchemy import update

from db import artifacts, schema
from db.repositories.datasets import resolve_split
from db.repositories.jobs import RUNS_QUEUE
from db.repositories.models import find_model
from db.repositories.results import StoredResults
from engine.export.inspection import Inspection
from engine.networks.compute import Compute
from tests.support.processes import find_descendants, list_descendants, wait_for_exit, wait_for_job_process
from tests.support.runs import (
    ENDLESS_STEP_COUNT,
    TINY_FLAGS,
    build_tiny_spec,
    count_stored_results,
    list_artifact_keys,
    wait_for_job,
    wait_for_worker_name,
    wait_until,
)
from tests.support.scans import make_synthetic_scan
from workers.execution.main_loop import strip_device_index
from workers.jobs.view import ViewSpec
from workers.processes.broker import send_job_message
from workers.processes.job_process import get_gpu_variables
from workers.processes.submit import queue_job
from workers.processes.supervisor import assign_workers
from workers.queue.creation import create_job
from workers.queue.jobs import cancel_job, get_job
from workers.scheduling.capabilities import Device
from workers.scheduling.matching import get_waiting_reason, list_live_workers


def wait_for_inspection(home, job):
    return Inspection.from_bytes(home.artifacts.read(wait_for_job(home, job.id).outcome))


def test_worker_runs_job_once_for_duplicate_or_lost_message(
    home, storage_backend, synthetic_kitti, start_squall, run_squall
):
    start_squall("worker")
    name = wait_for_worker_name(home, RUNS_QUEUE)
    repeated = queue_job(home, "repeated", build_tiny_spec(home, "dguil", ["toy", "storm"]))
    for _ in range(4):
        send_job_message(home, repeated.id, name)
    assert (wait_for_job(home, repeated.id).state, wait_for_job(home, repeated.id).attempts) == ("done", 1)
    lost = wait_for_job(home, create_job(home, "lost", build_tiny_spec(home)).id)
    results = StoredResults(home).get_results(wait_for_job(home, repeated.id).outcome["results"])
    assert [(result.condition, result.scan_count) for result in results] == [
        ("all", 2),
        ("all", 3),
        ("snow", 2),
        ("rain", 1),
    ]
    assert (lost.state, lost.attempts, count_stored_results(home)) == ("done", 1, 5)

    assert "the model repeated; its results (4)" in run_squall("runs", "delete", repeated.id, should_fail=True)
    run_squall("runs", "delete", repeated.id, "--yes")
    assert (find_model(home, "repeated"), count_stored_results(home), len(list_artifact_keys(home, "results"))) == (
        None,
        1,
        1,
    )
    assert len(list_artifact_keys(home, "models")) == 2  # the other run's, and the starter
    assert [row["model"] for row in json.loads(run_squall("leaderboard", "--json"))] == ["lost"]


def test_view_job_runs_during_training_and_cancel_kills_trainer(home, storage_backend, synthetic_kitti, start_squall):
    worker = start_squall("worker")
    endless = queue_job(home, "endless", build_tiny_spec(home, steps=ENDLESS_STEP_COUNT))
    wait_until(lambda: get_job(home, endless.id).done)
    waiting = queue_job(home, "waiting", build_tiny_spec(home))
    live_workers = list_live_workers(home)
    assert "busy" in get_waiting_reason(waiting, live_workers)
    assert [live_worker.job_name for live_worker in live_workers] == ["endless", None]
    upload_key = home.artifacts.add(artifacts.UPLOADS_DIRECTORY, ".npz", make_synthetic_scan().to_bytes())
    view_job = queue_job(home, "starter", ViewSpec(model="starter", scan=upload_key))
    assert len(wait_for_inspection(home, view_job).labels) == 3000
    training = wait_for_job_process(worker)
    cancel_job(home, endless.id)
    assert wait_for_exit([training])
    assert wait_for_job(home, waiting.id).state == "done"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_worker_leaves_no_process_after_signal(home, synthetic_kitti, start_squall, signal_number):
    worker = start_squall("worker")
    job = queue_job(home, "endless", build_tiny_spec(home, steps=ENDLESS_STEP_COUNT))
    wait_until(lambda: get_job(home, job.id).done)
    processes = list_descendants(worker)
    worker.send_signal(signal_number)
    assert wait_for_exit(processes)
    if signal_number == signal.SIGINT:
        job = get_job(home, job.id)
        assert (job.state, job.attempts) == ("queued", 0)
        assert list_live_workers(home) == []


@pytest.mark.slow
def test_job_is_claimed_only_by_worker_with_its_dataset_and_method(
    home, cluster, synthetic_kitti, start_squall, run_squall, tmp_path
):
    # Each process runs in its own home, so this path stands for a disk that only one machine has.
    with home.transaction() as connection:
        connection.execute(update(schema.datasets).filter_by(name="toy").values(path="/proc/self/cwd/toy"))
    (tmp_path / "second_home").mkdir()
    shutil.move(synthetic_kitti, tmp_path / "second_home")
    (tmp_path / "mine.py").write_text("from engine.methods.base import Method\nclass Mine(Method):\n    'Plain.'\n")
    worker_without_dataset = start_squall("worker")
    wait_for_worker_name(home, RUNS_QUEUE)
    gpu_run = queue_job(
        home,
        "gpu",
        build_tiny_spec(home, source="streets", targets=["streets"]).model_copy(
            update={"compute": Compute(device="cuda")}
        ),
    )
    remote_run = queue_job(home, "remote", build_tiny_spec(home))
    reasons = [run["waiting"] for run in json.loads(run_squall("runs", "list", "--json"))]
    assert reasons == ["It needs a worker that can read toy at /proc/self/cwd/toy.", "It needs a worker on cuda."]

    start_squall("worker", SQUALL_HOME=str(tmp_path / "second_home"), SQUALL_METHODS=str(tmp_path / "mine.py"))
    assert (wait_for_job(home, remote_run.id).state, wait_for_job(home, remote_run.id).attempts) == ("done", 1)
    plugin_run = json.loads(
        run_squall("train", "--method=mine", "--source=toy", "--target=toy", *TINY_FLAGS, "--queue", "--json")
    )
    view = queue_job(
        home, "remote", ViewSpec(model="remote", split=resolve_split(home, "toy", "val"), scan="08/000001")
    )
    assert wait_for_inspection(home, view).has_truth
    assert wait_for_job(home, plugin_run["id"]).state == "done"
    assert get_job(home, gpu_run.id).attempts == 0
    assert not find_descendants(worker_without_dataset, "workers.execution", "runs")


def test_assign_workers_gives_each_gpu_one_runs_worker():
    cpu, *gpus = (Device(device=name, name="", backends=()) for name in ("cpu", "cuda:0", "cuda:1"))
    assert assign_workers([cpu]) == [("scans", cpu), ("runs", cpu)]
    assert assign_workers([cpu, *gpus]) == [("scans", cpu), ("runs", gpus[0]), ("runs", gpus[1])]


def test_get_gpu_variables_indexes_into_visible_devices(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    assert get_gpu_variables("cuda:1") == {"CUDA_VISIBLE_DEVICES": "5"}
    assert get_gpu_variables("cpu") == {}


def test_strip_device_index_leaves_device_type(home, synthetic_kitti):
    spec = build_tiny_spec(home).model_copy(update={"compute": Compute(device="cuda:1")})
    assert strip_device_index(spec).compute.device == "cuda"
