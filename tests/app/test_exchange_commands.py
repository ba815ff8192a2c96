"""Checkpoints and prediction files from other code, through the commands."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from engine.datasets import open_dataset
from tests.support.runs import TINY_FLAGS


@pytest.mark.slow
def test_prediction_files_are_scored_compared_and_ranked_separately(synthetic_kitti, run_squall, tmp_path):
    directory = tmp_path / "out"
    directory.mkdir()
    for frame in open_dataset("semanticstf", tmp_path / "storm")["val"]:
        labels = frame.read().labels.astype("<u4")
        labels[:300] += 1
        labels.tofile(directory / frame.label_path.name)
    score_arguments = ["score", directory, "--target=storm", "--name=theirs"]
    assert "--train-ids" in run_squall(*score_arguments, should_fail=True)
    results = json.loads(run_squall(*score_arguments, "--train-ids", "--json"))["results"]
    assert [(result["condition"], result["miou"]) for result in results] == [("all", 90), ("snow", 90), ("rain", 90)]

    comparison = json.loads(run_squall("compare", "theirs", "starter", "--target=storm", "--fail-below=0", "--json"))
    assert comparison["difference"] == 90 - comparison["baseline_miou"] > 0
    assert "under -1" in run_squall(
        "compare", "starter", "theirs", "--target=storm", "--fail-below=-1", should_fail=True
    )
    assert [row["recipe"] for row in json.loads(run_squall("leaderboard", "--json"))] == [
        "starter",
        "unknown",
    ]
    assert "only the predictions" in run_squall("evaluate", "theirs", "--target=toy", should_fail=True)
    assert "is taken" in run_squall("score", directory, "--target=storm", "--name=starter", should_fail=True)

    (directory / "2018_0.label").write_bytes(bytes(40))
    assert "2018_0.label has 10 labels for 3,000 points" in run_squall(
        *score_arguments, "--train-ids", should_fail=True
    )
    (directory / "2018_1.label").unlink()
    assert "2018_1.label" in run_squall(*score_arguments, "--train-ids", should_fail=True)


@pytest.mark.slow
def test_exported_model_is_imported_and_predicts_unlabelled_split(synthetic_kitti, run_squall, tmp_path):
    train_arguments = ["train", "--method=dguil", "--source=toy", "--target=toy", *TINY_FLAGS, "--name=mine", "--json"]
    trained = json.loads(run_squall(*train_arguments))
    run_squall("model", "export", "mine", "-o", "m.safetensors")
    run_squall("model", "import", "m.safetensors", "--name=copy")
    run_squall("predict", "copy", "--target=toy", "-o", "val.zip")
    assert (
        json.loads(run_squall("score", "val.zip", "--target=toy", "--name=zip", "--json"))["results"]
        == trained["results"]
    )

    shutil.copytree(synthetic_kitti / "sequences/08/velodyne", synthetic_kitti / "sequences/11/velodyne")
    run_squall("dataset", "add", "toy", synthetic_kitti, "--kind=semantickitti")
    report = json.loads(run_squall("predict", "mine", "--target=toy:test", "-o", "test.zip", "--json"))
    assert "11 has 2 of 921" in report["incomplete"]
    assert zipfile.ZipFile(tmp_path / "test.zip").getinfo("sequences/11/predictions/000001.label").file_size == 12_000

    (tmp_path / "cut").write_bytes((tmp_path / "m.safetensors").read_bytes()[:-9])
    assert "damaged" in run_squall("model", "import", "cut", "--name=cut", should_fail=True)


def test_score_matches_official_scorer(real_data_directory, run_squall):
    golden_directory = real_data_directory.parent / "golden"
    run_squall("dataset", "add", "kitti", real_data_directory / "semantickitti", "--kind=semantickitti")
    (result,) = json.loads(run_squall("score", golden_directory, "--target=kitti", "--name=golden", "--json"))[
        "results"
    ]
    official_scores = json.loads((golden_directory / "official-scores.json").read_text())
    assert {name: iou or 0 for name, iou in result["iou"].items()} == pytest.approx(
        official_scores.pop("iou"), abs=1e-3
    )
    assert {name: result[name] for name in official_scores} == pytest.approx(official_scores, abs=1e-3)


def test_imported_pointdr_checkpoint_matches_authors_predictions(real_data_directory, run_squall, tmp_path):
    golden_directory = real_data_directory.parent / "golden"
    run_squall("model", "import", golden_directory / "pointdr-format.pt", "--name=theirs")
    run_squall("segment", next(real_data_directory.glob("semantickitti/**/08/velodyne")), "--model=theirs", "-o", "out")
    for path in golden_directory.glob("sequences/08/predictions/*.label"):
        assert np.mean(np.fromfile(path, "<u4") == np.fromfile(tmp_path / "out" / path.name, "<u4")) >= 0.999
