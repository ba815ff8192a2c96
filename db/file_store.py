"""File operations on a local directory or an S3 bucket. db/artifacts.py decides which files may be touched."""

import os
import re
import zlib
from contextlib import suppress

import fsspec
from fsspec.implementations.local import LocalFileSystem

from engine.common.errors import SquallError

_CHECKSUM = re.compile(r"-([0-9a-f]{8})(\.\w+)?$")


def append_checksum(stem: str, suffix: str, data: bytes) -> str:
    """Return a key that carries the checksum of `data`, which `FileStore.read` verifies."""
    return f"{stem}-{zlib.crc32(data):08x}{suffix}"


def matches_checksum(key: str, data: bytes) -> bool:
    """Return False if `key` carries a checksum other than that of `data`."""
    checksum = _CHECKSUM.search(key)
    return checksum is None or int(checksum[1], 16) == zlib.crc32(data)


class FileStore:
    """The files under `url`, addressed by key. Raises SquallError if `url` is malformed."""

    def __init__(self, url: str) -> None:
        try:
            if re.match(r"\w\w+:/?[^/]", url):
                raise ValueError("its scheme lacks '//'")  # else it would become a local directory
            # Without a cache of listings, since other machines write here too.
            self.filesystem, self.root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise SquallError(
                f"SQUALL_ARTIFACTS_URL cannot be used: {error}. Expected a directory or s3://BUCKET/PATH."
            ) from None
        self.url = url
        self.root = self.root.rstrip("/")

    def get_location(self) -> str:
        """Return the root directory with symbolic links resolved, or the bucket and its key prefix."""
        return os.path.realpath(self.root) if isinstance(self.filesystem, LocalFileSystem) else self.root

    def has_file(self, key: str) -> bool:
        """Return whether a file exists at `key`."""
        return self.filesystem.exists(f"{self.root}/{key}")

    def read(self, key: str) -> bytes:
        """Return the file's content. Raises SquallError if it is missing or does not match its key's checksum."""
        try:
            data = self.filesystem.cat_file(f"{self.root}/{key}")
        except FileNotFoundError:
            raise SquallError(
                f"{key} is missing from the artifact store. Check SQUALL_ARTIFACTS_URL, or restore it."
            ) from None
        if not matches_checksum(key, data):
            raise SquallError(f"{key} in the artifact store is damaged. Restore it from a back-up.")
        return data

    def write(self, key: str, data: bytes, is_durable: bool = True) -> None:
        """Write the file. With `is_durable`, a local file is on disk when this returns."""
        path = f"{self.root}/{key}"
        if not isinstance(self.filesystem, LocalFileSystem):
            self.filesystem.pipe_file(path, data)
            return
        self.filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
        with self.filesystem.open(path, "wb") as file:
            file.write(data)
            if is_durable:
                file.flush()
                os.fsync(file.fileno())

    def delete(self, key: str) -> None:
        """Delete the one file with exactly this key, if it exists, and a nested local directory that it left empty."""
        with suppress(FileNotFoundError):
            self.filesystem.rm_file(f"{self.root}/{key}")
        directory = key.rpartition("/")[0]
        if "/" in directory and isinstance(self.filesystem, LocalFileSystem):
            with suppress(OSError):
                self.filesystem.rmdir(f"{self.root}/{directory}")

    def list_keys(self, directory: str) -> set[str]:
        """Return the keys of the files under `directory`, without the zero-byte directory markers of S3 consoles."""
        keys = (path.removeprefix(f"{self.root}/") for path in self.filesystem.find(f"{self.root}/{directory}"))
        return {key for key in keys if key != directory and not key.endswith("/")}
