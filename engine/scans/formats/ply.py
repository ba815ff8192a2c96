"""PLY files. Only the vertices are read."""

import io
import re

import numpy as np

from engine.scans.formats.points import (
    Points,
    ScanFormatError,
    build_points_from_fields,
    validate_declared_count,
    validate_point_count,
)

_MAX_HEADER_BYTES = 65536


def read(data: bytes) -> Points:
    """Return the vertices. Raises ScanFormatError if there are none, too many, or not as many as declared."""
    prefix = data[:_MAX_HEADER_BYTES]
    declaration = re.search(rb"element\s+vertex\s+(\d+)", prefix)
    if declaration is None:
        raise ScanFormatError("is cut short or is not a PLY file: it declares no vertices")
    vertex_count = int(declaration[1])
    validate_point_count(vertex_count)
    vertices = _read_ascii_vertices(data, prefix, vertex_count) or _read_vertices_with_trimesh(data)
    points = build_points_from_fields(vertices, "PLY")
    validate_declared_count(len(points.xyz), vertex_count)
    return points._replace(xyz=points.xyz + 0.0)  # the addition raises if a row is truncated


def _read_ascii_vertices(data: bytes, prefix: bytes, vertex_count: int) -> dict[str, np.ndarray] | None:
    """Read an ASCII file whose first element is vertices with scalar properties. Returns None for any other file.

    This is a fast path: trimesh would parse such a file one line at a time.
    """
    end_line = re.search(rb"(?m)^end_header.*\n", prefix)
    if end_line is None:
        return None
    header = prefix[: end_line.start()]
    if not re.search(rb"(?m)^format\s+ascii", header):
        return None
    first_element = re.split(r"(?m)^element\s+", header.decode("utf-8", "replace"))[1]
    properties = re.findall(r"(?m)^property\s+(\S+)\s+(\S+)", first_element)
    if not first_element.startswith("vertex") or any(type_name == "list" for type_name, _ in properties):
        return None
    body = io.BytesIO(data[end_line.end() :])
    rows = np.loadtxt(body, max_rows=vertex_count, ndmin=2, usecols=range(len(properties)))
    return {
        name: values.astype(np.float32) if type_name in ("float", "float32") else values
        for (type_name, name), values in zip(properties, rows.T, strict=True)
    }


def _read_vertices_with_trimesh(data: bytes) -> np.ndarray | dict[str, np.ndarray]:
    from trimesh.exchange.ply import load_ply  # slow to import

    mesh = load_ply(io.BytesIO(data), fix_texture=False, skip_materials=True)
    return mesh["metadata"]["_ply_raw"]["vertex"]["data"]
