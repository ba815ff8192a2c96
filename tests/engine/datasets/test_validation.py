from types import SimpleNamespace

import numpy as np
import pytest

from engine.common.errors import SquallError
from engine.datasets import get_dataset_kind, open_dataset
from engine.datasets.official_counts import describe_split_difference, get_official_scan_count
from engine.datasets.validation import check_dataset
from squall.datasets.registration import add_dataset
from tests.support.scans import write_kitti


def check_kitti(root):
    return check_dataset(get_dataset_kind("semantickitti"), open_dataset("semantickitti", root), read_all=True).report


def test_add_dataset_rejects_normalized_intensities_when_kind_expects_255(home, tmp_path):
    with pytest.raises(SquallError, match="intensities up to"):
        add_dataset(home, "wrong", write_kitti(tmp_path), "wads")


def test_add_dataset_rejects_intensities_above_scale_in_unlabelled_scans(home, tmp_path):
    scan_directory = tmp_path / "unlabelled/11/velodyne"
    scan_directory.mkdir(parents=True)
    np.full((100, 4), 200, "<f4").tofile(scan_directory / "000000.bin")
    with pytest.raises(SquallError, match="intensities up to 200"):
        add_dataset(home, "wrong", scan_directory, "semantickitti")


def test_check_dataset_reports_every_invalid_frame_and_counts_the_others(tmp_path):
    root = write_kitti(tmp_path)
    (root / "sequences/00/labels/000000.label").unlink()
    (root / "sequences/08/velodyne/000001.bin").write_bytes(b"abc")
    report = check_kitti(root)
    assert ["is missing" in message for message in report.problems] == [True, False]
    assert sum(report.class_points) == 4 * 3000


def test_check_dataset_reports_difference_from_official_counts(tmp_path):
    report = check_kitti(write_kitti(tmp_path))
    assert not report.official
    assert "08 has 2 of 4,071" in report.notes[1]


def test_split_difference_is_none_for_official_counts():
    frames = [SimpleNamespace(name=f"08/{index}") for index in range(4071)]
    assert describe_split_difference("semantickitti", "val", frames) is None


@pytest.mark.parametrize(
    ("kind", "split", "expected_count"),
    [("semantickitti", "train", 19_130), ("semantickitti", "test", 20_351), ("synlidar", "all", 19_840)],
)
def test_official_scan_count_matches_published_count(kind, split, expected_count):
    assert get_official_scan_count(kind, split) == expected_count
