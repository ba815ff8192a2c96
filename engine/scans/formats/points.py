"""`Points`, which every format reader returns, and detection of the coordinate and intensity columns."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.common.errors import SquallError
from engine.common.text import format_truncated_list

MAX_POINTS = 5_000_000
_MAX_ROW_BYTES = 4096
_MAX_UNCOMPRESSED_BYTES = 1_000_000_000
_MAX_NEGATIVE_INTENSITY_FRACTION = 0.02
# Normalised column names, in order of precedence.
_AXIS_NAMES = [
    ("x", "y", "z"),
    ("points_m_xyz:0", "points_m_xyz:1", "points_m_xyz:2"),  # VeloView
    ("points:0", "points:1", "points:2"),  # ParaView
    ("point:0", "point:1", "point:2"),  # Ouster Studio
    ("x1", "y1", "z1"),  # ouster-cli's first returns
    ("points_0", "points_1", "points_2"),
    ("pos_x", "pos_y", "pos_z"),
    ("easting", "northing", "elevation"),
    ("easting", "northing", "height"),
]
_INTENSITY_NAMES = (
    "intensity",
    "intensities",
    "intensität",
    "intensité",
    "intensidad",
    "remission",
    "reflectance",
    "reflectivity",
    "i",
    "signal",
    "signal_photons",
)
_UNIT_SUFFIX = re.compile(r"\s*[(\[](.*)[)\]]$|_(m|cm|mm|ft|in|feet|meters|metres)$")  # "x (mm)", "x [mm]", "x_mm"
ColumnReaders = Mapping[str, Callable[[], np.ndarray]]


class ScanFormatError(Exception):
    """A file is invalid. The message continues a sentence that starts with the file name, as in "has no points"."""


class Pose(NamedTuple):
    """The sensor's pose in the file's coordinate frame."""

    position: np.ndarray  # (3,)
    rotation: np.ndarray  # (3, 3)


class Points(NamedTuple):
    """A parsed scan file, with one row for each row of the file, in the file's units and precision."""

    xyz: np.ndarray
    intensity: np.ndarray | None
    layout: str  # a description for users of how the file was parsed
    units: tuple[str, ...] = ()  # as the file spells them, for the axes that have one
    extra_columns: np.ndarray | None = None  # the columns of a .bin file after the intensity, such as the ring
    pose: Pose | None = None
    crs: str | None = None  # the coordinate reference system, as WKT
    returns: np.ndarray | None = None  # (N, 2): each point's return number, and its pulse's number of returns
    fields: ColumnReaders | None = None  # every column by name, read lazily

    def read_field(self, field_name: str, file_name: str) -> np.ndarray:
        """Return column `field_name`, matched by normalised name. Raises SquallError if it is missing or invalid."""
        fields = self.fields or {}
        readers = {normalize_column_name(name): reader for name, reader in fields.items()}
        reader = readers.get(normalize_column_name(field_name))
        if reader is None:
            raise SquallError(
                f"{file_name} has no field '{field_name}'. It has {format_truncated_list(list(fields), 12)}."
            )
        try:
            return np.ravel(reader())
        except ScanFormatError as error:
            raise SquallError(f"{file_name} {error}.") from None


class NamedColumns(NamedTuple):
    """The columns that hold the coordinates and the intensity, by their names in the file."""

    axes: list[str]
    intensity: str | None
    units: tuple[str, ...]  # from the names of the axes that state one


def validate_point_count(point_count: int) -> None:
    """Raise ScanFormatError unless `point_count` is from 1 to MAX_POINTS."""
    if point_count > MAX_POINTS:
        raise ScanFormatError(f"has {point_count:,} points; the limit is {MAX_POINTS:,}")
    if point_count <= 0:
        raise ScanFormatError("has no points")


def validate_uncompressed_size(point_count: int, row_bytes: int) -> None:
    """Raise ScanFormatError if one row, or all rows together, would take too much memory."""
    if row_bytes > _MAX_ROW_BYTES or point_count * row_bytes > _MAX_UNCOMPRESSED_BYTES:
        raise ScanFormatError(
            f"declares {point_count:,} points of {row_bytes:,} bytes each; the limits are {_MAX_ROW_BYTES:,} bytes "
            f"a point and {_MAX_UNCOMPRESSED_BYTES // 1_000_000:,} MB in total"
        )


def validate_declared_count(actual_count: int, declared_count: int) -> None:
    """Raise ScanFormatError if a file holds another number of points than its header declares."""
    if actual_count != declared_count:
        cause = "is cut short: it " if actual_count < declared_count else ""
        raise ScanFormatError(f"{cause}holds {actual_count:,} points, and its header declares {declared_count:,}")


def normalize_column_name(column: str) -> str:
    """Return `column` in lower case, without its unit, CloudCompare's prefixes or pypcd4's first-element suffix."""
    name = _UNIT_SUFFIX.sub("", column.strip(" /#%\"'").lower())
    return name.replace(" ", "_").removeprefix("scalar_").removesuffix("__0000")


