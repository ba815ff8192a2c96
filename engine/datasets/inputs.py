"""Which paths a dataset reads, or would read if they were created.

Nothing here validates the dataset, so one that currently fails to open is still covered.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from engine.datasets.description import DatasetKind
from engine.datasets.indexes.folder import get_label_path
from engine.datasets.indexes.nuscenes import find_table_directories
from engine.scans.formats import SCAN_READERS, get_suffix

FileIdentity = tuple[int, int] | str
_SEQUENCE_DIRECTORY_NAMES = ("velodyne", "labels")
_WEATHER_LIST_SUFFIXES = (".txt", ".csv")


def get_file_identity(path: Path) -> FileIdentity:
    """Return (device, inode), which is equal through links and mounts, or the real path if there is no inode."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


@dataclass
class DatasetInputs:
    """`path in inputs` is true if writing `path` could change what the dataset reads."""

    is_free_layout: bool  # scans may be in any directory, not only in `velodyne`
    files: set[FileIdentity] = field(default_factory=set)
    data_directories: set[FileIdentity] = field(default_factory=set)  # every entry of these is an input
    searched_directories: set[FileIdentity] = field(default_factory=set)  # searched recursively for scans

    def __contains__(self, path: Path) -> bool:
        if get_file_identity(path) in self.files:
            return True
        entry_path = Path(os.path.realpath(path.parent), path.name)
        return any(map(self._is_in_directories, {entry_path, Path(os.path.realpath(path))}))

    def add_data_directory(self, directory: Path) -> None:
        """Add `directory`, and the targets of the symbolic links in it."""
        self.data_directories.add(get_file_identity(directory))
        self.files.update(get_file_identity(Path(entry)) for entry in _list_entries(directory) if entry.is_symlink())

    def _is_in_directories(self, path: Path) -> bool:
        if get_file_identity(path.parent) in self.data_directories:
            return True
        if self.is_free_layout:
            is_candidate = not path.name.startswith(".") and (
                os.path.lexists(path) or get_suffix(path.name) in SCAN_READERS
            )
        else:
            is_candidate = path.parent.name in _SEQUENCE_DIRECTORY_NAMES
        return is_candidate and not self.searched_directories.isdisjoint(map(get_file_identity, path.parents))


def find_dataset_inputs(root: Path, kind: DatasetKind) -> DatasetInputs:
    """Return the scans, labels and index files of the dataset at `root`. Unreadable directories are skipped."""
    match kind.index:
        case "folder":
            return _find_folder_inputs(root, kind)
        case "nuscenes":
            return _find_nuscenes_inputs(root)
        case _:
            return _find_sequence_inputs(root)


def _find_folder_inputs(root: Path, kind: DatasetKind) -> DatasetInputs:
    inputs = DatasetInputs(is_free_layout=True)
    for directory, file_names in _walk_directories(root):
        inputs.searched_directories.add(get_file_identity(directory))
        for scan_path in (directory / name for name in file_names if get_suffix(name) in SCAN_READERS):
            inputs.files.add(get_file_identity(scan_path))
            if label_path := get_label_path(scan_path, kind):
                inputs.files.add(get_file_identity(label_path))
    return inputs


def _find_nuscenes_inputs(root: Path) -> DatasetInputs:
    """Return the table, scan and label directories of a nuScenes dataset.

    The root is not walked, since it also holds millions of camera images.
    """
    inputs = DatasetInputs(is_free_layout=True, searched_directories={get_file_identity(root)})
    for table_directory in find_table_directories(root):
        inputs.add_data_directory(table_directory)
        inputs.add_data_directory(table_directory.parent / "samples/LIDAR_TOP")
        inputs.add_data_directory(table_directory.parent / "lidarseg" / table_directory.name)
    return inputs


def _find_sequence_inputs(root: Path) -> DatasetInputs:
    inputs = DatasetInputs(is_free_layout=False)
    for directory, _ in _walk_directories(root):
        inputs.searched_directories.add(get_file_identity(directory))
        if directory.name in _SEQUENCE_DIRECTORY_NAMES:
            inputs.add_data_directory(directory)
            for entry in _list_entries(directory.parent):
                if entry.name.lower().endswith(_WEATHER_LIST_SUFFIXES):
                    inputs.files.add(get_file_identity(Path(entry)))
    return inputs


def _walk_directories(
    directory: Path, ancestors: frozenset[FileIdentity] = frozenset()
) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory that is not hidden, with its file names. Links are followed, except to an ancestor."""
    identity = get_file_identity(directory)
    if identity in ancestors:
        return
    entries = [entry for entry in _list_entries(directory) if not entry.name.startswith((".", "__"))]
    subdirectory_names = {entry.name for entry in entries if _is_directory(entry)}
    yield directory, [entry.name for entry in entries if entry.name not in subdirectory_names]
    for name in subdirectory_names:
        yield from _walk_directories(directory / name, ancestors | {identity})


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link loop, or a link into a directory without search permission
        return False


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
