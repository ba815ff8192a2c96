"""Recursive directory listing."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk_files(
    directory: Path, include_hidden: bool = True, ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """Yield every file under `directory`, skipping unreadable directories.

    Symbolic links are followed, unless they lead to one of `ancestors`, the resolved directories being walked.
    Names that start with "." or "__", which archivers and macOS create, count as hidden.
    """
    resolved_directory = directory.resolve()
    if resolved_directory in ancestors or not os.access(directory, os.R_OK):
        return
    for entry in list(os.scandir(directory)):
        if include_hidden or not entry.name.startswith((".", "__")):
            if entry.is_dir():
                yield from walk_files(Path(entry.path), include_hidden, ancestors | {resolved_directory})
            elif entry.is_file():
                yield Path(entry.path)
