"""Encoding a standalone scan as a file, with predicted labels or after simulated weather."""

import io

import numpy as np

from engine.classes import IGNORE, ClassSet
from engine.common.errors import SquallError
from engine.common.spreadsheet import escape_formula
from engine.models.segmenter import Prediction
from engine.scans.formats.points import Points
from engine.scans.standalone import StandaloneScan
from engine.weather.base import Weathered

OUTPUT_FORMATS = ("label", "ply", "las", "laz", "csv")
WEATHERED_OUTPUT_FORMATS = ("bin", *OUTPUT_FORMATS[1:])
_LAS_FORMATS = ("las", "laz")
_MAX_FLOAT32_OFFSET = 2000  # metres, within which float32 resolves 0.1 mm
# Class name -> ASPRS classification code of LAS 1.4. Every other class is 1, "unclassified".
_ASPRS_CODES = {
    "sidewalk": 2,
    "other-ground": 2,
    "terrain": 2,
    "vegetation": 5,
    "trunk": 5,
    "building": 6,
    "road": 11,
    "parking": 11,
}
_PLY_TYPES = {"<f8": "double", "<f4": "float", "<u4": "uint", "|u1": "uchar"}
Columns = dict[str, np.ndarray]


def encode_labelled_scan(
    file_format: str, standalone: StandaloneScan, prediction: Prediction, classes: ClassSet
) -> bytes:
    """Return a file in one of OUTPUT_FORMATS, with one labelled row for each row of the input, in order."""
    labels = standalone.expand_to_file_rows(prediction.labels, IGNORE)
    if file_format == "label":
        return classes.export_ids.take(labels).tobytes()
    columns = dict(zip("xyz", _copy_as_float(standalone.points.xyz).T, strict=True))
    columns |= zip(("red", "green", "blue"), classes.colours[labels].T, strict=True)
    columns["class"] = classes.export_ids[labels]
    if prediction.confidence is not None:
        columns["confidence"] = standalone.expand_to_file_rows(prediction.confidence, 0)
    table_indexes = np.minimum(labels, len(classes))  # IGNORE selects the entry after the last class
    if file_format == "csv":
        import pyarrow

        class_names = pyarrow.array([*map(escape_formula, classes.names), ""])
        columns["class_name"] = class_names.take(table_indexes)
    if file_format in _LAS_FORMATS:
        asprs_codes = np.array([*(_ASPRS_CODES.get(name, 1) for name in classes.names), 0], np.uint8)
        intensity = standalone.scan.intensity * _get_las_intensity_scale(standalone.intensity_scale)
        columns["intensity"] = standalone.expand_to_file_rows(intensity, 0)
        columns["squall_class"] = columns.pop("class")  # PDAL would read "class" as the classification
        columns["classification"] = asprs_codes[table_indexes]
    return _encode_columns(file_format, columns, standalone.points)


def build_weathered_rows(standalone: StandaloneScan, weathered: Weathered) -> np.ndarray:
    """Return the remaining points in the input's frame, units and intensity scale, with its extra columns."""
    points = standalone.points
    source_rows = _get_source_rows(standalone, weathered)
    moved_mask = weathered.moved[~weathered.lost]
    xyz = _copy_as_float(points.xyz[source_rows])
    xyz[moved_mask] = standalone.transform.apply_inverse(weathered.scan.xyz[moved_mask])
    intensity = weathered.scan.intensity * np.float32(standalone.intensity_scale or 0)
    extra_columns = [] if points.extra_columns is None else [points.extra_columns[source_rows]]
    return np.column_stack([xyz, intensity, *extra_columns])


def encode_weathered_scan(file_format: str, standalone: StandaloneScan, weathered: Weathered) -> bytes:
    """Return a file of the remaining points, in one of WEATHERED_OUTPUT_FORMATS.

    Raises SquallError for "bin" if the scan is so far from its map's origin that float32 would round it.
    """
    rows = build_weathered_rows(standalone, weathered)
    if file_format == "bin":
        offset = np.abs(standalone.transform.origin).max()
        if offset > _MAX_FLOAT32_OFFSET:
            raise SquallError(
                f"The float32 of a .bin file would round these map coordinates: the sensor is {offset:,.0f} m from the "
                f"origin, and the limit is {_MAX_FLOAT32_OFFSET:,} m. Write PLY or LAS."
            )
        return rows.astype("<f4").tobytes()
    columns = dict(zip("xyz", rows[:, :3].T, strict=True))
    if standalone.intensity_scale and file_format in _LAS_FORMATS:
        columns["intensity"] = weathered.scan.intensity * _get_las_intensity_scale(standalone.intensity_scale)
    elif standalone.intensity_scale:
        columns["intensity"] = rows[:, 3]
    columns["false_return"] = weathered.false[~weathered.lost].astype(np.uint8)
    columns["source_row"] = _get_source_rows(standalone, weathered).astype(np.uint32)
    return _encode_columns(file_format, columns, standalone.points)


def _get_source_rows(standalone: StandaloneScan, weathered: Weathered) -> np.ndarray:
    """Return the input file's row index for each point of the weathered scan."""
    return np.flatnonzero(standalone.valid_mask)[~weathered.lost]


def _encode_columns(file_format: str, columns: Columns, source: Points) -> bytes:
    if file_format in _LAS_FORMATS:
        from engine.export.las_writer import encode_las  # laspy is slow to import

        return encode_las(columns, source, compress=file_format == "laz")
    return _encode_ply(columns) if file_format == "ply" else _encode_csv(columns)


def _encode_ply(columns: Columns) -> bytes:
    """Return `columns` as a binary PLY file. trimesh is not used, since it would round the coordinates to float32."""
    rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
    properties = [f"property {_PLY_TYPES[values.dtype.str]} {name}" for name, values in columns.items()]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}", *properties, "end_header\n"]
    return "\n".join(header).encode() + rows.tobytes()


def _encode_csv(columns: Columns) -> bytes:
    import pyarrow.csv

    buffer = io.BytesIO()
    pyarrow.csv.write_csv(pyarrow.table(columns), buffer)
    return buffer.getvalue()


def _get_las_intensity_scale(scale: float | None) -> float:
    """Return the intensity scale to write. LAS intensities are uint16, so a 0-1 scale is written as 0-255."""
    return 255 if scale == 1 else min(scale or 0, 65535)


def _copy_as_float(xyz: np.ndarray) -> np.ndarray:
    """Return a floating-point copy with at least the file's precision."""
    return xyz.astype(np.float32 if xyz.dtype == np.float32 else float)
