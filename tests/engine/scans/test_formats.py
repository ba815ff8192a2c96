import io

import laspy
import numpy as np
import pandas as pd
import pytest

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.errors import SquallError
from engine.export.writers import OUTPUT_FORMATS, encode_labelled_scan
from engine.models.segmenter import Prediction
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import read_scan_bytes, read_scan_file
from tests.support.formats import WRITERS, encode_las
from tests.support.scans import make_synthetic_scan

SCAN = make_synthetic_scan()
ROWS = np.column_stack([SCAN.xyz, SCAN.intensity])


@pytest.mark.parametrize("name", WRITERS)
def test_read_scan_returns_same_points_for_every_format(name):
    scan = read_scan_bytes(WRITERS[name](ROWS), name).scan
    np.testing.assert_allclose(np.column_stack([scan.xyz, scan.intensity]), ROWS, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(("csv", "txt", "xyz", "pts"))])
@pytest.mark.parametrize("fraction", [0.001, 0.6])
def test_read_scan_raises_one_line_error_for_truncated_file(name, fraction):
    data = WRITERS[name](ROWS)
    with pytest.raises(SquallError, match=f"^{name} [^\n]*cut short[^\n]*$"):
        read_scan_bytes(data[: int(len(data) * fraction) | 1], name)


@pytest.mark.parametrize("name", sorted({name.rpartition(".")[2] for name in WRITERS}))
def test_read_scan_rejects_random_bytes(name):
    with pytest.raises(SquallError, match=f"^a.{name} [^\n]*$"):
        read_scan_bytes(np.random.default_rng(0).bytes(16_000), f"a.{name}")


@pytest.mark.parametrize("name", ["binary.pcd", "packed.PCD", "binary.ply", "rows.npy", "a.laz"])
def test_read_scan_rejects_declared_point_count_over_limit(name):
    data = WRITERS[name](ROWS)
    if name.endswith("laz"):
        data = data[:247] + (9_000_000).to_bytes(8, "little") + data[255:]
    else:
        data = data[:300].replace(b"3000", b"9000000").replace(b"}   ", b"}") + data[300:]
    with pytest.raises(SquallError, match="9,000,000 points; the limit is 5,000,000"):
        read_scan_bytes(data, name)


@pytest.mark.parametrize(
    ("text", "intensity"),
    [
        ("1 2 3 255 0 0\n4 5 6 0 9 0\n", None),
        ("1 2 3 255 0 0 0.5\n4 5 6 0 9 0 0.25\n", [0.5, 0.25]),
        ("1, 2, 3, 0.5\n4, 5, 6, 0.25\n", [0.5, 0.25]),
        ("Run 1 of 2 on 3 May\nx (mm) y (mm) z (mm)\n1000 2000 3000\n4000 5000 6000", None),
        ("id,Z,Y,X,note,reflectivity\n1,3,2,1,a b,51\n\n2,6,5,4,,255\n", [0.2, 1]),
        ("x,y,z\nm,m,m\n1,2,3\n4,5,6\n", None),
    ],
)
def test_text_reader_finds_coordinates_and_intensity_in_common_layouts(text, intensity):
    standalone = read_scan_bytes(text.encode(), "a.txt")
    np.testing.assert_allclose(standalone.scan.xyz, [[1, 2, 3], [4, 5, 6]], rtol=1e-6)
    assert standalone.scan.intensity.tolist() == pytest.approx(intensity or [0, 0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n4,oops,6\n", "'oops' in place of a number, in point 2"),
        ("lat,lon,alt\n1,2,3\n", "no x, y and z among its columns"),
        ("x,y,z,i\n1,2,3,4\n1,2", "cut short"),
        ("x,y,z\n", "no lines of at least three numbers"),
    ],
)
def test_text_reader_names_cause_for_invalid_table(text, cause):
    with pytest.raises(SquallError, match=cause):
        read_scan_bytes(text.encode(), "a.csv")


def test_read_scan_file_rejects_file_over_size_limit(tmp_path):
    path = tmp_path / "a.bin"
    with path.open("wb") as file:
        file.truncate(201_000_000)
    with pytest.raises(SquallError, match="201 MB; the limit is 200 MB"):
        read_scan_file(path, path.name, ReadOptions())


@pytest.mark.parametrize("faces_first", [False, True])
def test_ply_reader_returns_vertices_of_ascii_mesh(faces_first):
    vertices = "element vertex 3\nproperty double x\nproperty double y\nproperty double z\n", "1 2 3\n4 5 6\n7 8 9\n"
    faces = "element face 1\nproperty list uchar int vertex_indices\n", "3 0 1 2\n"
    header, body = map("".join, zip(*((faces, vertices) if faces_first else (vertices, faces)), strict=True))
    text = f"ply\nformat ascii 1.0\ncomment a triangle\n{header}end_header\n{body}".replace("\n", "\r\n")
    assert read_scan_bytes(text.encode(), "a.ply").scan.xyz.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


