"""Datasets and models with classes other than SemanticKITTI's."""

import json
import os
import subprocess
import zipfile

import numpy as np
import pytest
from pypcd4 import PointCloud

from db.model_rows import ModelOrigin
from db.repositories.boards import list_boards
from db.repositories.leases import Lease
from db.repositories.models import get_model, save_model
from db.repositories.plugins import find_missing_plugins
from engine.common.errors import SquallError
from engine.models.model import ModelKind
from engine.networks.compute import Compute
from engine.ranking.groups import RankingQuery
from squall.datasets.registration import ClassesFile, add_dataset
from squall.datasets.targets import resolve_target
from squall.leaderboards.rankings import find_rankings, get_overview
from squall.outputs import validate_output_path
from squall.reports.overview import format_verdict
from squall.runs.requests import build_evaluate_spec, build_train_spec
from tests.support.custom_datasets import FIVE_CLASS_TOML, THREE_CLASS_TOML, make_point_table, write_nuscenes, write_pcd
from workers.processes.submit import run_foreground_job
from workers.queue.creation import create_job

DEVKIT_SCRIPT = """
import json, sys
from nuscenes import NuScenes
from nuscenes.eval.lidarseg.evaluate import LidarSegEval
print(json.dumps(LidarSegEval(NuScenes("v1.0-mini", sys.argv[1], verbose=False), sys.argv[2], "mini_val").evaluate()))
"""


def run_fine_tuning(home, name, sources, targets, parent="starter", **overrides):
    spec = build_train_spec(
        home, "polarmix", sources, targets, [], "quick", 0, {"steps": 2} | overrides, Compute(), parent
    )
    return run_foreground_job(home, name, spec, lambda _: None)


@pytest.fixture
def custom_dataset(home, synthetic_kitti, tmp_path):
    for seed, name in enumerate(("a/1", "a/2", "b/1", "b/2"), 50):
        write_pcd(tmp_path / f"firm/{name}.pcd", make_point_table(seed))
    text = THREE_CLASS_TOML + '[splits]\ntrain = ["a"]\nval = ["b"]\n[weather]\nrain = ["b/2"]'
    add_dataset(home, "firm", tmp_path / "firm", "folder", classes=ClassesFile("c.toml", text.encode()))
    return tmp_path / "firm"


def test_fine_tuned_model_has_new_classes_and_inherits_seen_scans(home, custom_dataset):
    run_fine_tuning(home, "mine", ["firm", "toy@firm"], ["firm", "toy"])
    model = get_model(home, "mine")
    assert (model.classes.names, model.source) == (
        ("vehicle", "ground", "building"),
        "firm:train + toy:train@firm, from starter",
    )
    assert model.recipe["features"] == get_model(home, "starter").recipe["features"]
    run_foreground_job(home, "starter", build_evaluate_spec(home, "starter", ["firm"], [], Compute()), lambda _: None)
    rankings = find_rankings(home, None, RankingQuery())
    rows = {(ranking.board.target, row.seeds.name) for ranking in rankings for row in ranking.rows}
    assert rows == {("firm:val", "polarmix (oracle)"), ("firm:val", "starter"), ("toy:val@firm", "polarmix")}
    verdict = format_verdict(get_overview(home))
    assert verdict.startswith("starter scores")
    assert "on firm:val rain" in verdict
    with pytest.raises(SquallError, match="2 of the 2 scans in firm:train are used to train"):
        run_fine_tuning(home, "child", "storm:val@firm", ["firm:train"], "mine")
    with pytest.raises(SquallError, match="keeps the network of 'mine', whose width"):
        run_fine_tuning(home, "child", "firm", ["firm"], "mine", width=1)
    with pytest.raises(SquallError, match="different classes"):
        run_fine_tuning(home, "child", ["firm", "toy"], ["firm"])


def test_output_is_rejected_inside_described_dataset(home, custom_dataset):
    with pytest.raises(SquallError, match="among the files of the dataset firm"):
        validate_output_path(home, custom_dataset / "a/3.ply")


def test_edited_classes_file_marks_boards_outdated(home, custom_dataset):
    run_foreground_job(
        home, "starter", build_evaluate_spec(home, "starter", ["firm", "toy@firm"], [], Compute()), lambda _: None
    )
    edited_text = THREE_CLASS_TOML.replace('"truck"', '"bicycle"') + '[splits]\nval = ["b"]\n[weather]\nrain = ["b/2"]'
    add_dataset(home, "firm", custom_dataset, "folder", classes=ClassesFile("c.toml", edited_text.encode()))
    assert [board.outdated for board in list_boards(home).values()] == [True, True]


def test_add_dataset_rejects_implausible_units(home, custom_dataset):
    with pytest.raises(SquallError, match="Check `units`"):
        add_dataset(
            home,
            "firm",
            custom_dataset,
            "folder",
            classes=ClassesFile("c.toml", f'units = "mm"{THREE_CLASS_TOML}'.encode()),
        )


