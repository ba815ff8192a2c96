"""A restricted home refuses an operation whichever page attempts it."""

import pytest
from sqlalchemy import text
from starlette.requests import Request

from app.viewer import player
from db import artifacts
from db.repositories.dataset_reports import get_dataset_preview
from db.repositories.datasets import list_datasets
from squall.access import AccessDeniedError, AccessLevel, RestrictedHome
from squall.datasets.registration import add_dataset, remove_dataset
from squall.drives.triage_runs import TriageResult
from tests.support.scans import write_kitti
from workers.jobs.view import ViewSpec
from workers.processes.submit import queue_job
from workers.queue.creation import create_job
from workers.queue.jobs import cancel_jobs, get_job, get_jobs

VIEW_SPEC = ViewSpec(model="starter", scan="uploads/scan")


def execute_text(home):
    with home.transaction() as connection:
        connection.execute(text("DELETE FROM jobs"))


FULL_ACCESS_OPERATIONS = {
    "submit": lambda home: queue_job(home, "starter", VIEW_SPEC),
    "insert": lambda home: create_job(home, "starter", VIEW_SPEC),
    "cancel": lambda home: cancel_jobs(home, [1]),
    "remove dataset": lambda home: remove_dataset(home, "toy"),
    "textual SQL": execute_text,
    "engine": lambda home: home.database,
    "upload": lambda home: home.artifacts.add(artifacts.UPLOADS_DIRECTORY, "", b"scan"),
    "preview": lambda home: get_dataset_preview(home, "toy"),
}


@pytest.mark.parametrize("operation", FULL_ACCESS_OPERATIONS)
def test_restricted_home_denies_operation_at_read_level(home, tmp_path, operation):
    add_dataset(home, "toy", write_kitti(tmp_path / "toy"), "semantickitti")
    job = create_job(home, "starter", VIEW_SPEC)
    with pytest.raises(AccessDeniedError, match="read-only"):
        FULL_ACCESS_OPERATIONS[operation](RestrictedHome(home, lambda: AccessLevel.READ))
    assert get_jobs(home, [job.id, job.id + 1]) == {job.id: job}
    assert "toy" in list_datasets(home)


def test_restricted_home_reads_results_but_no_scans_at_read_level(storage_backend, home):
    reader = RestrictedHome(home, lambda: AccessLevel.READ)
    assert reader.artifacts.read(home.artifacts.add("results", "", b"counts")) == b"counts"
    assert list_datasets(reader) == list_datasets(home)
    assert create_job(home, "starter", VIEW_SPEC).id  # the pooled connection is writable again
    with pytest.raises(AccessDeniedError):
        reader.artifacts.read(home.artifacts.add(artifacts.UPLOADS_DIRECTORY, "", b"scan"))


def test_restricted_home_denies_reading_after_level_drops(home):
    level = AccessLevel.FULL
    visitor_home = RestrictedHome(home, lambda: level)
    job = create_job(visitor_home, "starter", VIEW_SPEC)
    level = AccessLevel.NONE
    with pytest.raises(AccessDeniedError, match="Sign in"):
        get_job(visitor_home, job.id)


def test_player_route_returns_403_without_full_access(home, monkeypatch):
    triage = TriageResult(RestrictedHome(home, lambda: AccessLevel.READ), job=None, drive=None)
    sweep_source = player.SweepSource(triage.read_sweep, [0.0], [])
    monkeypatch.setitem(player._sources_by_token, sweep_source.token, sweep_source)
    request = Request({"type": "http", "path_params": {"token": sweep_source.token, "sweep": 0}})
    assert player.SWEEPS_ROUTE.endpoint(request).status_code == 403
