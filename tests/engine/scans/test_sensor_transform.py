"""Sensor transforms of real scans that are translated, tilted and cropped."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from engine.datasets import open_dataset
from engine.scans.ground import find_ground
from engine.scans.read_options import ReadOptions
from engine.scans.sensor_transform import subsample_rows
from engine.scans.standalone import read_array, read_scan_bytes, read_scan_file
from tests.support.formats import WRITERS

KITTI_SCAN_PATH = "semantickitti/dataset/sequences/08/velodyne/000000.bin"
ANGLE = st.floats(-21, 21)  # two of them make up to 30 degrees


@pytest.fixture(scope="module")
def rows(real_data_directory):
    return np.fromfile(real_data_directory / KITTI_SCAN_PATH, "<f4").reshape(-1, 4)[::3]


def encode_pcd_with_pose(rows, rotation, position):
    x, y, z, w = rotation.as_quat()
    header = (
        f"VERSION 0.7\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH {len(rows)}\nHEIGHT 1\n"
        f"VIEWPOINT {' '.join(map(str, [*position, w, x, y, z]))}\nDATA binary\n"
    )
    return header.encode() + (rotation.apply(rows[:, :3]) + position).astype("<f8").tobytes()


@pytest.mark.parametrize("name", ["semantickitti", "wads"])
def test_find_ground_matches_labelled_road_in_full_thinned_and_half_scans(real_data_directory, name):
    rng = np.random.default_rng(0)
    for frames in open_dataset(name, real_data_directory / name).values():
        for scan in (frame.read() for frame in frames):
            road = scan.xyz[(scan.labels == scan.classes.indices["road"]) & (scan.compute_ranges() < 10)]
            slope_x, slope_y, road_z = np.linalg.lstsq(np.c_[road[:, :2], np.ones(len(road))], road[:, 2])[0]
            is_ground = abs(scan.xyz @ [-slope_x, -slope_y, 1] - road_z) < 0.3
            for xyz in (scan.xyz, scan.xyz[~is_ground | (rng.random(len(scan)) > 0.6)], scan.xyz[scan.xyz[:, 0] > 0]):
                assert find_ground(subsample_rows(xyz).astype(float)).height == pytest.approx(-road_z, abs=0.15)


@pytest.mark.parametrize(
    ("path", "height"),
    [
        ("uploads/snow/042228.bin", 2.17),
        ("pandaset/scene_001/00.pcd", 0.2),
        ("pandaset/scene_001/03.pcd", 0.2),
        ("uploads/table/av2.feather", 0.35),
        ("uploads/pcd/hesai_small_space.pcd", None),
    ],
)
def test_read_scan_estimates_height_or_warns_for_other_sensors(real_data_directory, path, height):
    standalone = read_scan_file(real_data_directory / path, path, ReadOptions())
    assert standalone.sensor_height == (height and pytest.approx(height, abs=0.15))
    assert ["no ground was found" in warning for warning in standalone.warnings] == [True] * (height is None)


def test_read_scan_warns_and_has_no_height_when_ground_is_removed(real_data_directory):
    for frame in open_dataset("semantickitti", real_data_directory / "semantickitti")["val"]:
        scan = frame.read()
        ground = [scan.classes.indices[name] for name in ("road", "parking", "sidewalk", "other-ground", "terrain")]
        standalone = read_array(scan.xyz[~np.isin(scan.labels, ground)], ReadOptions())
        assert standalone.sensor_height is None and "no ground was found" in standalone.warnings[0]


@given(roll=ANGLE, pitch=ANGLE, is_inverted=st.booleans())
def test_transform_levels_tilted_scan_and_warns_if_inverted(rows, roll, pitch, is_inverted):
    tilted = Rotation.from_euler("xy", [roll + 180 * is_inverted, pitch], degrees=True).apply(rows[:, :3])
    standalone = read_array(tilted, ReadOptions())
    assert find_ground(subsample_rows(standalone.scan.xyz)).tilt < 3.3 and standalone.sensor_height == pytest.approx(
        1.76, abs=0.1
    )
    assert ["z points down" in warning for warning in standalone.warnings] == [True] * is_inverted
    np.testing.assert_allclose(standalone.transform.apply_inverse(standalone.scan.xyz), tilted, atol=1e-4)
    np.testing.assert_allclose(read_array(tilted, ReadOptions(level=False)).scan.xyz, tilted, atol=1e-4)


@given(angles=st.tuples(*[st.floats(-180, 180)] * 3), position=st.tuples(*[st.floats(-4e6, 4e6)] * 3))
def test_transform_applies_viewpoint_for_map_frame_scan(rows, angles, position):
    standalone = read_scan_bytes(
        encode_pcd_with_pose(rows, Rotation.from_euler("xyz", angles, degrees=True), position), "a.pcd"
    )
    np.testing.assert_allclose(standalone.scan.xyz, rows[:, :3], atol=1e-4)
    assert not standalone.warnings


def test_transform_ignores_viewpoint_for_sensor_frame_scan(rows):
    data = encode_pcd_with_pose(rows, Rotation.identity(), (0, 0, 0)).replace(b"VIEWPOINT 0 0 0", b"VIEWPOINT 35 20 1")
    np.testing.assert_array_equal(read_scan_bytes(data, "a.pcd").scan.xyz, rows[:, :3])


@given(distance=st.floats(30, 1e6), bearing=st.floats(0, 6.28), altitude=st.floats(-50, 500))
def test_transform_estimates_sensor_position_and_warns_without_pose(rows, distance, bearing, altitude):
    standalone = read_array(
        rows[:, :3] + [distance * np.cos(bearing), distance * np.sin(bearing), altitude], ReadOptions()
    )
    assert np.abs(np.median(standalone.scan.xyz - rows[:, :3], 0)).max() < 3
    assert standalone.sensor_height == pytest.approx(1.73, abs=0.15) and "guessed" in standalone.warnings[0]


@pytest.mark.parametrize("degrees", [20, 45, 90])
def test_transform_keeps_origin_for_forward_facing_sensor(rows, degrees):
    forward_rows = rows[abs(np.degrees(np.arctan2(rows[:, 1], rows[:, 0]))) < degrees]
    assert not read_array(forward_rows, ReadOptions()).transform.origin.any()


@given(name=st.sampled_from(sorted(WRITERS)), pitch=st.sampled_from([0, 12, -25]))
def test_transform_is_same_for_every_file_format(rows, name, pitch):
    sample = rows[::3]
    tilted = np.c_[Rotation.from_euler("y", pitch, degrees=True).apply(sample[:, :3]), sample[:, 3]].astype("<f4")
    actual = read_scan_bytes(WRITERS[name](tilted), name).scan
    expected = read_array(tilted, ReadOptions()).scan
    np.testing.assert_allclose(actual.xyz, expected.xyz, atol=2e-4)
