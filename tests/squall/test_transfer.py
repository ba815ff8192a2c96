"""Exporting runs from one home and importing them into another."""

import json
import zipfile

import numpy as np
import pytest

import squall as api
from db.repositories.datasets import get_split_fingerprints
from db.repositories.jobs import get_job_curves, write_log
from db.repositories.models import get_model
from db.repositories.predictions import read_prediction
from db.repositories.results import find_prediction_directory
from engine.common.errors import SquallError
from squall.runs.deletion import delete_run
from squall.runs.transfer import MANIFEST_NAME
from squall.runs.transfer.exporter import export_runs
from squall.runs.transfer.importer import import_runs
from tests.support.model_files import write_model
from tests.support.runs import TINY_FLAGS, TINY_OVERRIDES, list_artifact_keys
from workers.queue.jobs import list_runs


@pytest.fixture
def source_home(synthetic_kitti, tmp_path):
    """The home that exports runs. It has the same scans under another name."""
    home = api.Home(tmp_path / "source")
    api.add_dataset("kitti", synthetic_kitti, "semantickitti", home=home)
    return home


def evaluate_constant_model(home, name):
    api.evaluate(lambda points: np.full(len(points), 8), "kitti", name=name, home=home)


def assert_home_is_empty(home):
    assert list_runs(home) == []
    assert len(list_artifact_keys(home, "")) == 1  # the starter


@pytest.mark.slow
def test_import_runs_pools_seeds_and_is_idempotent(storage_backend, home, source_home, run_squall, tmp_path):
    run_squall("train", "--method=source-only", "--source=toy", "--target=toy", *TINY_FLAGS)
    exported_scores = api.train(
        "source-only", "kitti", "kitti", "fog:heavy", seed=1, home=source_home, **TINY_OVERRIDES
    )
    export_runs(source_home, [1], tmp_path / "runs.zip")
    assert "source-only-1-imported: imported. It was source-only-1" in run_squall("runs", "import", "runs.zip")
    board = json.loads(run_squall("leaderboard", "--json"))
    files = list_artifact_keys(home, "")
    assert {(row["seed"], row["seeds"], row["target"]) for row in board[:2]} == {(0, 2, "toy:val"), (1, 2, "toy:val")}
    assert board[1]["miou"] == exported_scores["miou"][0]
    assert board[2]["conditions"][0]["sensor_loss"] == exported_scores["sensor_loss"][1]
    assert get_job_curves(home, 2) == get_job_curves(source_home, 1) != []

    assert not import_runs(home, tmp_path / "runs.zip")[0].is_new
    assert (json.loads(run_squall("leaderboard", "--json")), list_artifact_keys(home, "")) == (board, files)
    run_squall("runs", "export", 1, 2, "-o", "back.zip")
    assert [run.is_new for run in import_runs(source_home, tmp_path / "back.zip")] == [True, False]
    delete_run(home, 2)
    assert len(list_artifact_keys(home, "")) == 3  # the local model, its result and the starter


def test_import_runs_copies_results_and_predictions_but_not_code(home, source_home, tmp_path):
    model_path = write_model(tmp_path)
    api.add_model("file", model_path, home=source_home)
    api.evaluate("file", "kitti", home=source_home)
    evaluate_constant_model(source_home, "function")
    export_runs(source_home, [1, 2, 3], tmp_path / "runs.zip")
    import_runs(home, tmp_path / "runs.zip")
    assert list(api.leaderboard()["miou"]) == list(api.leaderboard(home=source_home)["miou"])
    directory = find_prediction_directory(
        home, get_model(home, "function").id, get_split_fingerprints(home, "toy:val"), "semantickitti", "all"
    )
    assert set(read_prediction(home, directory, 1, 3000)) == {8}
    assert not get_model(home, "file").is_runnable
    api.add_model("file", model_path)
    assert get_model(home, "file").is_runnable


def test_import_runs_stores_nothing_if_archive_is_incomplete(home, source_home, tmp_path):
    for name in "ab":
        evaluate_constant_model(source_home, name)
    export_path = tmp_path / "runs.zip"
    export_runs(source_home, [1, 2], export_path)
    with zipfile.ZipFile(export_path) as archive, zipfile.ZipFile(tmp_path / "partial.zip", "w") as partial_archive:
        omitted_name = [name for name in archive.namelist() if "results/" in name][-1]
        for name in set(archive.namelist()) - {omitted_name}:
            partial_archive.writestr(name, archive.read(name))
    (tmp_path / "truncated.zip").write_bytes(export_path.read_bytes()[:-99])
    for name in ("partial.zip", "truncated.zip"):
        with pytest.raises(SquallError, match="damaged"):
            import_runs(home, tmp_path / name)
    assert_home_is_empty(home)
    with pytest.raises(SquallError, match="not replaced"):
        export_runs(source_home, [1], tmp_path / "truncated.zip")


def test_import_runs_stores_nothing_if_rows_violate_constraint(home, source_home, tmp_path):
    evaluate_constant_model(source_home, "function")
    manifest = export_runs(source_home, [1], tmp_path / "runs.zip").model_dump(mode="json")
    manifest["runs"][0]["curves"] = [["loss", 1, 0.5], ["loss", 1, 0.5]]
    with zipfile.ZipFile(tmp_path / "runs.zip") as archive, zipfile.ZipFile(tmp_path / "edited.zip", "w") as edited:
        for name in archive.namelist():
            edited.writestr(name, json.dumps(manifest) if name == MANIFEST_NAME else archive.read(name))
    with pytest.raises(SquallError, match="damaged") as raised:
        import_runs(home, tmp_path / "edited.zip")
    assert "curve_points" in str(raised.value.__cause__)
    assert_home_is_empty(home)


def test_export_runs_omits_paths_in_specs_and_logs(home, source_home, synthetic_kitti, tmp_path):
    api.add_model("file", write_model(tmp_path), home=source_home)
    api.evaluate("file", "kitti", home=source_home)
    with source_home.transaction() as connection:
        write_log(connection, [2], f"Failed: {synthetic_kitti}/two words/secret.bin: No such file or directory.")
    export_runs(source_home, [1, 2], tmp_path / "runs.zip")
    with zipfile.ZipFile(tmp_path / "runs.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert tmp_path.name.encode() not in content and b"secret" not in content and b"mIoU" in content
    assert len(import_runs(home, tmp_path / "runs.zip")) == 2


def test_import_runs_is_complete_or_empty_after_any_corrupted_byte(home, source_home, tmp_path):
    evaluate_constant_model(source_home, "function")
    path = tmp_path / "runs.zip"
    export_runs(source_home, [1], path)
    data = path.read_bytes()
    directory_start = data.index(b"PK\x01\x02", len(data) - 1000)
    for index in [*range(0, 600, 20), *range(directory_start, len(data), 3)]:
        path.write_bytes(data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :])
        try:
            (imported_run,) = import_runs(home, path)
        except SquallError as error:
            assert "damaged" in str(error)
        else:  # the byte was in a field that no reader uses, such as a timestamp
            assert len(list_artifact_keys(home, "")) == len(list_artifact_keys(source_home, ""))
            delete_run(home, imported_run.id)
        assert_home_is_empty(home)
