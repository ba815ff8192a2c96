from dataclasses import replace

import numpy as np
import pytest

from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import InputRequirements, read_scan_bytes
from tests.support.scans import encode_scan, make_synthetic_scan


@pytest.mark.parametrize("columns", [4, 5])
@pytest.mark.parametrize("scale", [1, 255, 65535])
def test_read_scan_infers_column_count_and_intensity_scale(columns, scale):
    scan = make_synthetic_scan()
    data = encode_scan(scan, columns, scale)
    assert len(data) % 80 == 0  # so the size fits both column counts
    standalone = read_scan_bytes(data, "a.bin")
    assert standalone.intensity_scale == scale
    np.testing.assert_array_equal(standalone.scan.xyz, scan.xyz)
    np.testing.assert_allclose(standalone.scan.intensity, scan.intensity, atol=1e-6)


def test_expand_to_file_rows_fills_rows_without_return():
    rows = np.array([[1, 2, -1, 0.5], [0, 0, 0, 0], [np.nan, 1, 1, 0], [3, 1, -1, 0.2]], "<f4")
    standalone = read_scan_bytes(rows.tobytes(), "a.bin")
    assert standalone.expand_to_file_rows(np.array([7, 8]), IGNORE).tolist() == [7, IGNORE, IGNORE, 8]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (encode_scan(make_synthetic_scan())[:-3], "cut short"),
        (encode_scan(make_synthetic_scan(), 5)[:-32], "cut short"),
        (bytes(160), "no usable point"),
        (np.random.default_rng(0).bytes(16_000), "not float32 rows"),
        (b"x,y,z,intensity\n" * 100, "float32 rows"),
    ],
    ids=["empty", "cut", "five columns cut to fit four", "zeros", "random", "text"],
)
def test_read_error_names_file_and_cause_for_invalid_bin(data, cause):
    with pytest.raises(SquallError, match=f"a.bin.*{cause}"):
        read_scan_bytes(data, "a.bin")


@pytest.mark.parametrize(
    ("pattern", "columns", "scale"),
    [
        ("semantickitti/**/*.bin", 4, 1),
        ("wads/**/*.bin", 4, 255),
        ("nuscenes/points/*", 5, 255),
        ("dense_stf/*", 5, 255),
    ],
)
def test_read_scan_infers_layout_for_real_sensors(real_data_directory, pattern, columns, scale):
    scans = [read_scan_bytes(path.read_bytes(), path.name) for path in real_data_directory.glob(pattern)]
    assert {(standalone.points.xyz.strides[0] // 4, standalone.intensity_scale) for standalone in scans} == {
        (columns, scale)
    }


@pytest.mark.parametrize(
    ("model_height", "stated_height", "expected_shift"),
    [(1.73, None, 1), (2.6, None, 0), (1.73, 1.73, 0), (None, None, 0), (None, 2.5, 0.77)],
    ids=["lower model", "matching model", "stated height wins", "external model", "external model, stated height"],
)
def test_alignment_shifts_z_for_high_sensor(model_height, stated_height, expected_shift):
    scan = make_synthetic_scan()
    data = encode_scan(replace(scan, xyz=scan.xyz - np.float32([0, 0, 1])))
    standalone = read_scan_bytes(data, "a.bin", ReadOptions(sensor_height=stated_height))
    alignment = standalone.compute_alignment(InputRequirements(model_height, True, 0.05))
    assert round(alignment.shift[2], 2) == expected_shift


def build_camera_frame_scan():
    """Return coordinates in metres with z up, and a .bin file of them in centimetres with y down."""
    scan = make_synthetic_scan()
    xyz = scan.xyz * np.float32([1, 1, 0.5])
    x, y, z = xyz.T
    return xyz, encode_scan(replace(scan, xyz=np.column_stack([-y, -z, x]) * 100))


def test_read_scan_warns_of_wrong_unit_and_up_axis():
    _, data = build_camera_frame_scan()
    assert "not in metres" in read_scan_bytes(data, "a.bin").warnings[0]
    assert "up axis" in read_scan_bytes(data, "a.bin", ReadOptions(units="cm")).warnings[0]


def test_read_scan_applies_stated_unit_and_up_axis():
    expected_xyz, data = build_camera_frame_scan()
    standalone = read_scan_bytes(data, "a.bin", ReadOptions(units="cm", up="-y"))
    np.testing.assert_allclose(standalone.scan.xyz, expected_xyz, atol=1e-5)


@pytest.mark.parametrize(("uses_intensity", "warning_count"), [(False, 0), (True, 1)])
def test_alignment_warns_of_missing_intensity_only_if_model_uses_it(uses_intensity, warning_count):
    _, data = build_camera_frame_scan()
    standalone = read_scan_bytes(data, "a.bin", ReadOptions(units="cm", up="-y", intensity_scale=0))
    assert len(standalone.compute_alignment(InputRequirements(1.73, uses_intensity, 0.05)).warnings) == warning_count
