"""Turns expected failures (bad input, a full disk, an unreachable service) into messages for users."""

import errno
import re
import sqlite3

from sqlalchemy.exc import DBAPIError

from db.errors import DatasetNotFoundError
from db.redaction import redact_secrets
from engine.common.errors import ModelError, SquallError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota as a failed write, and no space for its WAL index as SHMSIZE. 53100 is PostgreSQL's disk_full.
_DISK_FULL_DATABASE_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE, "53100")


def is_disk_full_error(error: BaseException) -> bool:
    """Return whether `error` is a file's or a database's failure to write for lack of space."""
    if isinstance(error, DBAPIError):
        return _get_database_error_code(error) in _DISK_FULL_DATABASE_CODES
    return isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS


def _get_database_error_code(error: DBAPIError) -> int | str | None:
    return getattr(error.orig, "sqlite_errorcode", None) or getattr(error.orig, "sqlstate", None)


def format_expected_error(error: BaseException) -> str | None:
    """Return a message for `error` with passwords redacted, or None if `error` can only be a bug in Squall.

    The message is one line, except that a ModelError keeps the traceback of the user's model.
    """
    if isinstance(error, ModelError):
        return redact_secrets(str(error))
    message = _describe_error(error)
    return message and redact_secrets(" ".join(message.split()))


def _describe_error(error: BaseException) -> str | None:
    if isinstance(error, DatasetNotFoundError):
        return f"{error} To register another, run `squall dataset add`."
    if isinstance(error, SquallError):
        return str(error)
    if isinstance(error, DBAPIError) and is_disk_full_error(error):
        return f"The disk is full where the database is stored ({error.orig}). Free some space there, and retry."
    if isinstance(error, DBAPIError):
        first_line = str(error.orig).splitlines()[0]
        return f"The database cannot be used: {first_line}. Check SQUALL_DATABASE_URL and its server."
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", str(error), re.IGNORECASE):
        return "Out of memory. Lower batch_size, max_voxels or width, or free the device."
    if isinstance(error, OSError) and is_disk_full_error(error):
        return f"The disk is full ({error.strerror}). Free some space, or delete old runs, and retry."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    if type(error).__module__.startswith("botocore"):
        return f"The artifact store cannot be used: {error}. Check SQUALL_ARTIFACTS_URL and the AWS_ variables."
    return None
