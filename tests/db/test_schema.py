from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from benchmarks.timing import find_free_port
from db.schema import metadata


def test_migrations_produce_schema(home, storage_backend):
    with home.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert connection.dialect.name != "sqlite" or connection.scalar(text("PRAGMA journal_mode")) == "wal"


def test_commands_reject_newer_database_without_changing_it(home, run_squall):
    with home.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    home.database.dispose()
    expected_contents = {path: path.read_bytes() for path in home.directory.rglob("*.*")}
    for command in ("leaderboard", "worker", "up"):
        assert "newer Squall" in run_squall(
            command, *["--port", find_free_port()] * (command == "up"), should_fail=True
        )
    assert {path: path.read_bytes() for path in home.directory.rglob("*.*")} == expected_contents


def test_concurrent_commands_migrate_empty_home(storage_backend, start_squall):
    assert [process.wait() for process in [start_squall("model", "list") for _ in range(4)]] == [0] * 4
