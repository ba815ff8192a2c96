"""Reading users' input files and writing their output files."""

import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from db.home import Home
from db.repositories.datasets import list_datasets
from engine.common.errors import SquallError
from engine.datasets.inputs import find_dataset_inputs
from workers.job_definition import InputFile


def read_input(home: Home, file: InputFile) -> bytes:
    """Return the content of an uploaded or local input file."""
    return home.artifacts.read(file.location) if file.uploaded else Path(file.location).read_bytes()


def get_file_signature(path: Path) -> str:
    """Return a string that changes whenever `path` is written or replaced, or "" if it does not exist."""
    if not path.exists():
        return ""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


class OutputWriter:
    """Writes every output file: atomically, and never to a path that a registered dataset reads."""

    def __init__(self, home: Home) -> None:
        self.lock = FileLock(home.directory / "outputs.lock")  # held from a check of an output until it is replaced
        self._dataset_inputs = {
            dataset.name: find_dataset_inputs(Path(dataset.path), dataset.format)
            for dataset in list_datasets(home).values()
            if dataset.path
        }

    def validate_paths(self, paths: Iterable[Path]) -> None:
        """Raise SquallError if a registered dataset reads one of `paths`, or would once it is written."""
        for path in paths:
            _validate_resolvable(path)
            for dataset_name, inputs in self._dataset_inputs.items():
                if path in inputs:
                    raise SquallError(
                        f"{path} is among the files of the dataset {dataset_name}. Pass a different --output."
                    )

    def write_bytes(self, path: Path, data: bytes) -> None:
        """Replace `path` with `data`. Raises SquallError if `path` is a dataset input or cannot be written."""
        self.validate_paths([path])
        with _open_atomic(path) as file:
            file.write(data)

    @contextmanager
    def open_stream(self, path: Path, expected_signature: str | None = None) -> Iterator[BinaryIO]:
        """Yield a file whose content replaces `path` when the context exits without an exception.

        Raises SquallError like `write_bytes`, and if another process has written `path` since `expected_signature`
        was taken (by default, on entry).
        """
        self.validate_paths([path])
        if expected_signature is None:
            expected_signature = get_file_signature(path)
        _validate_signature(path, expected_signature)
        with _translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # It has no name, so a process that is killed during a long job leaves nothing behind.
            spool_file = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        with spool_file:
            yield spool_file
            with self.lock, _open_atomic(path) as file:
                spool_file.seek(0)
                shutil.copyfileobj(spool_file, file)
                _validate_signature(path, expected_signature)


def _validate_resolvable(path: Path) -> None:
    """In `missing/../file`, the file seems absent to every check, and is replaced once `missing` has been created."""
    for parent in path.parents:
        if parent.name == ".." and not parent.is_dir():
            raise SquallError(f"Cannot write {path}: {parent.parent} is not a directory.")


def _validate_signature(path: Path, expected_signature: str) -> None:
    if get_file_signature(path) not in (expected_signature, ""):
        raise SquallError(
            f"Another process wrote {path} after this command started, so it is not replaced. "
            "Pass a different --output."
        )


@contextmanager
def _open_atomic(path: Path) -> Iterator[BinaryIO]:
    temporary_path = path.with_name(f".squall-{uuid.uuid4().hex}.partial")
    try:
        with _translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary_path.open("xb") as file:
                yield file
            temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SquallError(f"Cannot write {path}: {error.strerror}.") from error
