"""PCD files, the Point Cloud Library's format."""

import io
import re

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from engine.scans.formats.points import (
    Points,
    Pose,
    ScanFormatError,
    build_points_from_fields,
    validate_declared_count,
    validate_point_count,
    validate_uncompressed_size,
)

_MAX_HEADER_BYTES = 65536
_PER_FIELD_KEYS = ("FIELDS", "SIZE", "TYPE", "COUNT")  # header lines with one value for each field
_IDENTITY_VIEWPOINT = ["0", "0", "0", "1", "0", "0", "0"]
Header = dict[str, list[str]]


def read(data: bytes) -> Points:
    """Return the points, with the VIEWPOINT as their pose. Raises ScanFormatError if the file is invalid."""
    data_line = re.search(rb"(?m)^DATA +\w+ *\r?\n", data[:_MAX_HEADER_BYTES])
    if data_line is None:
        raise ScanFormatError("is cut short or is not a PCD file: it has no DATA line")
    original_header = _parse_header(data[: data_line.end()])
    header = _upgrade_header(original_header)
    pose = _parse_viewpoint(original_header.get("VIEWPOINT", _IDENTITY_VIEWPOINT))
    point_count = int(header["POINTS"][0])
    validate_point_count(point_count)
    rows = _read_rows(data[data_line.end() :], _drop_empty_fields(header), point_count)
    validate_declared_count(len(rows), point_count)
    return build_points_from_fields(rows, f"{header['DATA'][0]} PCD")._replace(pose=pose)


def _parse_header(data: bytes) -> Header:
    lines = (line.split() for line in data.decode("utf-8-sig", "replace").splitlines())
    return {words[0].upper(): words[1:] for words in lines if words and not words[0].startswith("#")}


def _upgrade_header(header: Header) -> Header:
    """Return an unorganised version 0.7 header. Older versions omit most lines, and name the fields in COLUMNS."""
    names = header.get("FIELDS") or header["COLUMNS"]
    point_count = header.get("POINTS") or [str(int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]))]
    return {
        "VERSION": ["0.7"],
        "FIELDS": names,
        "SIZE": header.get("SIZE", ["4"] * len(names)),
        "TYPE": header.get("TYPE", ["F"] * len(names)),
        "COUNT": header.get("COUNT", ["1"] * len(names)),
        "WIDTH": point_count,
        "HEIGHT": ["1"],
        "VIEWPOINT": _IDENTITY_VIEWPOINT,
        "POINTS": point_count,
        "DATA": header["DATA"],
    }


def _drop_empty_fields(header: Header) -> Header:
    """Remove padding fields with COUNT 0, which ROS drivers write and pypcd4 rejects."""
    is_nonempty = [int(count) != 0 for count in header["COUNT"]]
    return header | {
        key: [value for value, is_retained in zip(header[key], is_nonempty, strict=True) if is_retained]
        for key in _PER_FIELD_KEYS
    }


def _read_rows(body: bytes, header: Header, point_count: int) -> np.ndarray:
    row_bytes = sum(int(size) * int(count) for size, count in zip(header["SIZE"], header["COUNT"], strict=True))
    validate_uncompressed_size(point_count, row_bytes)
    metadata = MetaData.parse_header([" ".join([key, *values]) for key, values in header.items()])
    if metadata.data == Encoding.ASCII:  # pypcd4 accepts only single spaces as separators
        return np.loadtxt(io.BytesIO(body), metadata.build_dtype(), ndmin=1)
    if metadata.data == Encoding.BINARY_COMPRESSED:
        uncompressed_bytes = int.from_bytes(body[4:8], "little")
    else:
        uncompressed_bytes = min(len(body), point_count * row_bytes)
    validate_declared_count(uncompressed_bytes // row_bytes, point_count)
    return PointCloud.from_fileobj(io.BytesIO(metadata.compose_header().encode() + body)).pc_data  # type: ignore[arg-type]


def _parse_viewpoint(viewpoint: list[str]) -> Pose | None:
    """Parse a position x, y, z and a quaternion w, x, y, z. Returns None for the identity."""
    values = np.array(viewpoint, float)
    if len(values) != 7 or not np.isfinite(values).all():
        raise ScanFormatError(f"has VIEWPOINT {' '.join(viewpoint)[:80]!r}, which is not seven finite numbers")
    position, quaternion = np.split(values, [3])
    if not position.any() and not quaternion[1:].any():
        return None
    w, x, y, z = quaternion / (np.linalg.norm(quaternion) or 1)
    cross_matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return Pose(position, np.eye(3) + 2 * w * cross_matrix + 2 * cross_matrix @ cross_matrix)
