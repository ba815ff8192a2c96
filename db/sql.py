"""SQLAlchemy helpers, and the few statements that differ between SQLite and PostgreSQL."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Select, Table, event, func, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


def fetch_raw_rows(connection: Connection, query: Select) -> list[tuple[Any, ...]]:
    """Return the driver's tuples, without type conversion. Wrapping many rows takes longer than reading them."""
    return connection.execute(query).cursor.fetchall()  # type: ignore[return-value]


def acquire_advisory_lock(connection: Connection, subject: str) -> None:
    """Block other transactions that lock `subject` until this one ends. In SQLite, the first write has that effect."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(subject))))


def get_database_location(connection: Connection) -> str:
    """Return a string that differs between a database and its copy, and not between two URLs of one database.

    For SQLite it is the file's absolute path, with symbolic links resolved.
    """
    if connection.dialect.name == "sqlite":
        return connection.exec_driver_sql("PRAGMA database_list").all()[0].file
    query = (
        "SELECT system_identifier::text || '/' || oid::text FROM pg_control_system(), pg_database "
        "WHERE datname = current_database()"
    )
    return connection.exec_driver_sql(query).scalar_one()


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now)
def _compile_now(_element: _Now, compiler: Any, **_: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400.0)"
    return "date_part('epoch', clock_timestamp())"


def now() -> ColumnElement[float]:
    """Return the SQL expression for the Unix time on the database's clock, which all machines share."""
    return _Now()


def upsert(connection: Connection, table: Table, key_columns: list[str], **values: Any) -> Any:
    """Insert a row, or update the one with the same `key_columns`. Returns the first column of its primary key."""
    from sqlalchemy.dialects import postgresql, sqlite

    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).values(values).on_conflict_do_update(index_elements=key_columns, set_=values)
    return connection.scalar(statement.returning(*table.primary_key))


def forbid_writes(connection: Connection, create_error: Callable[[], Exception]) -> None:
    """Make `connection` raise `create_error()` before it runs any statement other than a compiled SELECT."""

    def require_select(context: Any, **_: Any) -> None:
        if context.compiled is None or not context.compiled.statement.is_select:
            raise create_error()

    event.listen(connection, "before_cursor_execute", require_select, named=True)
