"""The results and files of runs that are cancelled, retried or deleted."""

import json
import os
import shutil

import numpy as np
import pytest
from sqlalchemy import event, text, update

import squall as api
from db import schema
from db.home import Home
from db.repositories.studies import list_studies
from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.networks.compute import Compute
from engine.studies import Study, Variant
from squall.runs.deletion import delete_run
from squall.studies.planning import StudyOptions, plan_study, queue_study
from tests.support.results import SIMULATED_WEATHER_BOARD, store_result
from tests.support.runs import (
    ENDLESS_STEP_COUNT,
    TINY_OVERRIDES,
    build_tiny_spec,
    count_stored_results,
    list_artifact_keys,
    wait_for_job,
)
from workers.processes.job_process import JobProcess
from workers.processes.submit import queue_jobs, run_foreground_job, run_until_done
from workers.queue.creation import NewJob, create_job, generate_unused_name, requeue_job
from workers.queue.jobs import cancel_job, get_job, list_runs


def write_predictions(synthetic_kitti, directory, wrong_point_count):
    directory.mkdir()
    for frame in open_dataset("semantickitti", synthetic_kitti)["val"]:
        labels = frame.read().labels + (np.arange(3000) < wrong_point_count)
        SEMANTIC_KITTI.export_ids[labels].tofile(directory / frame.label_path.name)
    return directory


def test_delete_run_restores_results_that_it_replaced(storage_backend, home, synthetic_kitti, run_squall, tmp_path):
    for name, wrong_point_count in (("good", 300), ("bad", 900)):
        run_squall(
            "score",
            write_predictions(synthetic_kitti, tmp_path / name, wrong_point_count),
            "--target=toy",
            "--name=theirs",
        )
    assert list(api.leaderboard()["miou"]) == [70]
    assert json.loads(run_squall("runs", "show", 1, "--json"))["results"][0]["miou"] == 90
    delete_run(home, 2)
    assert list(api.leaderboard()["miou"]) == [90]
    assert len(list_artifact_keys(home, "")) == 3
    assert generate_unused_name(home, "theirs") == "theirs-2"  # what a second upload of theirs.zip is called
    delete_run(home, 1)
    assert api.leaderboard().empty
    assert len(list_artifact_keys(home, "")) == 1


def test_delete_run_removes_results_of_cancelled_evaluation(storage_backend, home, synthetic_kitti):
    store_result(home, "a", 300)
    store_result(home, "a", 0, ("fog:heavy",), SIMULATED_WEATHER_BOARD)
    with home.transaction() as connection:  # as if between two targets
        connection.execute(update(schema.jobs).filter_by(id=2).values(state="cancelled", outcome=None))
    delete_run(home, 2)
    assert (count_stored_results(home), len(list_artifact_keys(home, "results"))) == (1, 1)


def test_score_rejects_invalid_input_and_stores_nothing(home, synthetic_kitti, run_squall, tmp_path):
    latin1_directory = write_predictions(synthetic_kitti, tmp_path / os.fsdecode(b"caf\xe9"), 5)
    assert "not in UTF-8" in run_squall("score", latin1_directory, "--target=toy", "--name=a", should_fail=True)
    for invalid_options in (["--target=nothing", "--name=a"], ["--target=toy", "--name=starter"]):
        run_squall("score", synthetic_kitti, *invalid_options, "--queue", should_fail=True)
    assert (list_runs(home), len(list_artifact_keys(home, ""))) == ([], 1)
    assert "the ground truth of toy:val itself" in run_squall(
        "score", synthetic_kitti, "--target=toy", "--name=a", should_fail=True
    )


@pytest.mark.slow
def test_worker_continues_after_unreadable_spec(storage_backend, home, synthetic_kitti, run_squall, start_squall):
    unreadable_job, valid_job = (create_job(home, name, build_tiny_spec(home, steps=1)) for name in "ab")
    with home.transaction() as connection:
        connection.execute(text("UPDATE jobs SET spec = :spec WHERE id = 1"), {"spec": r'{"kind": "caf\udce9"}'})
    assert [run["kind"] for run in json.loads(run_squall("runs", "list", "--json"))] == ["train", "unreadable"]
    start_squall("worker")
    assert wait_for_job(home, valid_job.id).state == "done"
    assert "cannot be read" in wait_for_job(home, unreadable_job.id).error
    run_squall("runs", "delete", unreadable_job.id, "--yes")


def test_retry_fails_when_training_scan_moved_into_target(synthetic_kitti, monkeypatch):
    monkeypatch.setenv("SQUALL_CHECKPOINT_SECONDS", "0")

    def raise_interrupt(job):
        if job.checkpoint:
            raise KeyboardInterrupt

    home = Home()
    with pytest.raises(KeyboardInterrupt):
        run_foreground_job(home, "a", build_tiny_spec(home, steps=ENDLESS_STEP_COUNT), raise_interrupt)
    for directory, suffix in (("velodyne", "bin"), ("labels", "label")):
        shutil.move(
            synthetic_kitti / f"sequences/00/{directory}/000000.{suffix}",
            synthetic_kitti / f"sequences/08/{directory}/000009.{suffix}",
        )
    with JobProcess(home) as process:
        job = run_until_done(home, process, requeue_job(home, 1).id, lambda _: None)
    assert "scans or labels have changed since this run began" in job.error
    assert job.checkpoint


def test_automatic_run_name_is_not_reused(storage_backend, home, synthetic_kitti):
    first_job = create_job(home, None, build_tiny_spec(home))
    cancel_job(home, first_job.id)
    assert (first_job.name, create_job(home, None, first_job.spec).name) == ("source-only-1", "source-only-2")
    assert requeue_job(home, first_job.id).state == "queued"


def test_queue_jobs_queues_nothing_when_one_name_is_taken(storage_backend, home, synthetic_kitti, run_squall):
    with pytest.raises(SquallError, match="'starter' is taken"):
        queue_jobs(home, [NewJob(name, build_tiny_spec(home)) for name in ("a", "starter")])
    assert list_runs(home) == []


def test_large_study_is_queued_atomically_and_cancelled_together(storage_backend, home, synthetic_kitti, run_squall):
    study = Study(variants=(Variant(method="dguil"),)).expand_grid({"steps": list(range(1, 201))})
    plan = plan_study(
        home, "a", study, StudyOptions("toy", ["toy"], [], "quick", 20, TINY_OVERRIDES, Compute()), again=False
    )

    def raise_interrupt(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO studies"):
            raise KeyboardInterrupt

    event.listen(home.database, "before_cursor_execute", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        queue_study(home, plan)
    event.remove(home.database, "before_cursor_execute", raise_interrupt)
    assert (list_runs(home), list_studies(home)) == ([], [])
    record = queue_study(home, plan)
    assert len({job.name for job in list_runs(home)}) == 4000
    assert get_job(home, record.job_ids[7][3]).spec == plan.specs[plan.digests[7][3]]
    assert "Cancelled 4,000 runs" in run_squall("runs", "cancel", "--study", record.id)
