"""Row layouts and headers, as third-party tools write them."""

import io
import struct
import tracemalloc

import laspy
import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError, build_validated
from engine.export.writers import encode_labelled_scan
from engine.models.segmenter import Prediction
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import read_scan_bytes
from tests.support.formats import encode_las
from tests.support.scans import make_synthetic_scan

SCAN = make_synthetic_scan()
XYZ = SCAN.xyz
INTENSITY = SCAN.intensity
POINT_COUNT = len(SCAN)
ROWS = np.c_[XYZ, INTENSITY]


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        lambda xyz, intensity, ring: [xyz],
        lambda xyz, intensity, ring: [xyz, intensity],
        lambda xyz, intensity, ring: [xyz, intensity, ring, np.linspace(-0.05, 0.05, len(xyz))],
        lambda xyz, intensity, ring: [xyz, intensity, 1.7e9 + ring],
        lambda xyz, intensity, ring: [xyz, np.ones(len(xyz)), intensity, np.zeros((len(xyz), 3))],
    ],
    ids=["three", "four", "six", "with a time", "PCL"],
)
def test_bin_reader_infers_layout_from_values(real_data_directory, layout, dtype, shuffled):
    for path, column_count in (("dense_stf/*.bin", 5), ("nuscenes/points/00*", 5), ("uploads/snow/*.bin", 4)):
        rows = np.fromfile(next(real_data_directory.glob(path)), "<f4").reshape(-1, column_count)[:33_600]
        rows = np.random.default_rng(0).permutation(rows) if shuffled else rows
        table = np.column_stack(layout(rows[:, :3], rows[:, 3], np.arange(len(rows)) % 32))
        points = read_scan_bytes(table.astype(dtype).tobytes(), "a.bin").points
        np.testing.assert_array_equal(points.xyz, rows[:, :3])
        np.testing.assert_array_equal(points.intensity, rows[:, 3] if table.shape[1] > 3 else None)


@given(row_count=st.integers(500, 109_000), column_count=st.integers(3, 8))
def test_bin_reader_infers_column_count_for_any_row_count(real_data_directory, row_count, column_count):
    rows = np.fromfile(next(real_data_directory.glob("dense_stf/*.bin")), "<f4").reshape(-1, 5)[:row_count]
    table = np.c_[rows, np.random.default_rng(0).integers(0, 256, (row_count, 3))][:, :column_count].astype("<f4")
    np.testing.assert_array_equal(read_scan_bytes(table.tobytes(), "a.bin").points.xyz, rows[:, :3])


def test_bin_reader_infers_column_count_with_alternating_beams():
    rows = ROWS.copy()
    rows[::2, 2] += 9
    rows[1::2, 3] = 0
    assert len(read_scan_bytes(rows.tobytes(), "a.bin").scan) == POINT_COUNT


def test_bin_reader_requires_columns_for_packed_records():
    packed = np.rec.fromarrays(
        [*XYZ.T, np.arange(POINT_COUNT), INTENSITY * 255], formats="<f4,<f4,<f4,<u4,u1"
    ).tobytes()
    with pytest.raises(SquallError, match="--columns"):
        read_scan_bytes(packed, "a.bin")
    scan = read_scan_bytes(packed, "a.bin", ReadOptions(columns="x, y, z, _:4, intensity:uint8")).scan
    np.testing.assert_allclose(np.c_[scan.xyz, scan.intensity], ROWS, atol=1 / 255)


def test_bin_reader_rejects_float64_rows_when_columns_is_a_count():
    with pytest.raises(SquallError, match="not rows of 4 float32 values"):
        read_scan_bytes(ROWS.astype("<f8").tobytes(), "a.bin", ReadOptions(columns="4"))


