import json
import re
import subprocess
import sys

import numpy as np
import pytest

from app.cli.main import cli, run_cli
from app.cli.repeated_options import validate_no_repeated_options
from benchmarks.timing import SQUALL
from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.models.header import STARTER_FILE
from tests.support.formats import WRITERS, encode_las
from tests.support.results import store_result
from tests.support.runs import TINY_FLAGS
from tests.support.scans import encode_scan, make_synthetic_scan, write_kitti

TRAIN_ARGUMENTS = ["train", "--method=source-only", "--source=toy", "--target=toy", *TINY_FLAGS]


@pytest.mark.slow
def test_trained_model_is_evaluated_ranked_and_used_to_segment(synthetic_kitti, run_squall, tmp_path):
    for package in ("app", "db", "engine", "workers"):
        (tmp_path / f"{package}.py").write_text("raise SystemExit('shadowed')")
    trained = json.loads(
        run_squall(*TRAIN_ARGUMENTS, "--set=steps=60", "--set=learning_rate=0.02", "--name=mine", "--json")
    )
    (result,) = trained["results"]
    assert (trained["model"], result["target"], result["condition"]) == ("mine", "toy:val", "all")
    assert list(result["iou"]) == list(SEMANTIC_KITTI.names)
    assert result["iou"]["truck"] is None
    assert result["miou"] > 60

    evaluation_results = json.loads(run_squall("evaluate", "mine", "--target=toy", "--target=storm", "--json"))[
        "results"
    ]
    assert evaluation_results[0] == result
    assert [record["condition"] for record in evaluation_results[1:]] == ["all", "snow", "rain"]
    assert "are used to train" in run_squall("evaluate", "mine", "--target=toy:train", should_fail=True)
    assert [row["miou"] for row in json.loads(run_squall("leaderboard", "--target=toy", "--json"))] == [result["miou"]]
    assert "snow" in run_squall("leaderboard", "--target=storm")
    assert [run["state"] for run in json.loads(run_squall("runs", "list", "--json"))] == ["failed", "done", "done"]

    scan = make_synthetic_scan(9)
    (tmp_path / "a.bin").write_bytes(bytes(20) + encode_scan(scan, 5, 255))
    (report,) = json.loads(run_squall("segment", "a.bin", "--model=mine", "-o", "out/a.label", "--json"))
    written_ids = np.fromfile(tmp_path / "out/a.label", "<u4")
    assert report["points"] == len(written_ids) == 3001
    assert written_ids[0] == 0
    assert (written_ids[1:] == SEMANTIC_KITTI.export_ids[scan.labels]).mean() > 0.75
    truncated_names = [f"cut{number}.bin" for number in range(7)]
    for name in truncated_names:
        (tmp_path / name).write_bytes(b"abc")
    command = [SQUALL, "segment", *truncated_names, "a.bin", "-o", "both", "--json"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 1
    assert [report["scan"] for report in json.loads(process.stdout)] == ["a.bin"]
    assert all(name in process.stderr for name in truncated_names)
    assert "1 of 8 scans were written" in process.stderr


def test_train_fails_before_first_step_when_label_file_is_missing(synthetic_kitti, run_squall):
    (synthetic_kitti / "sequences/08/labels/000001.label").unlink()
    assert "000001.label is missing" in run_squall(*TRAIN_ARGUMENTS, "--set=steps=1000000", should_fail=True)
    assert "1 of the 6 scans" in run_squall("dataset", "check", "toy", should_fail=True)
    assert json.loads(run_squall("leaderboard", "--json")) == []


def test_train_names_learning_rate_when_loss_diverges(synthetic_kitti, run_squall):
    assert "learning_rate" in run_squall(
        *TRAIN_ARGUMENTS, "--set=optimiser=sgd", "--set=learning_rate=1e30", should_fail=True
    )


def test_queued_run_is_cancelled_and_retried(synthetic_kitti, run_squall):
    run = json.loads(run_squall(*TRAIN_ARGUMENTS, "--set=features=x,y,z", "--queue", "--json"))
    run_squall("runs", "cancel", run["id"])
    details = json.loads(run_squall("runs", "show", run["id"], "--json"))
    assert (details["state"], details["spec"]["training"]["recipe"]["features"]) == ("cancelled", ["x", "y", "z"])
    run_squall("runs", "retry", run["id"])
    assert "queued" in run_squall("runs", "list")


def test_dataset_is_added_listed_and_removed(run_squall, tmp_path):
    run_squall("dataset", "add", "mine", write_kitti(tmp_path / "with space"), "--kind=semantickitti")
    assert json.loads(run_squall("dataset", "list", "--json"))[0]["scans"] == {"train": 4, "val": 2}
    run_squall("dataset", "remove", "mine")
    assert "mine" not in run_squall("dataset", "list")


def test_invalid_input_prints_one_line_error(run_squall):
    assert "--nope" in run_squall("train", "--nope", should_fail=True)
    assert "no directory" in run_squall("dataset", "add", "a", "missing", "--kind=wads", should_fail=True)
    assert "no run 7" in run_squall("runs", "show", 7, should_fail=True)
    assert "no file" in run_squall("segment", "missing.bin", should_fail=True)


def test_starter_segments_evaluates_and_exports_in_empty_home(synthetic_kitti, run_squall, tmp_path):
    (tmp_path / "a.bin").write_bytes(encode_scan(make_synthetic_scan()))
    assert "starter" in run_squall("segment", "a.bin")
    evaluation = json.loads(
        run_squall("evaluate", "starter", "--target=toy", "--weather=fog:heavy", "--weather=snow:4", "--json")
    )
    assert [result["condition"] for result in evaluation["results"]] == ["all", "fog:heavy", "snow:4"]
    clear_row, weather_row = json.loads(run_squall("leaderboard", "--baseline=starter", "--json"))
    assert weather_row["mce"] is None  # it lacks most of the suite
    (weather_row,) = json.loads(run_squall("leaderboard", "--baseline=starter", "--weather=fog:heavy", "--json"))
    assert (weather_row["mce"], weather_row["clear"]) == (100, clear_row["miou"])
    assert "simulated weather" in weather_row["provenance"]
    assert "are used to train" in run_squall("evaluate", "starter", "--target=streets-32:train", should_fail=True)
    run_squall("model", "export", "starter")
    assert (tmp_path / "model.safetensors").read_bytes() == STARTER_FILE.read_bytes()


@pytest.mark.slow
def test_segment_gives_same_labels_for_every_format(run_squall, tmp_path):
    scan = open_dataset("streets-32", "")["val"][0].read()
    directory = tmp_path / "scans"
    directory.mkdir()
    for index, (name, write) in enumerate(WRITERS.items()):
        (directory / f"{index}{name}").write_bytes(write(np.column_stack([scan.xyz, scan.intensity])))
    (directory / "millimetres.las").write_bytes(encode_las(np.column_stack([scan.xyz, scan.intensity]), step=1e-3))
    reports = json.loads(run_squall("segment", *sorted(directory.iterdir()), "-o", "out", "--precision=fp32", "--json"))
    expected_labels, *other_labels = (np.fromfile(report["output"], "<u4") for report in reports)
    assert len(other_labels) == len(WRITERS)
    assert min(np.mean(labels == expected_labels) for labels in other_labels) >= 0.99

    run_squall("segment", directory / "0kitti.bin", "-o", "a.ply")
    info = json.loads(run_squall("scan", "info", "a.ply", "--json"))
    assert (info["points"], info["usable_points"], info["intensity_scale"]) == (len(scan), len(scan), None)
    assert "is also an input" in run_squall("segment", "a.ply", "-o", "a.ply", should_fail=True)


def test_cli_import_loads_no_slow_library():
    code = "import sys, app.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"celery", "matplotlib", "numba", "pandas", "streamlit", "torch"} & set(modules)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["leaderbord"], "'leaderboard'? See --help."),
        (["evaluate"], ". See --help."),
        (["leaderboard", "--nope"], " See --help."),
        (["leaderboard", "why?. no"], "why?. no"),
    ],
)
def test_usage_error_ends_in_one_punctuation_mark_and_quotes_value(arguments, expected_text, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["squall", *arguments])
    with pytest.raises(SystemExit, match="2"):
        run_cli()
    message = capsys.readouterr().err
    assert expected_text in message
    assert re.search(r"[^.?][.?] See --help\.\n$", message)


@pytest.mark.parametrize(
    "arguments",
    [
        ["compare", "a", "b", "--target", "x", "--target=y"],
        ["model", "export", "a", "-o", "x", "--output", "y"],
    ],
)
def test_repeated_option_is_rejected_when_values_differ(arguments):
    with pytest.raises(SquallError, match="takes one value, and was given both 'x' and 'y'"):
        validate_no_repeated_options(cli, arguments)


def test_repeated_option_is_accepted_when_repeatable_or_equal():
    arguments = ["evaluate", "a", "--target=x", "--target=y", "--device=cpu", "--device", "cpu", "--json", "--json"]
    assert validate_no_repeated_options(cli, arguments) is None


def test_runs_import_prints_documented_json_keys(home, synthetic_kitti, run_squall):
    store_result(home, "a", 0)
    run_squall("runs", "export", 1, "-o", "runs.zip")
    imported_runs = json.loads(run_squall("runs", "import", "runs.zip", "--json"))
    assert imported_runs == [{"id": 1, "name": "a", "renamed_from": None, "new": False}]
