"""A cache of the digests of this machine's files, so that an unchanged dataset is not read again."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from db.home import Home
from engine.datasets.base import FileHashCache

MIN_FILE_AGE_SECONDS = 2.0  # a file written more recently could change again without its timestamps changing


@contextmanager
def open_digest_cache(home: Home) -> Iterator[FileHashCache]:
    """Yield `get_digest(path, digest_kind, compute)`, which calls `compute` only if the file is new or has changed.

    New digests are saved in the home's directory when the context exits.
    """
    with closing(sqlite3.connect(home.directory / "file-digests.db", timeout=30)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS digests (file TEXT PRIMARY KEY, state TEXT, digest BLOB)")
        cache = {key: (signature, digest) for key, signature, digest in database.execute("SELECT * FROM digests")}
        new_rows = []

        def get_digest(path: Path, digest_kind: str, compute: Callable[[], bytes]) -> bytes:
            stat = path.stat()
            key = f"{stat.st_dev} {stat.st_ino} {digest_kind}"  # the inode survives a move
            signature = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"  # ctime detects a restored mtime
            if stat.st_ino and key in cache and cache[key][0] == signature:
                return cache[key][1]
            is_cacheable = time.time() - stat.st_ctime > MIN_FILE_AGE_SECONDS
            digest = compute()
            if is_cacheable:
                cache[key] = signature, digest
                new_rows.append((key, signature, digest))
            return digest

        try:
            yield get_digest
        finally:  # also after Ctrl-C, since the first read of a dataset takes minutes
            with database:
                database.executemany("REPLACE INTO digests VALUES (?, ?, ?)", new_rows)
