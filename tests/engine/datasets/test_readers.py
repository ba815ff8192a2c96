"""Datasets of the built-in kinds."""

import shutil

import numpy as np
import pytest

from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from tests.support.scans import make_synthetic_scan, write_frame, write_kitti, write_stf


def count_frames(splits):
    return {name: len(frames) for name, frames in splits.items()}


@pytest.mark.parametrize("relative_path", ["", "dataset", "dataset/sequences"])
def test_semantickitti_opens_from_any_directory_level(tmp_path, relative_path):
    write_kitti(tmp_path / "dataset")
    (tmp_path / "dataset/sequences/00/velodyne/._000000.bin").write_bytes(b"macOS metadata")
    assert count_frames(open_dataset("semantickitti", tmp_path / relative_path)) == {"train": 4, "val": 2}


def test_semantickitti_finds_labels_unpacked_into_separate_directory(tmp_path):
    write_frame(tmp_path / "scans/dataset/sequences/08", "000000", make_synthetic_scan())
    (tmp_path / "truth/dataset/sequences/08").mkdir(parents=True)
    shutil.move(tmp_path / "scans/dataset/sequences/08/labels", tmp_path / "truth/dataset/sequences/08")
    (frame,) = open_dataset("semantickitti", tmp_path)["val"]
    np.testing.assert_array_equal(frame.read().labels, make_synthetic_scan().labels)


def test_open_dataset_rejects_directory_with_two_datasets(tmp_path):
    write_kitti(tmp_path / "a")
    write_kitti(tmp_path / "b")
    with pytest.raises(SquallError, match="more than one dataset"):
        open_dataset("semantickitti", tmp_path)


@pytest.mark.parametrize(
    ("kind", "class_by_raw_id"),
    [
        ("semantickitti", {255: "motorcyclist", 13: "other-vehicle", 60: "road", 7 << 16 | 10: "car", 99: None}),
        ("synlidar", {9: "sidewalk", 10: "parking", 23: "traffic-sign", 24: "pole", 2: "truck", 25: None}),
        ("wads", {40: "road", 110: None, 111: None}),
    ],
)
def test_default_label_map_matches_benchmark(tmp_path, kind, class_by_raw_id):
    write_frame(tmp_path / "00", "000000", make_synthetic_scan(), np.array(list(class_by_raw_id)))
    ((frame,),) = open_dataset(kind, tmp_path).values()
    expected = [SEMANTIC_KITTI.indices.get(name, IGNORE) for name in class_by_raw_id.values()]
    assert frame.read().labels[: len(expected)].tolist() == expected


def test_pointdr_label_map_ignores_buses_and_lane_markings(tmp_path):
    write_frame(tmp_path / "08", "000000", make_synthetic_scan(), np.array([13, 60, 20]))
    (frame,) = open_dataset("semantickitti", tmp_path, "pointdr")["val"]
    assert frame.read().labels[:3].tolist() == [IGNORE, IGNORE, SEMANTIC_KITTI.indices["other-vehicle"]]


def test_semanticstf_reads_five_columns_scaled_intensity_and_weather(tmp_path):
    frames = open_dataset("semanticstf", write_stf(tmp_path))["val"]
    actual = frames[0].read()
    expected = make_synthetic_scan(100)
    assert [frame.condition for frame in frames] == ["snow", "rain", "snow"]
    np.testing.assert_array_equal(actual.xyz, expected.xyz)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    np.testing.assert_allclose(actual.intensity, expected.intensity, atol=1e-6)


@pytest.mark.parametrize(
    "weather_list",
    [
        '\ufeff2018_0, snow\n\n"2018_1",rain \n2018_2,Snow,\nnot_here,rain',
        "\ufeffScan;Weather\r\n2018_0;snow\r\n2018_1.bin\train\r\n2018_2;snow\r\n;\r\n",
    ],
    ids=["text editor", "spreadsheet"],
)
def test_semanticstf_accepts_reformatted_weather_list(tmp_path, weather_list):
    expected = open_dataset("semanticstf", write_stf(tmp_path))
    (tmp_path / "val/val.txt").write_text(weather_list)
    assert open_dataset("semanticstf", tmp_path) == expected


@pytest.mark.parametrize(
    ("weather_list", "expected_message"), [("2018_0,hail", "Line 1"), ("2018_0,snow", "weather of 2018_1.bin")]
)
def test_semanticstf_rejects_invalid_weather_list(tmp_path, weather_list, expected_message):
    (write_stf(tmp_path) / "val/val.txt").write_text(weather_list)
    with pytest.raises(SquallError, match=expected_message):
        open_dataset("semanticstf", tmp_path)


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (lambda path: path.unlink(), r"000001\.label is missing"),
        (lambda path: path.write_bytes(bytes(400)), r"000001\.label has 100 labels, but its scan has 3,000"),
        (lambda path: np.full(3000, 110, "<u4").tofile(path), r"000001\.label has label ids .*\(110\)"),
    ],
)
def test_frame_read_error_names_invalid_label_file(tmp_path, corrupt_file, expected_message):
    corrupt_file(write_kitti(tmp_path) / "sequences/08/labels/000001.label")
    with pytest.raises(SquallError, match=expected_message):
        open_dataset("semantickitti", tmp_path)["val"][1].read()


def test_real_semantickitti_lists_all_frames(real_data_directory):
    assert count_frames(open_dataset("semantickitti", real_data_directory / "semantickitti")) == {"train": 20, "val": 3}


def test_real_wads_reads_all_points_with_normalized_intensity(real_data_directory):
    scan = open_dataset("wads", real_data_directory / "wads")["all"][0].read()
    assert (len(scan), scan.intensity.max()) == (209_297, 1)


def test_semantickitti_c_reads_conditions_from_directories_and_ignores_false_returns(tmp_path):
    for condition in ("fog/heavy", "snow/light"):
        write_frame(
            tmp_path / "SemanticKITTI-C" / condition, "000000", make_synthetic_scan(), np.array([40, 21, 22, 23])
        )
    frames = open_dataset("semantickitti-c", tmp_path)["all"]
    assert [frame.condition for frame in frames] == ["fog/heavy", "snow/light"]
    assert frames[0].read().labels[:4].tolist() == [SEMANTIC_KITTI.indices["road"], IGNORE, IGNORE, IGNORE]


def test_semanticposs_uses_its_own_classes_and_splits(tmp_path):
    for sequence in ("02", "03"):
        write_frame(tmp_path / sequence, "000000", make_synthetic_scan(), np.array([4, 5, 12, 0, 22]))
    splits = open_dataset("semanticposs", tmp_path)
    scan = splits["val"][0].read()
    assert (list(splits), splits["val"][0].name, len(scan.classes)) == (["train", "val"], "03/000000", 13)
    assert scan.labels[:5].tolist() == [0, 0, 5, IGNORE, 12]