@pytest.mark.parametrize("columns", ["2", 17, "x,y", "x,y,z:object", "x,y,z,x", "x,y,z,,", "x,y,z,_:0"])
def test_read_options_reject_invalid_columns(columns):
    with pytest.raises(SquallError, match="columns"):
        build_validated(ReadOptions, columns=columns)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "row_count", "metres_per_unit"),
    [
        ("1,2,N/A\n1,2,3\n4,5,6\n", 3, 1),
        ("1,2,3,N/A\n4,5,6,1\n", 2, 1),
        ("1,,3\n1,2,3\n4,5,6\n", 3, 1),
        ("0,1,2\n1,2,3\n4,5,6\n", 2, 1),
        ("2,,\n1,2,3\n4,5,6\n", 2, 1),
        ("x,y,z,a,b\n1 , 2 , 3 , 0.1,0.2\n4 , 5 , 6 , 0.1,0.2\n", 2, 1),
        ("x (feet),y (feet),z (feet)\n1,2,3\n4,5,6\n", 2, 0.3048),
        ("x;y;z\n[mm];[mm];[mm]\n1;2;3\n4;5;6\n", 2, 0.001),
        ('"Point:0","Point:1","Point:2","Signal Photons"\n1,2,3,9\n4,5,6,9\n', 2, 1),
        ("# ROW, RANGE (mm), X1 (m), Y1 (m), Z1 (m)\n0,9,1,2,3\n0,9,4,5,6\n", 2, 1),
    ],
)
def test_text_reader_preserves_incomplete_rows_and_applies_unit(text, row_count, metres_per_unit, ending):
    standalone = read_scan_bytes(text.replace("\n", ending).encode("utf-8-sig"), "a.csv")
    assert len(standalone.valid_mask) == row_count
    np.testing.assert_allclose(standalone.scan.xyz, np.array([[1, 2, 3], [4, 5, 6]]) * metres_per_unit, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", b"x (deg),y (deg),z (m)\n1,2,3\n", "in deg and m.*--units"),
        ("a.csv", b"1,2,3,oops\n4,5,6,1\n", "'oops' in place of a number, in point 1"),
        ("a.csv", b"1," * 20_000, "one point in each line"),
        ("a.txt", b'"x" "y" "z"\n"1" 1 2 3\n', "4 values in a line and 3 names"),
        (
            "a.bin",
            np.rec.fromarrays([*XYZ.T, np.arange(POINT_COUNT, dtype="<u4")]).tobytes(),
            "may be an integer.*--columns",
        ),
        ("a.pcap", b"1", "ouster-cli"),
        ("a.e57", b"1", "pdal translate"),
        ("a.pkl.gz", b"1", "never opened.*numpy.save"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_error_names_cause_or_fix(name, data, cause):
    with pytest.raises(SquallError, match=cause):
        read_scan_bytes(data, name)


@pytest.mark.parametrize("header", ["VERSION .6\nFIELDS x y z\nWIDTH 2\nHEIGHT 1", "# .PCD v.5\nCOLUMNS x y z"])
def test_pcd_reader_accepts_header_before_version_7(header):
    text = f"{header}\nPOINTS 2\nDATA ascii\n1 2 3\n4 5 6\n"
    assert read_scan_bytes(text.encode(), "a.pcd").scan.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("file_format", ["parquet", "feather"])
def test_table_reader_ignores_text_column(file_format):
    table = pd.DataFrame(ROWS, columns=["x", "y", "z", "intensity"]).assign(note="a")
    buffer = io.BytesIO()
    getattr(table, f"to_{file_format}")(buffer)
    scan = read_scan_bytes(buffer.getvalue(), f"a.{file_format}").scan
    np.testing.assert_array_equal(np.c_[scan.xyz, scan.intensity], ROWS)


def test_text_reader_rejects_too_many_lines_before_parsing():
    data = b"1,2,3\r" * 6_000_000
    tracemalloc.start()
    with pytest.raises(SquallError, match="6,000,000 points"):
        read_scan_bytes(data, "a.csv")
    assert tracemalloc.get_traced_memory()[1] < len(data)
    tracemalloc.stop()


@pytest.mark.parametrize("offset", [100, 243])
def test_las_reader_rejects_implausible_vlr_count(offset):
    data = bytearray(encode_las(ROWS))
    struct.pack_into("<I", data, offset, 4_000_000_000)
    with pytest.raises(SquallError, match="claims 4,000,000,000"):
        read_scan_bytes(bytes(data), "a.las")


def test_laz_reader_raises_when_decoder_aborts():
    data = bytearray(encode_las(ROWS, compress=True))
    (chunk_table_offset,) = struct.unpack_from("<q", data, struct.unpack_from("<I", data, 96)[0])
    struct.pack_into("<I", data, chunk_table_offset + 4, 4_000_000_000)  # the chunk count
    with pytest.raises(SquallError, match="do not decompress"):
        read_scan_bytes(bytes(data), "a.laz")


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 6)])
def test_las_round_trip_preserves_crs_and_returns_and_adds_asprs_classes(version, point_format):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.add_crs(pyproj.CRS.from_epsg(2227))  # in US survey feet
    header.scales = np.full(3, 1e-3)
    header.offsets = np.array([6e6, 2e6, 0])
    cloud = laspy.LasData(header)
    cloud.xyz = XYZ / 0.3048 + header.offsets
    cloud.return_number = np.full(POINT_COUNT, 2)
    cloud.number_of_returns = np.full(POINT_COUNT, 2)
    buffer = io.BytesIO()
    cloud.write(buffer)
    standalone = read_scan_bytes(buffer.getvalue(), "a.las")
    np.testing.assert_allclose(np.ptp(standalone.scan.xyz, 0), np.ptp(XYZ, 0), atol=0.01)
    written = laspy.read(io.BytesIO(encode_labelled_scan("las", standalone, Prediction(SCAN.labels), SEMANTIC_KITTI)))
    assert written.header.global_encoding.wkt and written.header.parse_crs().to_epsg() == 2227
    assert set(written.return_number) == set(written.number_of_returns) == {2}
    assert set(zip(written.squall_class, written.classification, strict=True)) == {(40, 11), (50, 6), (10, 1)}
