import laspy
import numpy as np
import pandas as pd
import pytest

from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.datasets.description import parse_classes_file
from tests.support.custom_datasets import THREE_CLASS_TOML, make_point_table, write_pcd

TABLE = make_point_table(0)
AXES = {axis: TABLE[axis] for axis in "xyz"}
XYZ = np.column_stack(list(AXES.values()))
EXPECTED_LABELS = np.select([TABLE["label"] == 13, TABLE["label"] == 7], [0, 1], 2)


def open_frame(directory, label_field, settings=""):
    classes_file = settings + THREE_CLASS_TOML.replace('"label"', f'"{label_field}"')
    description = parse_classes_file(classes_file.encode(), "classes.toml").model_dump_json()
    return open_dataset("folder", directory, None, description)["all"][0]


def write_matrix(path, column_names):
    rows = np.column_stack([TABLE[name] for name in column_names]).astype("<f4")
    if path.suffix == ".bin":
        rows.tofile(path)
    elif path.suffix == ".npy":
        np.save(path, rows)
    else:
        np.savetxt(path, rows)


def write_las(path):
    cloud = laspy.create(point_format=7, file_version="1.4")
    cloud.change_scaling(scales=[1e-4] * 3)
    cloud.xyz = XYZ
    cloud.intensity = TABLE["label"]
    cloud.write(path)


@pytest.mark.parametrize("suffix", ["bin", "npy", "txt"])
@pytest.mark.parametrize("columns", ["x y z label", "x y z label intensity", "label x y z intensity", "x y label z"])
def test_label_column_is_excluded_from_model_input(tmp_path, suffix, columns):
    column_names = columns.split()
    write_matrix(tmp_path / f"scan.{suffix}", column_names)
    frame = open_frame(tmp_path, f"column {column_names.index('label') + 1}", f"columns = {len(column_names)}")
    np.testing.assert_array_equal(frame.read().labels, EXPECTED_LABELS)
    for scan in (frame.read(), frame.read_unlabelled()):
        np.testing.assert_array_equal(scan.xyz, XYZ)
        np.testing.assert_allclose(scan.intensity * 255, TABLE["intensity"] * ("intensity" in columns), atol=1e-3)


NAMED_FIELD_WRITERS = {
    "scan.pcd": lambda path: write_pcd(path, AXES | {"scalar_Intensity": TABLE["label"]}),
    "scan.csv": lambda path: pd.DataFrame(AXES | {"Intensity": TABLE["label"]}).to_csv(path, index=False),
    "scan.parquet": lambda path: pd.DataFrame(AXES | {"intensity": TABLE["label"]}).to_parquet(path),
    "scan.las": write_las,
}


@pytest.mark.parametrize("file_name", NAMED_FIELD_WRITERS)
def test_label_field_named_intensity_is_excluded_from_model_input(tmp_path, file_name):
    NAMED_FIELD_WRITERS[file_name](tmp_path / file_name)
    scan = open_frame(tmp_path, "intensity").read()
    np.testing.assert_array_equal(scan.labels, EXPECTED_LABELS)
    assert not scan.intensity.any()


def test_label_field_is_rejected_when_it_is_a_named_coordinate(tmp_path):
    write_pcd(tmp_path / "scan.pcd", AXES | {"z": TABLE["label"]})
    with pytest.raises(SquallError, match='labels = "z" selects a coordinate'):
        open_frame(tmp_path, "z").read()


def test_label_column_is_rejected_when_it_is_one_of_three(tmp_path):
    write_matrix(tmp_path / "scan.npy", ["x", "y", "label"])
    with pytest.raises(SquallError, match='labels = "column 3" selects a coordinate'):
        open_frame(tmp_path, "column 3").read()