def find_named_columns(names: Iterable[str]) -> NamedColumns:
    """Return which of `names` are x, y, z and the intensity. Raises ScanFormatError if there is no x, y and z."""
    names = list(names)
    original_names = {normalize_column_name(name): name for name in reversed(names)}  # the first duplicate wins
    normalized_axes = next((axes for axes in _AXIS_NAMES if set(axes) <= original_names.keys()), None)
    if normalized_axes is None:
        raise ScanFormatError(f"has no x, y and z among its columns ({format_truncated_list(names, 8)})")
    axes = [original_names[axis] for axis in normalized_axes]
    intensity = next((original_names[name] for name in _INTENSITY_NAMES if name in original_names), None)
    unit_matches = [_UNIT_SUFFIX.search(axis.strip().lower()) for axis in axes]
    units = tuple(match[1] or match[2] for match in unit_matches if match and any(match.groups()))
    return NamedColumns(axes, intensity, units)


def build_points_from_fields(fields: np.ndarray | dict[str, np.ndarray], layout: str) -> Points:
    """Return the points in a structured array or a dict of arrays. Raises ScanFormatError without x, y and z."""
    names = list(fields if isinstance(fields, dict) else fields.dtype.names or ())
    return build_points_from_columns({name: partial(fields.__getitem__, name) for name in names}, layout)


def build_points_from_columns(fields: ColumnReaders, layout: str) -> Points:
    """Return the points in named columns, reading only those it needs. Raises ScanFormatError without x, y and z."""
    axes, intensity_name, units = find_named_columns(fields)
    xyz = np.stack([np.ravel(fields[axis]()) for axis in axes], 1)
    if intensity_name is None:
        return Points(xyz, None, layout, units, fields=fields)
    layout += f", with intensity from '{intensity_name}'"
    return Points(xyz, np.ravel(fields[intensity_name]()), layout, units, fields=fields)


def build_numbered_columns(rows: np.ndarray) -> ColumnReaders:
    """Return a reader for each column of `rows`, named "column 1", "column 2" and so on."""
    return {f"column {index + 1}": partial(rows.take, index, 1) for index in range(rows.shape[1])}


def build_points_from_matrix(rows: np.ndarray, layout: str) -> Points:
    """Return the points in unnamed columns: x, y, z and then the intensity, after any range or row number."""
    fields = build_numbered_columns(rows)
    if leading_column := _describe_leading_column(rows):
        points = build_points_from_matrix(rows[:, 1:], f"{layout} that start with {leading_column}")
        return points._replace(fields=fields)
    column, description = find_intensity_column(rows)
    intensity = None if column is None else rows[:, column]
    return Points(rows[:, :3], intensity, layout + description, fields=fields)


def _describe_leading_column(rows: np.ndarray) -> str | None:
    """Return what the first column holds if it precedes x, y and z, or None if it is x."""
    if rows.shape[1] <= 3:
        return None
    sample = _sample_valid_rows(rows)
    if len(sample) and np.allclose(sample[:, 0], np.linalg.norm(sample[:, 1:4], axis=1), rtol=1e-3):
        return "the range"
    if len(rows) > 20 and (np.diff(rows[:, 0]) == 1).all():
        return "a row number"
    return None


def find_intensity_column(rows: np.ndarray) -> tuple[int | None, str]:
    """Return the index of the intensity column, or None, and a suffix for `Points.layout` that describes the choice.

    The intensity is the first column after x, y and z that is not a colour, a normal or padding.
    """
    sample = _sample_valid_rows(rows)
    # PCL pads x, y, z with a constant 1.
    has_padding = rows.shape[1] in (4, 8, 12) and len(sample) > 20 and (sample[:, 3] == 1).all()
    column = 4 if has_padding else 3
    while _is_colour_or_normal(sample[:, column : column + 3]) and (column == 3 or sample[:, column + 1].any()):
        column += 3
    if column >= rows.shape[1]:
        return None, ""
    if (sample[:, column] < 0).sum() > _MAX_NEGATIVE_INTENSITY_FRACTION * len(sample):
        return None, f", without column {column + 1}, whose negative values are no intensity"
    return column, f", with intensity from column {column + 1}"


def _sample_valid_rows(rows: np.ndarray) -> np.ndarray:
    """Return up to 2,000 rows that are finite and not at the origin, as float64."""
    sample = rows[:: len(rows) // 2000 + 1].astype(float)
    return sample[np.isfinite(sample).all(1) & sample[:, :3].any(1)]


def _is_colour_or_normal(columns: np.ndarray) -> bool:
    if columns.shape[1] < 3 or not len(columns):
        return False
    is_colour = ((columns == np.rint(columns)) & (columns >= 0) & (columns <= 255)).all()
    return bool(is_colour or np.allclose(np.linalg.norm(columns, axis=1), 1, atol=0.02))