def test_bin_reader_requires_columns_when_count_is_ambiguous():
    data = np.random.default_rng(0).random(2000, np.float32).tobytes()
    with pytest.raises(SquallError, match="4 or of 5"):
        read_scan_bytes(data, "a.bin")
    assert len(read_scan_bytes(data, "a.bin", ReadOptions(columns=5)).scan) == 400


@pytest.mark.parametrize("file_format", OUTPUT_FORMATS[1:])
def test_labelled_output_preserves_rows_and_map_coordinates(file_format):
    shift = np.array([551_234.0, 4_249_155.0, 1826.0])
    rows = np.vstack([np.full(3, np.nan), SCAN.xyz + shift])
    standalone = read_scan_bytes(WRITERS["rows.npy"](rows), "a.npy")
    data = encode_labelled_scan(
        file_format, standalone, Prediction(SCAN.labels, np.full(len(SCAN), 0.5, np.float32)), SCAN.classes
    )
    np.testing.assert_allclose(read_scan_bytes(data, f"a.{file_format}").points.xyz[1:], rows[1:], atol=1e-5, rtol=0)
    if file_format != "ply":
        table = pd.read_csv(io.BytesIO(data)) if file_format == "csv" else laspy.read(io.BytesIO(data))
        assert list(table["class" if file_format == "csv" else "squall_class"]) == [
            0,
            *SEMANTIC_KITTI.export_ids[SCAN.labels],
        ]
        assert list(table["confidence"][:2]) == [0, 0.5] and table["red"][1] in (255, 65535)


def test_las_reader_preserves_precision_of_georeferenced_coordinates():
    xyz = read_scan_bytes(encode_las(ROWS, shift=(551_234, 4_249_155, 1826)), "a.las").scan.xyz
    np.testing.assert_allclose(xyz - xyz[0], SCAN.xyz - SCAN.xyz[0], atol=2e-4)
    assert np.abs(xyz[0] - SCAN.xyz[0]).max() < 5
    assert np.median(xyz[:1000, 2]) == pytest.approx(-1.73, abs=0.1)


@pytest.mark.parametrize(
    ("path", "row_count", "valid_count", "scale", "is_street"),
    [
        ("pcd/ascii_xyzi.pcd", 78_238, 78_238, 255, True),
        ("pcd/binary_padding_fields.pcd", 68_242, 68_242, 255, True),
        ("pcd/binary_xyz_only_kitti.pcd", 125_883, 125_883, None, True),
        ("pcd/organised_nan_pandaset.pcd", 118_784, 77_295, 255, True),
        ("pcd/pypcd4_multi_count.pcd", 8, 7, 1, False),
        ("ply/ascii_pcl_kitti.ply", 122_527, 122_527, None, True),
        ("ply/cloudcompare_scalar_intensity.ply", 69_792, 64_685, 255, True),
        ("ply/plyfile_tet_mesh.ply", 4, 3, None, False),
        ("las/ouster.las", 2440, 2440, None, False),
        ("las/simple_1_2.las", 1065, 1065, 255, False),
        ("las/simple.laz", 1065, 1065, 255, False),
        ("npy/av2.npy", 94_393, 94_393, None, True),
        ("npy/squeezeseg_range_image.npy", 32_768, 28_500, 1, True),
        ("text/veloview_truck.csv", 14_741, 14_741, 255, True),
        ("text/diamond_no_header.xyz", 6, 6, None, False),
    ],
)
def test_read_scan_matches_expected_summary_for_real_files(
    real_data_directory, path, row_count, valid_count, scale, is_street
):
    standalone = read_scan_bytes((real_data_directory / "uploads" / path).read_bytes(), path)
    assert len(standalone.valid_mask) == row_count
    assert len(standalone.scan) == valid_count
    assert standalone.intensity_scale == scale
    assert (not standalone.warnings) == is_street


def test_pcd_reader_rejects_real_file_without_points(real_data_directory):
    with pytest.raises(SquallError, match="has no points"):
        read_scan_bytes((real_data_directory / "uploads/pcd/pypcd4_empty.pcd").read_bytes(), "a.pcd")


def test_csv_output_escapes_class_name_that_is_a_formula():
    classes = ClassSet(classes={"=1+1": SEMANTIC_KITTI.classes["car"]})
    standalone = read_scan_bytes(ROWS.tobytes(), "a.bin")
    data = encode_labelled_scan("csv", standalone, Prediction(np.zeros(len(ROWS), np.uint8)), classes)
    assert set(pd.read_csv(io.BytesIO(data))["class_name"]) == {"'=1+1"}