def test_scored_prediction_files_require_no_plugin(home, custom_dataset):
    job = create_job(home, "starter", build_evaluate_spec(home, "starter", ["firm"], [], Compute()), claimed=True)
    save_model(Lease(home, job.id, job.token), "files", None, ModelOrigin(ModelKind.PREDICTIONS))
    assert find_missing_plugins(home, [], ["minkunet"]) == {}


def compute_reference_ious(truth, predicted, class_count):
    is_scored = truth >= 0
    ious = []
    for index in range(class_count):
        intersection = np.sum(is_scored & (truth == index) & (predicted == index))
        union = np.sum(is_scored & ((truth == index) | (predicted == index)))
        ious.append(100 * intersection / union if (truth == index).any() else None)
    return ious


@pytest.mark.slow
def test_pandaset_scores_match_reference_count_before_and_after_fine_tuning(real_data_directory, run_squall, tmp_path):
    (tmp_path / "five.toml").write_text(FIVE_CLASS_TOML)
    run_squall("dataset", "add", "panda", real_data_directory / "pandaset", "--kind=folder", "--classes=five.toml")
    before = json.loads(run_squall("evaluate", "starter", "--target=panda", "--weather=fog:heavy", "--json"))[
        "results"
    ][0]
    train_options = (
        "--method=source-only",
        "--source=panda",
        "--target=panda",
        "--set=steps=40",
        "--set=learning_rate=0.002",
    )
    after = json.loads(run_squall("train", *train_options, "--from=starter", "--name=tuned", "--json"))["results"][0]
    ids_by_class = [[13, 14, 15], [30, 31], [6, 7, 8, 9, 10, 11, 12], [41], [5]]

    def map_raw_ids(raw_ids):
        return np.select([np.isin(raw_ids, class_ids) for class_ids in ids_by_class], range(5), -1)

    truth = map_raw_ids(PointCloud.from_path(real_data_directory / "pandaset/scene_001/03.pcd").pc_data["label"])
    for name, result in (("starter", before), ("tuned", after)):
        run_squall("predict", name, "--target=panda", "-o", f"{name}.zip")
        labels = zipfile.ZipFile(tmp_path / f"{name}.zip").read("sequences/scene_001/predictions/03.label")
        expected = compute_reference_ious(truth, map_raw_ids(np.frombuffer(labels, "<u4")), 5)
        assert list(result["iou"].values()) == pytest.approx(expected)
    file_result = json.loads(run_squall("score", "starter.zip", "--target=panda", "--name=files", "--json"))["results"][
        0
    ]
    assert file_result["iou"] == before["iou"]
    assert 40 < before["miou"] < after["miou"]


@pytest.mark.slow
def test_nuscenes_scores_match_devkit_and_other_models_use_shared_classes(
    home, real_data_directory, run_squall, tmp_path
):
    nuscenes_directory = real_data_directory / "nuscenes"
    scans = [
        [
            (nuscenes_directory / name).read_bytes()
            for name in (f"points/{number}.pcd.bin", f"lidarseg/{number}_lidarseg.bin")
        ]
        for number in ("00", "18", "36")
    ]
    scenes = {"scene-0061": "A train passes", "scene-0103": "Night, after rain", "scene-0916": "Parking lot"}
    add_dataset(home, "nusc", write_nuscenes(tmp_path / "nusc", scans, scenes), "nuscenes")
    results = json.loads(run_squall("evaluate", "starter", "--target=nusc", "--json"))["results"]
    assert {(result["target"], result["condition"], result["scans"], len(result["iou"])) for result in results} == {
        ("nusc:val@shared", name, scans, 10) for name, scans in (("all", 2), ("rain", 1), ("night", 1), ("clear", 1))
    }
    run_fine_tuning(home, "tuned", "nusc", ["nusc"], steps=10)
    assert str(resolve_target(home, "streets", get_model(home, "tuned").classes)) == "streets:val@shared"
    run_squall("predict", "tuned", "--target=nusc", "-o", "out.zip")
    result = json.loads(run_squall("score", "out.zip", "--target=nusc", "--name=files", "--json"))["results"][0]
    assert result["miou"] == find_rankings(home, "nusc", RankingQuery(search="tuned"))[0].rows[0].seeds.score > 0
    python = os.environ.get("SQUALL_TEST_OLD_PYTHON")
    if not python or subprocess.run([python, "-c", "import nuscenes"], capture_output=True).returncode:
        pytest.skip("SQUALL_TEST_OLD_PYTHON does not name an interpreter with nuscenes-devkit")
    zipfile.ZipFile(tmp_path / "out.zip").extractall(tmp_path / "out")
    (tmp_path / "out/lidarseg/val").rename(tmp_path / "out/lidarseg/mini_val")
    devkit_output = subprocess.check_output([python, "-c", DEVKIT_SCRIPT, tmp_path / "nusc", tmp_path / "out"])
    devkit_ious = json.loads(devkit_output.splitlines()[-1])["iou_per_class"]
    actual_ious = {name: iou for name, iou in result["iou"].items() if iou is not None}
    assert len(actual_ious) > 5
    assert actual_ious == pytest.approx({name: 100 * devkit_ious[name] for name in actual_ious}, abs=1e-3)
