"""Datasets that change, move or are symlinked while they have results and runs."""

import json
import os
import shutil

import numpy as np
import pytest
from sqlalchemy import update

import squall as api
from db import schema
from db.repositories.boards import list_boards
from db.repositories.dataset_reports import list_dataset_reports
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from engine.studies import load_built_in_studies
from squall.datasets.registration import add_dataset, remove_dataset
from squall.datasets.weathering import write_weathered_scan
from squall.drives.segmentation import build_segment_spec
from squall.models.exchange import build_predict_spec, export_model
from squall.studies.planning import StudyOptions, plan_study, queue_study
from tests.support.model_files import write_model
from tests.support.runs import TINY_OVERRIDES, build_tiny_spec
from tests.support.scans import make_synthetic_scan, write_frame, write_stf
from workers.processes.submit import run_foreground_job
from workers.queue.creation import create_job
from workers.queue.jobs import get_job

LEGACY_FINGERPRINTS = {"train": "16c65cfdf62207a5", "val": "adb762f30a973a2a"}  # the fingerprints that 0.3 gave `toy`


def edit_labels(synthetic_kitti):
    path = synthetic_kitti / "sequences/08/labels/000001.label"
    labels = np.fromfile(path, "<u4")
    labels[:709] = 48
    labels.tofile(path)


def plan_table4(home, target="toy"):
    options = StudyOptions("toy", [target], [], "quick", 1, TINY_OVERRIDES, Compute())
    return plan_study(home, "a", load_built_in_studies()["table4"], options, again=False)


def test_corrected_labels_create_new_board_and_mark_old_one_outdated(home, synthetic_kitti, run_squall, tmp_path):
    for name in "ab":
        api.add_model(name, write_model(tmp_path))
    original_miou = api.evaluate("a", "toy")["miou"][0]
    queue_study(home, plan_table4(home))
    edit_labels(synthetic_kitti)
    comparison = json.loads(run_squall("compare", "a", "b", "--target=toy", "--fail-below=0", "--json"))
    assert comparison["difference"] == 0
    assert comparison["miou"] < original_miou
    assert not plan_table4(home).reused_job_ids
    board = api.leaderboard("toy")
    assert list(zip(board["model"], board["rank"], board["outdated"], strict=True)) == [
        ("a", 1, False),
        ("b", 1, False),
        ("a", 1, True),
    ]
    assert "an earlier version of the dataset" in board["provenance"][2]


@pytest.mark.parametrize("is_corrected", [False, True])
def test_legacy_board_is_reused_only_when_labels_are_unchanged(home, synthetic_kitti, is_corrected):
    api.train("source-only", "toy", "toy", **TINY_OVERRIDES)
    with home.transaction() as connection:
        connection.execute(update(schema.boards).values(fingerprint=LEGACY_FINGERPRINTS["val"]))
        connection.execute(update(schema.models).values(code_version="0.3.0"))
        connection.execute(
            update(schema.models).filter_by(source="toy:train").values(source_fingerprint=LEGACY_FINGERPRINTS["train"])
        )
        for name, fingerprint in LEGACY_FINGERPRINTS.items():
            connection.execute(
                update(schema.splits).filter_by(dataset="toy", name=name).values(fingerprint=fingerprint)
            )
    if is_corrected:
        edit_labels(synthetic_kitti)
    api.train("source-only", "toy", "toy", seed=1, **TINY_OVERRIDES)
    assert list(api.leaderboard()["seeds"]) == [1 if is_corrected else 2] * 2
    assert [board.outdated for board in list_boards(home).values()] == ([True, False] if is_corrected else [False])


def test_outputs_are_rejected_among_dataset_files_through_symlinks(home, synthetic_kitti, tmp_path):
    sequence = synthetic_kitti / "sequences/08"
    for original_path, new_path in (
        (sequence / "labels", tmp_path / "truth"),
        (synthetic_kitti / "sequences/00/labels/000000.label", tmp_path / "single.label"),
    ):
        original_path.symlink_to(shutil.move(original_path, new_path))
    (tmp_path / "alias").symlink_to(sequence / "velodyne")
    (tmp_path / "pointer.zip").symlink_to(tmp_path / "storm/val/val.txt")
    scan = sequence / "velodyne/000000.bin"

    def build_spec(input_path, output):
        return build_segment_spec(home, None, [input_path], output, None, None, ReadOptions(), Compute())

    for write_output in [
        lambda: build_spec(scan.parent, sequence / "labels"),
        lambda: build_spec(scan.parent, tmp_path / "truth"),
        lambda: build_spec(scan, tmp_path / "single.label"),
        lambda: write_weathered_scan(home, scan, "fog:50", tmp_path / "alias/000007.bin", ReadOptions()),
        lambda: build_predict_spec(home, "starter", "toy", tmp_path / "pointer.zip", Compute()),
        lambda: export_model(home, "starter", tmp_path / "truth/model.safetensors", False),
    ]:
        with pytest.raises(SquallError, match="among the files of the dataset"):
            write_output()
    assert build_spec(scan.parent, sequence / "predictions").drives


