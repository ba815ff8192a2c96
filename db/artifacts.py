"""Files that belong to rows: checkpoints, count arrays and uploads. Squall generates every key.

Each key is recorded in the table `artifacts` before its file is written, and only recorded keys are ever deleted.
"""

import copy
import hashlib
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from sqlalchemy import Connection, delete, insert, select
from sqlalchemy.exc import DBAPIError

from db.file_store import FileStore, append_checksum
from db.schema import artifacts, installation
from db.sql import get_database_location, now
from engine.common.errors import SquallError

UPLOADS_DIRECTORY = "uploads"  # temporary: scans that a page sends to a worker
FIGURES_DIRECTORY = "figures"  # temporary: images that a worker sends to a page
INPUTS_DIRECTORY = "inputs"  # files that a queued run needs, kept until it is done
SHARDS_DIRECTORY = "parts"  # finished shards of a running evaluation
ARTIFACT_DIRECTORIES = (
    "models",
    "results",
    "predictions",
    "runs",
    SHARDS_DIRECTORY,
    INPUTS_DIRECTORY,
    UPLOADS_DIRECTORY,
    FIGURES_DIRECTORY,
)
MARKER_DIRECTORY = "databases"  # empty files, named DATABASE_UID.STORE_LOCATION_HASH.DATABASE_LOCATION_HASH


def parse_job_id(key: str) -> int | None:
    """Return the id of the job that wrote `key`, or None if no job did."""
    match = re.match(r"runs/(\d+)/|\w+/job(\d+)-", key)
    return int(match[1] or match[2]) if match else None


def _hash_location(location: str) -> str:
    return hashlib.sha256(location.encode(errors="backslashreplace")).hexdigest()[:12]


