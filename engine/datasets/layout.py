"""Finding the `velodyne` and `labels` directories of a dataset, regardless of how its archives were unpacked."""

import os
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from engine.common.errors import SquallError, validate_utf8_names
from engine.common.text import get_natural_sort_key
from engine.datasets.base import Frame
from engine.datasets.description import DatasetKind
from engine.datasets.file_frame import FileFrame
from engine.datasets.label_maps import LabelMap
from engine.weather.condition import Condition

_MAX_FRAME_NUMBER_DIGITS = 7  # a longer number is a timestamp
_MAX_DEPTH = 5  # enough for archive/dataset/sequences/08/velodyne


@dataclass(frozen=True)
class ScanSequence:
    """One drive: a directory of .bin scans and the directory of their .label files."""

    name: str
    scan_directory: Path
    label_directory: Path

    @cached_property
    def scan_file_names(self) -> dict[str, str]:
        """The names of the scan files, by stem."""
        return list_files_by_stem(self.scan_directory, ".bin")

    def list_frames(
        self, kind: DatasetKind, label_map: LabelMap, condition_by_stem: dict[str, str] | None = None
    ) -> list[Frame]:
        """Return a frame for each scan file, sorted by stem. The label files need not exist."""
        frame_numbers = assign_frame_numbers(list(self.scan_file_names))
        label_file_names = list_files_by_stem(self.label_directory, ".label")
        return [
            FileFrame(
                name=f"{self.name}/{stem}",
                condition=Condition(condition_by_stem[stem]) if condition_by_stem else None,
                drive=self.name,
                frame_number=frame_numbers[stem],
                scan_path=self.scan_directory / file_name,
                label_path=self.label_directory / label_file_names.get(stem, f"{stem}.label"),
                kind=kind,
                label_map=label_map,
            )
            for stem, file_name in self.scan_file_names.items()
        ]


def assign_frame_numbers(stems: list[str]) -> dict[str, int]:
    """Return each stem's frame number: its value if all stems are frame numbers, or else its natural sort position."""
    if all(stem.isdecimal() and len(stem) <= _MAX_FRAME_NUMBER_DIGITS for stem in stems):
        return {stem: int(stem) for stem in stems}
    return {stem: index for index, stem in enumerate(sorted(stems, key=get_natural_sort_key))}


def match_patterns(patterns: list[str], *names: str) -> bool:
    """Return whether one of the glob `patterns` matches one of `names`, or a parent directory of it."""
    return any(
        fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern.rstrip('/')}/*")
        for pattern in patterns
        for name in names
    )


def find_matching_key(patterns_by_key: dict[str, list[str]], *names: str) -> str | None:
    """Return the first key whose patterns match one of `names`, or None."""
    return next((key for key, patterns in patterns_by_key.items() if match_patterns(patterns, *names)), None)


def list_files_by_stem(directory: Path, suffix: str) -> dict[str, str]:
    """Return the names of the files with `suffix` in any letter case, sorted by stem. `directory` may be missing.

    Hidden files are skipped, since macOS writes a ._NAME beside each file. Raises SquallError if two files have the
    same stem, or if a name is not UTF-8.
    """
    name_by_stem: dict[str, str] = {}
    for name in os.listdir(directory) if directory.is_dir() else []:  # noqa: PTH208
        if name.startswith(".") or not name.lower().endswith(suffix):
            continue
        first_name = name_by_stem.setdefault(name[: -len(suffix)], name)
        if first_name != name:
            raise SquallError(f"{directory} holds both {first_name} and {name}. Remove one of them.")
    validate_utf8_names(f"{directory}/{name}" for name in name_by_stem.values())
    return dict(sorted(name_by_stem.items()))


def find_sequences(root: Path) -> list[ScanSequence]:
    """Return a sequence for each `velodyne` directory under `root`. Its `labels` may be under another parent.

    Raises SquallError if there is none, or if two sequences have the same name.
    """
    scan_directories: dict[str, Path] = {}
    label_directories: dict[str, Path] = {}
    for directory in find_data_directories(root):
        directory_by_sequence = scan_directories if directory.name == "velodyne" else label_directories
        first_directory = directory_by_sequence.setdefault(directory.parent.name, directory)
        if first_directory.resolve() != directory.resolve():
            raise SquallError(
                f"{root} holds more than one dataset ({first_directory} and {directory}). Give the directory of one."
            )
    if not scan_directories:
        raise SquallError(
            f"{root} has no 'velodyne' directory of scans. Give the directory that the dataset was unpacked into."
        )
    return [
        ScanSequence(name, scan_directory, label_directories.get(name, scan_directory.with_name("labels")))
        for name, scan_directory in sorted(scan_directories.items())
    ]


def find_data_directories(directory: Path, max_depth: int = _MAX_DEPTH) -> list[Path]:
    """Return the `velodyne` and `labels` directories at or under `directory`. Raises SquallError if it is missing."""
    if not directory.is_dir():
        raise SquallError(f"There is no directory {directory}.")
    if directory.name in ("velodyne", "labels"):
        return [directory]
    with os.scandir(directory) as entries:
        names = [entry.name for entry in entries if max_depth and entry.is_dir()]
    subdirectories = [directory / name for name in sorted(names) if not name.startswith((".", "__"))]
    return [path for subdirectory in subdirectories for path in find_data_directories(subdirectory, max_depth - 1)]


def has_files(directory: str) -> bool:
    """Return whether `directory` is readable and not empty. The mount point of an unmounted file system is empty."""
    with suppress(OSError), os.scandir(directory) as entries:
        return any(entries)
    return False
