"""Home: the settings, database and artifact store of one installation. One process can have several."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Connection, Engine, create_engine, event, select
from sqlalchemy.exc import ArgumentError, OperationalError

from db.artifacts import ArtifactStore
from db.migrations import upgrade_database
from db.schema import models
from db.settings import get_pgbouncer_connect_args, read_settings
from engine.common.errors import SquallError
from engine.models.header import STARTER

CONNECT_RETRY_TIMEOUT_SECONDS = 1800.0


class Home:
    """`Home()` is configured by the SQUALL_ environment variables.

    `Home(folder)` stores everything in that directory and ignores the variables that name locations. The arguments
    `database_url`, `broker_url` and `artifacts_url` override either form. The database is opened and migrated on
    first use. Raises SquallError if a setting is invalid.
    """

    def __init__(self, folder: str | Path | None = None, **settings: Any) -> None:
        locations = {"home": folder, "database_url": "", "broker_url": "", "artifacts_url": ""} if folder else {}
        self.settings = read_settings(locations | settings)
        self.directory = self.settings.home
        self._retry_timeout_seconds = 0.0

    def __repr__(self) -> str:
        return f"Home({str(self.directory)!r})"

    @cached_property
    def artifacts(self) -> ArtifactStore:
        """The store for checkpoints, count arrays and uploads."""
        return ArtifactStore(self.settings.artifacts_url, self.transaction)

    @cached_property
    def database(self) -> Engine:
        """The SQLAlchemy engine. The first access migrates the database and installs the starter model."""
        engine = _create_engine(self.settings.database_url, self.settings.lease_seconds)
        with self._connect(engine) as connection:
            upgrade_database(connection, self.settings)
        with engine.begin() as connection:
            starter_id = connection.scalar(select(models.c.id).filter_by(name=STARTER))
        if starter_id is None:  # after the migration's commit, so that no file exists without its record
            from db.starter import install_starter

            install_starter(engine, self.settings.artifacts_url)
        return engine

    def open(self) -> None:
        """Open the database now, so that its errors are raised before anything else starts."""
        self.database  # noqa: B018

    def require_full_access(self) -> None:
        """Call before returning a scan's points. Only a `squall.access.RestrictedHome` raises."""

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Yield a connection in a transaction, which commits on exit and rolls back on an exception."""
        with self._connect(self.database) as connection, connection.begin():
            yield connection

    @contextmanager
    def retry_connections(self) -> Iterator[None]:
        """Retry failed database connections for up to CONNECT_RETRY_TIMEOUT_SECONDS inside this context."""
        previous_timeout = self._retry_timeout_seconds
        self._retry_timeout_seconds = CONNECT_RETRY_TIMEOUT_SECONDS
        try:
            yield
        finally:
            self._retry_timeout_seconds = previous_timeout

    def _connect(self, engine: Engine) -> Connection:
        deadline = time.monotonic() + self._retry_timeout_seconds
        while True:
            try:
                return engine.connect()
            except OperationalError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(1)


def _create_engine(url: str, lease_seconds: float) -> Engine:
    connect_args = {"connect_timeout": 5, **get_pgbouncer_connect_args(url)} if url.startswith("postgresql") else {}
    try:
        engine = create_engine(
            url, pool_pre_ping=True, json_deserializer=from_json, connect_args=connect_args, max_overflow=40
        )
    except ArgumentError, ImportError, ValueError:
        raise SquallError(
            "SQUALL_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
        ) from None
    if engine.dialect.name == "sqlite":
        event.listen(engine, "connect", _configure_sqlite)
    elif engine.dialect.name == "postgresql":
        # Releases the row locks of a frozen worker. It is set in each transaction, since PgBouncer rejects start-up
        # options and would leak a session setting to its other clients.
        timeout_ms = round(1000 * max(lease_seconds, 10))
        statement = f"SET LOCAL idle_in_transaction_session_timeout = {timeout_ms}"
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(statement))
    return engine


def _configure_sqlite(connection: Any, _: Any) -> None:
    for pragma in ("busy_timeout = 30000", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
