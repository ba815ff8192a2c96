"""Finding the recording files or scan files at a path."""

import re
from decimal import Decimal
from pathlib import Path

from engine.common.errors import SquallError
from engine.common.text import get_natural_sort_key
from engine.scans.formats import (
    CONVERSION_HINTS,
    RECORDING_READERS,
    SCAN_READERS,
    filter_scan_files,
    get_suffix,
    validate_scan_file,
)

_TIMESTAMP_PATTERN = re.compile(r"(^\d+|\d{9,})\.\d+(?=\.\w+$)")  # fractional seconds just before the suffix


def find_recording_files(path: Path) -> list[Path]:
    """Return `path` if it is a recording, or the recording files in it. The list is empty if `path` holds scans.

    Raises SquallError for a ROS 2 bag whose files are compressed with zstd.
    """
    if not path.is_dir():
        return [path] if _is_recording(path) else []
    files = _list_files(path)
    if filter_scan_files(files, include_text=False):
        return []
    for compressed_path in (file for file in files if file.suffix == ".zstd"):
        uncompressed_path = compressed_path.with_suffix("")
        if _is_recording(uncompressed_path) and not uncompressed_path.exists():
            raise SquallError(
                f"{compressed_path} is compressed as a whole. Decompress the bag first, with `zstd -d *.zstd`."
            )
    return list(filter(_is_recording, files))


def find_scan_files(directory: Path) -> list[Path]:
    """Return the scan files of `directory` in natural order. Raises SquallError if there is none."""
    files = _list_files(directory / "velodyne") or _list_files(directory)  # a KITTI sequence has them in velodyne/
    if scan_files := filter_scan_files(files):
        return scan_files
    for path in files:
        if get_suffix(path.name) in CONVERSION_HINTS:
            validate_scan_file(str(path), 1)  # raises the conversion hint
    suffixes = ", ".join([*SCAN_READERS, *RECORDING_READERS])
    raise SquallError(f"{directory} holds no scan, not counting its subfolders. Squall reads {suffixes}.")


def _is_recording(path: Path) -> bool:
    return get_suffix(path.name.removesuffix(".active")) in RECORDING_READERS


def _list_files(directory: Path) -> list[Path]:
    return sorted(filter(Path.is_file, directory.glob("[!.]*")), key=_get_sort_key)


def _get_sort_key(path: Path) -> str:
    """Return the natural sort key of the file's name.

    Timestamps are padded to nanoseconds, or 1700000000.05 would sort after 1700000000.1.
    """
    return get_natural_sort_key(_TIMESTAMP_PATTERN.sub(lambda match: f"{Decimal(match[0]):.9f}", path.name))
