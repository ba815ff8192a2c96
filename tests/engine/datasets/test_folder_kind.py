"""Datasets of the kind `folder`, and their classes files."""

import laspy
import numpy as np
import pandas as pd
import pytest

from engine.classes import IGNORE, SEMANTIC_KITTI, SHARED_CLASSES, get_built_in_set
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.datasets.description import parse_classes_file
from tests.support.custom_datasets import THREE_CLASS_TOML, make_point_table, write_pcd

TABLE = make_point_table(0)
ROWS = np.stack(list(TABLE.values()), 1).astype("<f4")
EXPECTED_LABELS = np.select([TABLE["label"] == 13, TABLE["label"] == 7], [0, 1], 2)


def parse_kind(classes_text):
    return parse_classes_file(classes_text.encode(), "classes.toml")


def open_splits(root, classes_text):
    return open_dataset("folder", root, None, parse_kind(classes_text).model_dump_json())


def write_las(path):
    cloud = laspy.create(point_format=7, file_version="1.4")
    cloud.change_scaling(scales=[1e-4] * 3)
    cloud.xyz = ROWS[:, :3]
    cloud.intensity = ROWS[:, 3].astype(int)
    cloud.classification = TABLE["label"]
    cloud.write(path)


# By file name: the value of `labels`, further settings, and the function that writes the scan.
FORMATS = {
    "a.pcd": ("label", "", lambda path: write_pcd(path, TABLE)),
    "a.csv": ("Label", "", lambda path: pd.DataFrame(TABLE).to_csv(path, sep=";", decimal=",", index=False)),
    "a.parquet": ("label", "", lambda path: pd.DataFrame(TABLE).to_parquet(path)),
    "a.las": ("classification", "", write_las),
    "a.npy": ("column 5", "", lambda path: np.save(path, ROWS)),
    "a.bin": ("label", 'columns = "x,y,z,intensity,label"', ROWS.tofile),
    "b.bin": ("../truth/{stem}.label", "", ROWS[:, :4].tofile),
    "b.npy": ("{stem}_truth.npy", "", lambda path: np.save(path, ROWS[:, :4])),
    "b.pcd": ("{stem}.txt", "", lambda path: write_pcd(path, TABLE)),
}


@pytest.mark.parametrize("file_name", FORMATS)
def test_cloud_frame_reads_same_scan_from_every_format(tmp_path, file_name):
    labels_setting, settings, write_scan = FORMATS[file_name]
    scan_directory = tmp_path / "drive/scans"
    scan_directory.mkdir(parents=True)
    (tmp_path / "drive/truth").mkdir()
    write_scan(scan_directory / file_name)
    (scan_directory / f"._{file_name}").write_bytes(b"macOS")
    TABLE["label"].astype("u1").tofile(tmp_path / "drive/truth/b.label")
    if labels_setting.startswith("{stem}"):
        write_labels = np.save if labels_setting.endswith(".npy") else np.savetxt
        write_labels(scan_directory / labels_setting.format(stem="b"), TABLE["label"])
    (frame,) = open_splits(tmp_path, settings + THREE_CLASS_TOML.replace('"label"', f'"{labels_setting}"'))["all"]
    scan = frame.read()
    assert (frame.drive, frame.count_points()) == ("drive/scans", 3000)
    assert scan.classes.names == ("vehicle", "ground", "building")
    np.testing.assert_allclose(np.column_stack([scan.xyz, scan.intensity * 255]), ROWS[:, :4], atol=1e-3)
    np.testing.assert_array_equal(scan.labels, EXPECTED_LABELS)


def test_cloud_frame_preserves_row_indices_and_ignores_rows_without_return(tmp_path):
    table = {name: values.astype(float) for name, values in TABLE.items()}
    table["x"][0] = np.nan
    table["label"][:2] = (np.nan, -1)
    write_pcd(tmp_path / "a.pcd", table)
    scan = open_splits(tmp_path, THREE_CLASS_TOML.replace("[0]", "[-1]"))["all"][0].read()
    assert np.isfinite(scan.xyz).all()
    assert scan.labels[:3].tolist() == [IGNORE, IGNORE, EXPECTED_LABELS[2]]


def test_patterns_assign_splits_and_conditions(tmp_path):
    for name in ("dry/1", "dry/2", "wet/1", "unused/1"):
        write_pcd(tmp_path / f"{name}.pcd", TABLE)
    patterns = '[splits]\nval = ["wet", "dry/2"]\ntrain = ["d*"]\n[weather]\nrain = ["wet/"]\nnight = ["wet/1"]'
    splits = open_splits(tmp_path, THREE_CLASS_TOML + patterns)
    actual = {split: [(frame.name, frame.conditions[1:]) for frame in frames] for split, frames in splits.items()}
    assert actual == {"val": [("dry/2", ("clear",)), ("wet/1", ("rain", "night"))], "train": [("dry/1", ("clear",))]}


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("[41]", "[42]", r"does not define \(41\). List them"),
        ("[41]", "[7]", "the id 7 is listed more than once"),
        ('"truck"', '"road"', "the class road is listed more than once"),
        ("{ ids = [41] }", "{}", "building has no ids"),
        ("from =", "form =", "vehicle.form"),
        ('"label"', '"class"', "no field 'class'. It has x, y, z, intensity, label"),
        ('"label"', '"{name}.label"', "with {stem} in it"),
        ("[classes]", '[splits]\nval = ["b"]\n[classes]', "No scan matches 'b'"),
    ],
)
def test_invalid_classes_file_raises_error_that_names_cause(tmp_path, original, replacement, expected_message):
    write_pcd(tmp_path / "a.pcd", TABLE)
    with pytest.raises(SquallError, match=expected_message):
        open_splits(tmp_path, THREE_CLASS_TOML.replace(original, replacement))["all"][0].read()


def test_label_map_name_ignores_colours_and_comments():
    recoloured = THREE_CLASS_TOML.replace("[41]", "[41], rgb = [1, 2, 3]") + "# a comment"
    assert parse_kind(recoloured).default_label_map_name == parse_kind(THREE_CLASS_TOML).default_label_map_name


def test_label_map_name_changes_with_settings_that_affect_scores():
    variants = [
        THREE_CLASS_TOML,
        THREE_CLASS_TOML.replace('"truck"', '"bus"'),
        THREE_CLASS_TOML.replace("[0]", "[1]"),
        f"reach = 90{THREE_CLASS_TOML}",
    ]
    assert len({parse_kind(text).default_label_map_name for text in variants}) == len(variants)


def test_class_lookup_maps_by_from_and_otherwise_by_name():
    classes = parse_kind(THREE_CLASS_TOML).resolved_classes
    lookup = SEMANTIC_KITTI.build_lookup_to(classes)
    assert [lookup[SEMANTIC_KITTI.indices[name]] for name in ("truck", "building", "pole")] == [0, 2, IGNORE]
    assert classes.build_lookup_to(classes)[:3].tolist() == [0, 1, 2]


@pytest.mark.parametrize("set_name", ["semantickitti", "nuscenes"])
def test_built_in_class_set_covers_shared_classes(set_name):
    assert get_built_in_set(set_name).find_missing_classes(SHARED_CLASSES) == []
