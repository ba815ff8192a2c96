"""A home that the release with schema 0003 wrote, with a job of every kind.

The archive also holds the synthetic datasets, drive and model file (`files/`), a runs export (`runs.zip`), and the
values that the release reported for this home (`expected.json`). To keep it small, it omits the starter model, its
weights are rounded to bfloat16, and the model file's probe scan has 410 points.
"""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import squall
from db.garbage import collect_garbage
from db.home import Home
from db.repositories.dataset_reports import get_dataset_preview, list_dataset_reports
from db.repositories.jobs import get_job_log
from db.repositories.models import get_model
from db.repositories.split_identities import get_current_fingerprint
from db.repositories.studies import list_studies
from db.repositories.triages import read_sweep_indicators
from engine.drives.sweep_indicators import SweepIndicators
from engine.models.header import Header
from engine.networks.compute import Compute
from engine.ranking.groups import RankingQuery
from squall.drives.triage_runs import TriageResult
from squall.leaderboards.rankings import find_rankings
from squall.runs.requests import build_evaluate_spec
from squall.runs.serialization import serialize_job_results, serialize_leaderboard
from squall.runs.transfer.exporter import export_runs
from squall.runs.transfer.importer import import_runs
from squall.studies.tables import load_study_tables
from tests.support.runs import build_tiny_training, list_artifact_keys
from workers.execution.main_loop import execute_job
from workers.jobs.train.digest import compute_run_digest
from workers.processes.submit import queue_job
from workers.queue.jobs import get_job, list_runs
from workers.scheduling.attempts import claim_job

ARCHIVE = Path(__file__).with_name("released") / "0003.zip"
ORIGINAL_DIRECTORY = "/tmp/released-0003"
TRIAGE_ID = 12
INTERRUPTED_TRAINING_ID = 16
INTERRUPTED_EVALUATION_ID = 17
QUEUED_TRAINING_ID = 19
EXPORTED_IDS = [1, 4, 5, 6, 8]
MIOU_TOLERANCE = 0.5  # for predictions that are made again, since processors round differently


@pytest.fixture
def expected(home):
    """Unpack the archive into `home`, point its stored paths there, and return the contents of expected.json."""
    shutil.unpack_archive(ARCHIVE, home.directory)
    paths = ORIGINAL_DIRECTORY, str(home.directory)
    with closing(sqlite3.connect(home.directory / "squall.db")) as database, database:
        for table, column in [("datasets", "path"), ("jobs", "spec"), ("models", "code")]:
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", paths)
        database.execute("UPDATE jobs SET lease_until = 0")  # expired on any clock
    return json.loads((home.directory / "expected.json").read_text().replace(*paths))


def assert_contains(actual, expected, path="value"):
    """Assert that `actual` equals `expected`, ignoring float rounding and dict keys that only `actual` has."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} has no key {key!r}"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected), path


def run_job(home, job_id):
    """Run the job in this process, as a worker's job process would, and return its results."""
    execute_job(claim_job(home, job_id), in_worker=False)
    job = get_job(home, job_id)
    assert job.state == "done", get_job_log(home, job_id)
    return serialize_job_results(home, job)["results"]


def get_mious(results):
    return {result["condition"]: result["miou"] for result in results}


def get_log_text(home, job_id):
    return "\n".join(text for _, text in get_job_log(home, job_id))


def test_jobs_keep_names_states_and_specs(home, expected):
    for stored in expected["jobs"]:
        job = get_job(home, stored["id"])
        assert (job.name, job.state) == (stored["name"], stored["state"])
        assert_contains(job.spec.model_dump(mode="json"), stored["spec"], f"job {job.id}")


def test_run_digests_are_reproduced(home, expected):
    digests = {job["id"]: job["digest"] for job in expected["jobs"] if job["digest"]}
    assert len(digests) == 4
    for job_id, digest in digests.items():
        spec = get_job(home, job_id).spec
        fingerprints = {split: get_current_fingerprint(home, split) for split in (spec.source, *spec.targets)}
        assert compute_run_digest(spec, fingerprints, "v1") == digest


def test_results_keep_scores(home, expected):
    actual = {
        job_id: serialize_job_results(home, get_job(home, int(job_id)))["results"] for job_id in expected["results"]
    }
    assert_contains(actual, expected["results"])


def test_leaderboard_keeps_scores_ranks_and_groups(home, expected):
    score_keys = ["model", "target", "clear", "conditions", "provenance"]
    row_keys = ["rank", "tied", "ranked_by", "row", "seeds", "row_mean", "row_spread", "recipe"]
    entries = [{key: entry[key] for key in score_keys + row_keys} for entry in expected["leaderboard"]]
    assert_contains(list(serialize_leaderboard(find_rankings(home, None, RankingQuery()))), entries)


