"""Migrates a home's database to the current schema."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from db.settings import Settings
from db.sql import acquire_advisory_lock, get_database_location
from engine.common.errors import SquallError

_MIGRATIONS_DIRECTORY = Path(__file__).parent


def upgrade_database(connection: Connection, settings: Settings) -> None:
    """Apply the pending migrations, if any. Raises SquallError if a newer version wrote the database."""
    # From the file names, since importing Alembic would slow every command.
    revisions = sorted(path.name.partition("_")[0] for path in (_MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))
    with connection.begin():
        revision = _read_revision(connection)
    if revision not in (None, *revisions):
        raise SquallError(
            f"The database was written by a newer Squall (schema {revision}; this version supports {revisions[-1]}). "
            "Upgrade, or set SQUALL_HOME to another directory."
        )
    if revision != revisions[-1]:
        _upgrade(connection, settings, revisions[-1])


def _read_revision(connection: Connection) -> str | None:
    is_versioned = inspect(connection).has_table("alembic_version")
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if is_versioned else None


def _upgrade(connection: Connection, settings: Settings, head_revision: str) -> None:
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    is_sqlite = connection.dialect.name == "sqlite"
    with FileLock(settings.home / "migration.lock"), connection.begin():
        if is_sqlite:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")  # rebuilding a table would cascade
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # its driver would commit each CREATE on its own
            connection.detach()  # so that the pool never reuses it with foreign keys off
        acquire_advisory_lock(connection, "migration")
        revision = _read_revision(connection)
        if revision == head_revision:  # another process migrated it while this one waited for the lock
            return
        config = Config(attributes={"connection": connection, "settings": settings})
        config.set_main_option("script_location", str(_MIGRATIONS_DIRECTORY).replace("%", "%%"))
        with _create_sqlite_backup(connection, revision) if is_sqlite and revision else nullcontext():
            command.upgrade(config, "head")


@contextmanager
def _create_sqlite_backup(connection: Connection, revision: str) -> Iterator[None]:
    """Copy the database to a new file beside it. An error rolls the migration back, so it also deletes the copy."""
    database_path = Path(get_database_location(connection))
    backup_path = Path(f"{database_path}.{revision}.{time.time_ns() // 10**6}.backup")
    backup_path.touch(exist_ok=False)
    try:
        shutil.copymode(database_path, backup_path)
        with connection.engine.connect() as reader:  # VACUUM cannot run inside the migration's transaction
            reader.exec_driver_sql("VACUUM INTO ?", (str(backup_path),))
        yield
    except BaseException:
        backup_path.unlink()
        raise
