"""A store belongs to its database, and only files that the database recorded are deleted."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import NullPool, create_engine, update

import squall as api
from db import schema
from db.artifacts import MARKER_DIRECTORY
from db.garbage import collect_garbage
from db.home import Home
from db.repositories.jobs import get_progress_directory
from db.repositories.models import list_models
from db.sql import get_database_location
from engine.common.errors import SquallError
from squall.runs.deletion import delete_run
from squall.storage import delete_unknown_files, list_unknown_files
from tests.support.results import store_result
from tests.support.runs import build_tiny_spec, list_artifact_keys
from workers.queue.creation import create_job
from workers.queue.jobs import cancel_job
from workers.scheduling.attempts import claim_job, record_crash


def expire_grace_periods(home):
    with home.transaction() as connection:
        connection.execute(update(schema.artifacts).values(created_at=0))


def downgrade_to_0003(home):
    home.database.dispose()
    shutil.rmtree(home.directory / "artifacts" / MARKER_DIRECTORY)
    with closing(sqlite3.connect(home.directory / "squall.db")) as connection:
        connection.executescript(
            "DROP TABLE artifacts; DROP TABLE installation; UPDATE alembic_version SET version_num = '0003'"
        )


def copy_database(source_path, destination_path):
    with closing(sqlite3.connect(source_path)) as source, closing(sqlite3.connect(destination_path)) as destination:
        source.backup(destination)


def claim_training(home, name):
    return claim_job(home, create_job(home, name, build_tiny_spec(home)).id)


@pytest.fixture
def other_home(tmp_path):
    opened_home = Home(tmp_path / "other")
    opened_home.open()
    return opened_home


def test_collect_garbage_deletes_only_unreferenced_files_of_ended_jobs(storage_backend, home, synthetic_kitti):
    api.evaluate(lambda points: np.full(len(points), 8), "toy", name="kept")
    referenced_keys = list_artifact_keys(home, "")
    running_lease, killed_lease = (claim_training(home, name) for name in "ab")
    for lease in (running_lease, killed_lease):
        for directory in ("models", "results", get_progress_directory(lease.job_id)):
            lease.artifacts.add(directory, "", b"a")
        lease.artifacts.write(f"{lease.artifacts.generate_key('predictions')}/0.safetensors", b"a")
    checkpoint_key = killed_lease.artifacts.add(get_progress_directory(killed_lease.job_id), "", b"a")
    killed_lease.record_checkpoint(checkpoint_key)
    record_crash(killed_lease, "Killed.")
    for directory in ("inputs", "uploads", "figures"):
        home.artifacts.add(directory, "", b"a")
    collect_garbage(home)
    assert len(list_artifact_keys(home, "")) == len(referenced_keys) + 4 + 1 + 3

    cancel_job(home, running_lease.job_id)
    expire_grace_periods(home)
    collect_garbage(home)
    assert list_artifact_keys(home, "") == sorted([*referenced_keys, checkpoint_key])
    assert home.artifacts.list_recorded_keys() == {*referenced_keys, checkpoint_key}


def test_collect_garbage_keeps_files_of_unfinished_import(home):
    key = home.artifacts.add("models", "", b"a")
    expire_grace_periods(home)
    collect_garbage(home)
    assert delete_unknown_files(home) == [key] and key not in home.artifacts.list_recorded_keys()


@pytest.mark.slow
def test_deletion_keeps_models_under_zero_byte_s3_marker(cluster, home, synthetic_kitti):
    store_result(home, "a", 0)
    expected_keys = list_artifact_keys(home, "")
    files = home.artifacts.files
    bucket, _, key_prefix = files.root.partition("/")
    for marker_key in ("models/", "models", "results/", "runs/7/"):
        files.filesystem.call_s3("put_object", Bucket=bucket, Key=f"{key_prefix}/{marker_key}", Body=b"")
    files.write("models/stray", b"a")
    expire_grace_periods(home)
    collect_garbage(home)
    assert delete_unknown_files(home) == ["models/stray"]
    assert all(map(home.artifacts.read, expected_keys))


def test_new_database_refuses_foreign_store_and_then_opens_with_its_own(other_home, tmp_path):
    expected_keys = other_home.artifacts.files.list_keys("")
    with pytest.raises(SquallError, match="belongs to another database"):
        Home(tmp_path / "new", artifacts_url=other_home.settings.artifacts_url).open()
    assert other_home.artifacts.files.list_keys("") == expected_keys
    assert list(list_models(Home(tmp_path / "new"))) == ["starter"]


@pytest.mark.parametrize("is_schema_0003", [False, True])
def test_existing_database_never_changes_foreign_store(home, synthetic_kitti, other_home, is_schema_0003):
    store_result(home, "a", 0)
    other_home.artifacts.bind_to_job(1).add("results", ".npz", b"a")
    if is_schema_0003:
        downgrade_to_0003(home)
        downgrade_to_0003(other_home)
    expected_keys = other_home.artifacts.files.list_keys("")
    misconfigured_home = Home(artifacts_url=other_home.settings.artifacts_url)
    collect_garbage(misconfigured_home)
    for operation in (delete_unknown_files, lambda opened_home: delete_run(opened_home, 1)):
        with pytest.raises(SquallError, match="belongs to another database"):
            operation(misconfigured_home)
    assert other_home.artifacts.files.list_keys("") == expected_keys
    assert list_unknown_files(Home()) == list_unknown_files(Home(other_home.directory))[1:] == []


def test_worker_command_fails_on_foreign_store(home, other_home, start_squall, capfd):
    home.open()
    assert start_squall("worker", SQUALL_ARTIFACTS_URL=other_home.settings.artifacts_url).wait(120) == 1
    assert "belongs to another database" in capfd.readouterr().err


def test_empty_store_is_refused_until_marker_is_created(home, tmp_path):
    home.open()
    store = Home(artifacts_url=str(tmp_path / "empty")).artifacts
    with pytest.raises(SquallError, match=f"create the empty file {store.get_marker_key()}"):
        store.check_writable()
    store.files.write(store.get_marker_key(), b"")
    assert store.read(store.add("models", "", b"a")) == b"a"


def test_copied_home_deletes_only_its_own_copies(home, synthetic_kitti, tmp_path):
    store_result(home, "a", 0)
    home.database.dispose()
    copied_home = Home(shutil.copytree(home.directory, tmp_path / "copy"))
    delete_run(copied_home, 1)
    assert (len(list_artifact_keys(home, "")), len(list_artifact_keys(copied_home, ""))) == (3, 1)


@pytest.mark.parametrize("is_schema_0003", [False, True])
def test_copied_database_never_deletes_from_original_store(home, synthetic_kitti, tmp_path, is_schema_0003):
    store_result(home, "a", 0)
    if is_schema_0003:
        downgrade_to_0003(home)
    copy_database(home.directory / "squall.db", tmp_path / "copy.db")
    Home().artifacts.add("models", "", b"newer than the copy")
    expected_keys = list_artifact_keys(home, "")
    copied_home = Home(database_url=f"sqlite:///{tmp_path}/copy.db")
    for operation in (delete_unknown_files, lambda opened_home: delete_run(opened_home, 1)):
        with pytest.raises(SquallError, match="another copy of this database"):
            operation(copied_home)
    assert list_artifact_keys(home, "") == expected_keys


@pytest.mark.slow
def test_copied_postgresql_database_never_writes_to_original_store(cluster, home):
    home.open()
    url = home.database.url
    home.database.dispose()
    engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f'CREATE DATABASE "{url.database}_copy" TEMPLATE "{url.database}"')
        connection.exec_driver_sql("SET ROLE pg_read_all_data")  # no superuser
        assert get_database_location(connection)
    copied_home = Home(database_url=url.set(database=f"{url.database}_copy").render_as_string(hide_password=False))
    with pytest.raises(SquallError, match="another copy of this database"):
        copied_home.artifacts.check_writable()


def test_moved_database_owns_store_after_its_earlier_marker_is_deleted(home, tmp_path):
    marker_key = home.artifacts.get_marker_key()
    copy_database(home.directory / "squall.db", tmp_path / "moved.db")
    store = Home(database_url=f"sqlite:///{tmp_path}/moved.db").artifacts
    with pytest.raises(SquallError, match=f"delete {marker_key} from"):
        store.check_writable()
    store.files.delete(marker_key)
    assert store.read(store.add("models", "", b"a")) == b"a"


def test_delete_unknown_files_ignores_marker_from_before_home_was_moved(home, tmp_path):
    home.open()
    home.artifacts.files.write("models/stray", b"a")
    home.database.dispose()
    assert delete_unknown_files(Home(shutil.move(home.directory, tmp_path / "moved"))) == ["models/stray"]


def test_restored_backup_keeps_newer_files_when_job_ids_are_reused(home, synthetic_kitti, tmp_path):
    copy_database(home.directory / "squall.db", tmp_path / "backup.db")
    home.artifacts.add(get_progress_directory(1), ".safetensors", b"checkpoint")
    store_result(home, "newer", 0)
    expected_keys = list_artifact_keys(home, "")
    copy_database(tmp_path / "backup.db", home.directory / "squall.db")
    store_result(home, "reuses-id-1", 0)
    delete_run(home, 1)
    expire_grace_periods(home)
    collect_garbage(home)
    assert list_artifact_keys(home, "") == expected_keys and len(list_unknown_files(home)) == 3


def test_migration_records_every_referenced_file(home):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0003.zip", home.directory)
    assert sorted(home.artifacts.list_recorded_keys()) == list_artifact_keys(home, "")


def test_migration_backs_up_sqlite_once(home):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0002.zip", home.directory)
    home.open()
    Home().open()
    (backup_path,) = home.directory.glob("squall.db.0002.*.backup")
    with closing(sqlite3.connect(backup_path)) as backup:
        assert backup.execute("SELECT version_num, COUNT(*) FROM alembic_version, jobs").fetchall() == [("0002", 2)]


def test_delete_unknown_files_refuses_store_of_two_databases(home):
    home.open()
    home.artifacts.files.write("models/foreign", b"a")
    home.artifacts.files.write("shared-with-another-database.txt", b"a")
    with pytest.raises(SquallError, match="delete shared-with-another-database"):
        delete_unknown_files(home)
    assert list_unknown_files(home) == ["models/foreign"]


@pytest.mark.slow
def test_doctor_lists_unknown_files_and_deletes_them_only_on_request(home, run_squall):
    home.open()
    expected_keys = sorted([*list_artifact_keys(home, ""), "notes.txt"])
    for key in ("models/job9-stray", "notes.txt"):
        home.artifacts.files.write(key, b"a")
    findings = {finding["part"]: finding for finding in json.loads(run_squall("doctor", "--json"))}
    assert (findings["artifacts"]["state"], findings["artifacts"]["files"]) == ("warning", ["models/job9-stray"])
    run_squall("doctor", "--delete-unknown-files")
    assert list_artifact_keys(home, "") == expected_keys
