import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import squall as api
from db.repositories.datasets import resolve_split
from engine.datasets import open_dataset
from engine.export.inspection import Inspection
from engine.weather import apply_weather
from tests.support.model_files import write_model
from tests.support.runs import TINY_OVERRIDES
from tests.support.scans import make_synthetic_scan, write_kitti
from workers.jobs.view import ViewSpec
from workers.processes.submit import run_foreground_job
from workers.queue.jobs import list_runs

IMPORT_SCRIPT = "import squall, sys; print('numpy' in sys.modules); squall.leaderboard(); print('torch' in sys.modules)"


def segment_by_height(points):
    return np.where(points[:, 2] < -1.6, 8, 12)


def run_python(code, working_directory):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=working_directory)


@pytest.fixture(scope="module")
def street():
    return open_dataset("streets-32", "")["val"][0].read()


@pytest.fixture
def street_points(street):
    return np.column_stack([street.xyz, street.intensity])


def test_import_loads_no_numpy_or_torch_and_tolerates_user_app_module(tmp_path):
    (tmp_path / "app.py").write_text("raise SystemExit('shadowed')")
    assert run_python(IMPORT_SCRIPT, tmp_path).stdout.split() == ["False", "False"]


def test_import_names_user_module_that_shadows_a_package(tmp_path):
    (tmp_path / "engine.py").touch()
    stderr = run_python(IMPORT_SCRIPT, tmp_path).stderr
    assert "Your own 'engine'" in stderr
    assert "squall model add" in stderr


def test_package_has_no_module_named_like_a_public_function():
    assert not {module.name for module in pkgutil.iter_modules(api.__path__)} & set(api.__all__)


def test_evaluate_stores_function_results_for_runs_leaderboard_and_inspect(home, synthetic_kitti, run_squall):
    results = api.evaluate(segment_by_height, "toy", "fog", name="mine")
    assert list(results["condition"]) == ["all", "fog:light", "fog:moderate", "fog:heavy"]

    stored_results = json.loads(run_squall("runs", "show", 1, "--json"))["results"]
    assert set(results) == {"model", *stored_results[0]}
    assert list(results["miou"]) == [result["miou"] for result in stored_results]

    row = api.leaderboard("toy", "fog").iloc[0]
    assert (row["model"], row["clear"], row["fog"]) == ("mine", stored_results[0]["miou"], results["miou"][1:].mean())

    spec = ViewSpec(model="mine", split=resolve_split(home, "toy", "val"), scan=1, weather="fog:heavy")
    artifact_key = run_foreground_job(home, "mine", spec, lambda _: None).outcome
    inspection = Inspection.from_bytes(home.artifacts.read(artifact_key))
    np.testing.assert_array_equal(inspection.labels, segment_by_height(inspection.xyz))


def test_evaluate_never_gives_two_functions_one_name(home, synthetic_kitti):
    def segment_as_cars(points):
        return np.zeros(len(points))

    segment_as_cars.__name__ = "segment_by_height"
    functions = (segment_by_height, segment_as_cars, segment_by_height)
    names = [api.evaluate(function, "toy")["model"][0] for function in functions]
    assert names == ["segment_by_height", "segment_by_height-2", "segment_by_height"]
    for name, message in (("segment_by_height", "Two models never share a name"), ("starter", "is taken")):
        with pytest.raises(api.SquallError, match=message):
            api.evaluate(segment_as_cars, "toy", name=name)
    with pytest.raises(api.SquallError, match="not in this home"):
        api.evaluate("segment_by_height", "toy")


@pytest.mark.parametrize(
    ("raised_error", "expected_error", "expected_state"),
    [(ValueError, api.SquallError, "failed"), (KeyboardInterrupt, KeyboardInterrupt, "cancelled")],
)
def test_evaluate_ends_run_and_frees_name_when_function_raises(
    home, synthetic_kitti, raised_error, expected_error, expected_state
):
    def raise_on_target_scan(points):
        if len(points) == 3000:
            raise raised_error
        return np.zeros(len(points))

    with pytest.raises(expected_error):
        api.evaluate(raise_on_target_scan, "toy", name="mine")
    assert list_runs(home)[0].state == expected_state
    assert api.evaluate(segment_by_height, "toy", name="mine")["miou"][0] > 40


def test_evaluate_names_repeated_class():
    with pytest.raises(api.SquallError, match="'car' occurs 2 times"):
        api.evaluate(segment_by_height, "streets", classes=["car", "road", "car"])


def test_home_argument_isolates_two_homes_and_overrides_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUALL_DATABASE_URL", "sqlite:///" + str(tmp_path / "shared.db"))
    first_home = api.Home(tmp_path / "first")
    second_home = tmp_path / "second"
    scan_counts = api.add_dataset("toy", write_kitti(tmp_path / "toy"), "semantickitti", home=first_home)
    assert scan_counts == {"train": 4, "val": 2}
    api.add_dataset("same", tmp_path / "toy", "semantickitti", home=second_home)
    api.train("source-only", "toy", ["toy"], name="a", home=first_home, **TINY_OVERRIDES)
    api.add_model("a", write_model(tmp_path), home=second_home)
    api.evaluate("a", "same", home=second_home)
    for home, expected_row in ((first_home, ["source-only", "toy:val"]), (second_home, ["code", "same:val"])):
        assert api.leaderboard(home=home)[["method", "target"]].to_numpy().tolist() == [expected_row]
    assert not (tmp_path / "shared.db").exists()


def test_segment_matches_command_for_array_and_file(street, street_points, run_squall, tmp_path):
    points = np.vstack([[np.nan] * 4, street_points]).astype("f4")
    np.save(tmp_path / "a.npy", points)
    run_squall("segment", "a.npy", "--precision=fp32")
    expected_ids = np.fromfile(tmp_path / "a.label", "<u4")
    for segmentation in (api.segment(points, "starter"), api.segment(tmp_path / "a.npy")):
        assert np.mean(street.classes.export_ids[segmentation.labels] == expected_ids) > 0.9999
        assert segmentation.labels[0] == 255
        assert segmentation.classes[0] == "car"
        assert len(segmentation.confidence) == len(points)


def test_weather_matches_simulation(street, street_points):
    expected = apply_weather(street, "snow:5").scan
    rows, labels = api.weather(street_points, "snow:5", street.labels)
    np.testing.assert_equal((rows[:, :3], rows[:, 3], labels), (expected.xyz, expected.intensity, expected.labels))


def test_weather_keeps_column_count():
    assert api.weather(make_synthetic_scan().xyz, "fog:50").shape[1] == 3


def test_weather_rejects_invalid_points(street_points):
    for points, message in (
        (street_points.T, "rows of x, y, z"),
        (street_points[:0], "rows of x, y, z"),
        (street_points, "ground truth"),
    ):
        with pytest.raises(api.SquallError, match=message):
            api.weather(points, "incomplete_echo:50")


@pytest.mark.slow
def test_example_notebook_runs(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/benchmark.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("application/vnd.jupyter.widget-view+json" in output.get("data", {}) for output in outputs)
    assert list(api.leaderboard("streets-32", "fog")["model"]) == ["starter", "by-height"]