class ArtifactStore:
    """The files at `url` that belong to the database that `begin_transaction` connects to.

    Writing and deleting open a transaction, so neither may be called inside another one.
    """

    def __init__(self, url: str, begin_transaction: Callable[[], AbstractContextManager[Connection]]) -> None:
        self.files = FileStore(url)
        self._begin_transaction = begin_transaction
        self._is_verified = False
        self._key_prefix = ""

    def bind_to_job(self, job_id: int) -> ArtifactStore:
        """Return a store whose new keys name the job, so that they are not collected as garbage while it runs."""
        job_store = copy.copy(self)
        job_store._key_prefix = f"job{job_id}-"
        return job_store

    def get_marker_key(self) -> str:
        """Return the key of the file that ties this store to this database.

        A copy of either has the same uid and content, so the key also identifies the location of both.
        """
        with self._begin_transaction() as connection:
            uid = connection.scalar(select(installation.c.uid))
            database_hash = _hash_location(get_database_location(connection))
        return f"{MARKER_DIRECTORY}/{uid}.{_hash_location(self.files.get_location())}.{database_hash}"

    def verify_ownership(self) -> None:
        """Raise SquallError unless the store belongs to this database.

        A store without this database's marker gets one if it holds a file that the database recorded (keys are
        random, so no unrelated store does), or if both are unused. It gets none while a copy of the database owns it,
        since each of the two would delete files that the other references.
        """
        if self._is_verified:
            return
        marker_key = self.get_marker_key()
        if not self.files.has_file(marker_key):
            stored_keys = set().union(*map(self.files.list_keys, (MARKER_DIRECTORY, "models", "runs")))
            self._validate_no_copy(marker_key, stored_keys)
            recorded_keys = self.list_recorded_keys()
            if stored_keys & recorded_keys or not (stored_keys or recorded_keys):
                self.files.write(marker_key, b"")
            elif not self.files.has_file(marker_key):  # another process may have just written it
                raise SquallError(self._format_mismatch(marker_key, is_store_used=bool(stored_keys)))
        self._is_verified = True

    def _validate_no_copy(self, marker_key: str, stored_keys: set[str]) -> None:
        """Raise SquallError if a marker differs from `marker_key` only in the database's location."""
        key_prefix = marker_key.rpartition(".")[0]
        if copy_keys := sorted(key for key in stored_keys - {marker_key} if key.startswith(key_prefix)):
            raise SquallError(
                f"The artifact store {self.files.url} belongs to another copy of this database. Set "
                "SQUALL_ARTIFACTS_URL to a copy of the store. If this database was moved or restored, and the other "
                f"is no longer used, delete {', '.join(copy_keys)} from the store instead."
            )

    def _format_mismatch(self, marker_key: str, is_store_used: bool) -> str:
        if is_store_used:
            return (
                f"The artifact store {self.files.url} belongs to another database. Set SQUALL_DATABASE_URL to that "
                "database, or SQUALL_ARTIFACTS_URL to this database's own store (an empty one, for a new database)."
            )
        return (
            f"The artifact store {self.files.url} holds none of this database's files. Set SQUALL_ARTIFACTS_URL to "
            f"its store, or copy that store here. If the files are lost, create the empty file {marker_key} here."
        )

    def list_recorded_keys(self) -> set[str]:
        """Return the keys of the files that this database wrote and has not deleted."""
        with self._begin_transaction() as connection:
            return set(connection.scalars(select(artifacts.c.key)))

    def generate_key(self, directory: str) -> str:
        """Return a random key in `directory`. Nothing is recorded or written."""
        return f"{directory}/{self._key_prefix}{uuid.uuid4().hex}"

    def read(self, key: str) -> bytes:
        """Return the file's content. Raises SquallError if it is missing or damaged."""
        try:
            return self.files.read(key)
        except SquallError:
            self.verify_ownership()  # the wrong store is the more useful error
            raise

    def write(self, key: str, data: bytes) -> None:
        """Record `key` and write its file. Raises SquallError if the store belongs to another database.

        Keys are never reused, and a row references a key only after this returns, so no reader sees a partial file.
        """
        self.verify_ownership()
        directory = key.rpartition("/")[0]
        with self._begin_transaction() as connection:
            row = {"key": key, "directory": directory if "/" in directory else None, "created_at": now()}
            connection.execute(insert(artifacts).values(row))
        self.files.write(key, data, is_durable=not key.startswith(UPLOADS_DIRECTORY))

    def add(self, directory: str, suffix: str, data: bytes) -> str:
        """Write `data` under a new key that carries its checksum, and return that key."""
        key = append_checksum(self.generate_key(directory), suffix, data)
        with self.remove_on_failure([key]):
            self.write(key, data)
        return key

    def remove(self, key: str) -> None:
        """Delete the recorded file `key`, or the recorded files in the nested directory `key`. Other files stay."""
        self.verify_ownership()
        is_selected = (artifacts.c.key == key) | (artifacts.c.directory == key)
        with self._begin_transaction() as connection:
            file_keys = connection.scalars(select(artifacts.c.key).where(is_selected)).all()
        for file_key in file_keys:  # all files first, since a full disk has no room for a transaction
            self.files.delete(file_key)
        if file_keys:
            with self._begin_transaction() as connection:
                connection.execute(delete(artifacts).where(artifacts.c.key.in_(file_keys)))

    def check_writable(self) -> None:
        """Write, read and delete a test file. Raises whatever the store raises for these operations."""
        key = self.add(UPLOADS_DIRECTORY, "", b"check")
        self.read(key)
        self.remove(key)

    @contextmanager
    def remove_on_failure(self, keys: Iterable[str | None]) -> Iterator[None]:
        """Delete `keys`, which no row references yet, if the context raises. `keys` is iterated only then.

        After a database error the files stay, since their row may have been committed.
        """
        try:
            yield
        except DBAPIError:
            raise
        except Exception:
            for key in filter(None, keys):
                with suppress(Exception):  # the store itself may be what failed
                    self.remove(key)
            raise