def test_queued_runs_use_new_path_when_dataset_moves(home, synthetic_kitti, tmp_path):
    job_id = create_job(home, "a", build_tiny_spec(home)).id
    record = queue_study(home, plan_table4(home, "storm"))
    moved_path = synthetic_kitti.rename(tmp_path / "moved")
    add_dataset(home, "toy", moved_path, "semantickitti")
    spec = get_job(home, job_id).spec
    assert {split.path for split in (spec.source, *spec.targets)} == {str(moved_path)}
    remove_dataset(home, "storm")
    add_dataset(home, "renamed", (tmp_path / "storm").rename(tmp_path / "renamed"), "semanticstf")
    assert queue_study(home, plan_table4(home, "renamed")).job_ids == record.job_ids
    assert get_job(home, record.job_ids[0][0]).spec.targets[0].path == str(tmp_path / "renamed")


def test_add_dataset_keeps_unresolved_problems_when_added_again(home, synthetic_kitti, run_squall):
    for index in range(2, 30):
        write_frame(synthetic_kitti / "sequences/08", f"{index:06d}", make_synthetic_scan(index + 10))
    write_frame(synthetic_kitti / "sequences/08", "000001", make_synthetic_scan().translate((20_000, 0, 0)))
    truncated_path = synthetic_kitti / "sequences/08/velodyne/000003.bin"
    truncated_path.write_bytes(truncated_path.read_bytes()[:16_000])
    assert add_dataset(home, "toy", synthetic_kitti, "semantickitti") is None  # its sample misses both
    assert "2 of the 34" in run_squall("dataset", "check", "toy", should_fail=True)
    add_dataset(home, "toy", synthetic_kitti, "semantickitti")
    report = list_dataset_reports(home)["toy"]
    range_error, length_error = report.problems
    assert "000001.bin reaches 20,008 m" in range_error
    assert length_error.startswith(f"{truncated_path} has 1,000 points")
    assert report.read == 34
    write_frame(synthetic_kitti / "sequences/08", "000003", make_synthetic_scan(3))
    assert add_dataset(home, "toy", synthetic_kitti, "semantickitti") == range_error
    assert list_dataset_reports(home)["toy"].problems == [range_error]


def test_training_rejects_source_without_labelled_points(home, synthetic_kitti):
    for path in synthetic_kitti.glob("sequences/0[01]/labels/*"):
        path.write_bytes(bytes(12_000))
    with pytest.raises(SquallError, match="toy:train has no labelled point"):
        run_foreground_job(home, "a", build_tiny_spec(home), lambda _: None)


def test_semanticstf_reads_files_with_uppercase_suffixes(tmp_path):
    val_directory = write_stf(tmp_path) / "val"
    for path in (
        val_directory / "velodyne/2018_1.bin",
        val_directory / "labels/2018_2.label",
        val_directory / "val.txt",
    ):
        path.rename(path.with_suffix(path.suffix.upper()))
    frames = open_dataset("semanticstf", tmp_path)["val"]
    assert [(frame.condition, len(frame.read())) for frame in frames] == [
        ("snow", 3000),
        ("rain", 3000),
        ("snow", 3000),
    ]


def test_semanticstf_rejects_conflicting_weather_lines(tmp_path):
    val_directory = write_stf(tmp_path) / "val"
    with (val_directory / "val.txt").open("a") as file:
        file.write("2018_0,snow\n2018_1,snow\n")
    with pytest.raises(SquallError, match=r"Line 5 .* says snow for 2018_1, and an earlier one rain"):
        open_dataset("semanticstf", tmp_path)


def test_add_dataset_rejects_non_utf8_file_name(home, tmp_path):
    val_directory = write_stf(tmp_path) / "val"
    (val_directory / "velodyne" / os.fsdecode(b"caf\xe9.bin")).touch()
    (val_directory / "val.txt").unlink()
    with pytest.raises(SquallError, match=r"caf\?.bin is not in UTF-8"):
        add_dataset(home, "a", tmp_path, "semanticstf")