@pytest.mark.filterwarnings("ignore:stf.val")
def test_limit_is_derived_from_stored_counts(home, expected):
    job_count = len(list_runs(home))
    del expected["limit"]["warnings"]
    assert_contains(squall.limit("source-only-1", "stf", "fog", group="vehicles", home=home), expected["limit"])
    assert len(list_runs(home)) == job_count


def test_triage_keeps_sweep_order(home, expected):
    job = get_job(home, TRIAGE_ID)
    ranking = TriageResult.open(home, job, job.spec).serialize_ranking()
    assert [row["scan"] for row in ranking] == [row["scan"] for row in expected["triage"]]


def test_triage_keeps_sweep_values(home, expected):
    blocks = get_job(home, TRIAGE_ID).outcome["blocks"]
    assert read_sweep_indicators(home, blocks) == [SweepIndicators(*values.values()) for values in expected["signs"]]


def test_study_keeps_table(home, expected):
    (record,) = list_studies(home)
    (table,) = load_study_tables(home, record)
    (row,) = table.rows
    score = row.scores["mIoU"]
    assert_contains({"mean": score.mean, "std": score.std}, expected["study"][0]["rows"][0]["scores"]["mIoU"])


def test_dataset_report_and_preview_are_readable(home, expected):
    assert list_dataset_reports(home)["stf"].scans == {"val": {"snow": 6, "rain": 6}}
    assert len(get_dataset_preview(home, "stf")) > 0


def test_garbage_collection_keeps_referenced_artifacts(home, expected):
    home.open()
    directories = ["models", "results", "predictions", "runs", "parts"]
    files = {directory: list_artifact_keys(home, directory) for directory in directories}
    assert all(files.values())
    collect_garbage(home)
    assert {directory: list_artifact_keys(home, directory) for directory in directories} == files


@pytest.mark.parametrize(
    ("model", "job_id"), [("source-only-1", 1), ("imported", 1), ("needs-method", 3), ("model-file", 6)]
)
def test_stored_model_reproduces_scores(model, job_id, home, expected):
    job = queue_job(home, model, build_evaluate_spec(home, model, ["stf"], [], Compute()))
    stored_mious = get_mious(expected["results"][str(job_id)])
    assert get_mious(run_job(home, job.id)) == pytest.approx(stored_mious, abs=MIOU_TOLERANCE)


def test_queued_training_finishes_with_stored_options(home, expected):
    options = get_job(home, QUEUED_TRAINING_ID).spec.training.options
    assert run_job(home, QUEUED_TRAINING_ID)[0]["scans"] == 12
    assert_contains(get_model(home, "queued").options, options)


def test_interrupted_training_resumes_from_checkpoint(home, expected):
    assert run_job(home, INTERRUPTED_TRAINING_ID)[0]["scans"] == 12
    assert "from step 2" in get_log_text(home, INTERRUPTED_TRAINING_ID)


def test_interrupted_evaluation_resumes_from_shards(home, expected):
    mious = get_mious(run_job(home, INTERRUPTED_EVALUATION_ID))
    assert mious == pytest.approx(get_mious(expected["resumed_evaluation"]), abs=MIOU_TOLERANCE)
    assert "after 5 of 12 scans" in get_log_text(home, INTERRUPTED_EVALUATION_ID)


def test_runs_export_imports_with_same_scores(home, expected, tmp_path):
    new_home = Home(tmp_path / "new home")
    imported = import_runs(new_home, home.directory / "runs.zip")
    actual = [serialize_job_results(new_home, get_job(new_home, run.id))["results"] for run in imported]
    new_home.database.dispose()
    assert_contains(actual, [expected["results"].get(str(job_id), []) for job_id in EXPORTED_IDS])


def test_upgrade_recounts_parameters_of_stored_grc_model(home, expected):
    header = Header(training=build_tiny_training("grc"), step=1, needs_method=True)
    tensors = {"net.a.weight": np.zeros(5), "method.queries": np.zeros(3), "method.a.running_mean": np.zeros(9)}
    with closing(sqlite3.connect(home.directory / "squall.db")) as database, database:
        name, key = database.execute("SELECT name, checkpoint FROM models WHERE kind = 'trained'").fetchone()
        database.execute("UPDATE models SET method = 'grc', checkpoint = 'models/grc' WHERE checkpoint = ?", [key])
    safetensors.numpy.save_file(tensors, home.directory / "artifacts/models/grc", header.as_metadata())
    assert get_model(home, name).parameters == 8


def test_new_runs_export_holds_no_stored_path(home, expected, tmp_path):
    export_runs(home, EXPORTED_IDS, tmp_path / "runs.zip")
    with zipfile.ZipFile(tmp_path / "runs.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert ORIGINAL_DIRECTORY.encode() not in content and str(home.directory).encode() not in content
