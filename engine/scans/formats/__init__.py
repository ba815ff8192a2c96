"""Scan file readers, one module for each format. A module is imported on first use, since its library loads slowly."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePath

import numpy as np

from engine.common.errors import SquallError
from engine.scans.formats.points import Points, ScanFormatError, validate_point_count

MAX_FILE_BYTES = 200_000_000
TEXT_SUFFIXES = ("csv", "tsv", "txt", "xyz", "pts", "asc")
TABLE_SUFFIXES = ("parquet", "feather")
# File suffix -> module of this package.
SCAN_READERS = {
    "bin": "raw",
    "pcd": "pcd",
    "ply": "ply",
    "las": "las",
    "laz": "las",
    "npy": "npy",
    **dict.fromkeys(TABLE_SUFFIXES, "table"),
    **dict.fromkeys(TEXT_SUFFIXES, "text"),
}
# File suffix -> module of engine.drives.
RECORDING_READERS = {"mcap": "mcap_file", "bag": "ros1_bag", "db3": "ros2_database"}

_PACKET_HINT = (
    "holds a sensor's packets. Export a frame as PCD or CSV with its maker's tool, such as ouster-cli or VeloView"
)
_PICKLE_HINT = (
    "is a pickle, which is never opened, since it could run code. If you trust it, load it in Python and save its "
    "points with numpy.save or DataFrame.to_parquet"
)
_E57_HINT = "is an E57 file. Convert it with `pdal translate scan.e57 scan.laz`, or save it as PLY in CloudCompare"
_RECORDING_HINT = (
    "is a recording and not one scan. Pass its path to `squall segment`, `squall triage` or Inspect's Drive"
)
# Unsupported file suffix -> the error message that follows the file name.
CONVERSION_HINTS = {
    "pcap": _PACKET_HINT,
    "pcapng": _PACKET_HINT,
    "pkl": _PICKLE_HINT,
    "pickle": _PICKLE_HINT,
    "e57": _E57_HINT,
    **dict.fromkeys(RECORDING_READERS, _RECORDING_HINT),
}


def get_suffix(name: str) -> str:
    """Return the last suffix of file `name` in lower case, without the dot."""
    return PurePath(name).suffix.lower().removeprefix(".")


def filter_scan_files(files: list[Path], include_text: bool = True) -> list[Path]:
    """Return the scan files among `files`.

    Text files and tables are returned only if `include_text` is set and there is no other scan file: beside scans,
    they are poses or notes.
    """
    readable_files = [path for path in files if get_suffix(path.name) in SCAN_READERS]
    scan_files = [path for path in readable_files if get_suffix(path.name) not in (*TEXT_SUFFIXES, *TABLE_SUFFIXES)]
    return readable_files if include_text and not scan_files else scan_files


def validate_scan_file(name: str, size: int) -> None:
    """Raise SquallError if the suffix of `name` is unsupported, or if `size` in bytes is 0 or over the limit."""
    if hint := CONVERSION_HINTS.get(get_suffix(name.removesuffix(".gz"))):
        raise SquallError(f"{name} {hint}.")
    if get_suffix(name) not in SCAN_READERS:
        raise SquallError(f"{name} is not in a supported scan format. Supported suffixes: {', '.join(SCAN_READERS)}.")
    if size == 0:
        raise SquallError(f"{name} is empty.")
    if size > MAX_FILE_BYTES:
        raise SquallError(f"{name} has {size / 1e6:.0f} MB; the limit is {MAX_FILE_BYTES // 1_000_000} MB.")


def read_points(data: bytes, name: str, columns: int | str | None = None) -> Points:
    """Parse `data` in the format that the suffix of `name` selects. Raises SquallError if it is invalid.

    `columns` is the row layout of a .bin file, which has no header. Other formats ignore it.
    """
    validate_scan_file(name, len(data))
    suffix = get_suffix(name)
    reader = import_module(f"{__name__}.{SCAN_READERS[suffix]}")
    with translate_read_errors(name, f"{suffix.upper()} file"):
        points = reader.read(data, columns) if suffix == "bin" else reader.read(data)
        validate_point_count(len(points.xyz))
    return points


@contextmanager
def translate_read_errors(name: str, format_name: str) -> Iterator[None]:
    """Re-raise a parser's exception as a SquallError that names file `name`, and suppress warnings.

    FileNotFoundError and PermissionError propagate unchanged.
    """
    try:
        # An invalid file can hold any bit pattern, so floating-point warnings are expected.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except ScanFormatError as error:
        raise SquallError(f"{name} {error}.") from None
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # each library raises different exception types for an invalid file
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise SquallError(f"{name} is cut short, damaged or not a {format_name} ({cause}).") from error
