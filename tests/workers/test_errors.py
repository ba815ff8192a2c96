"""Messages for expected failures."""

import resource

import pytest
from sqlalchemy.exc import DBAPIError

from db.repositories.datasets import get_dataset
from db.repositories.jobs import write_log
from engine.common.errors import SquallError
from tests.support.model_files import write_model
from tests.support.results import store_result
from workers.errors import format_expected_error

# The job's own process can no longer extend any file once the model has been called.
FILL_DISK = "import os, resource; resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, (0, 0))"


def test_format_expected_error_names_full_disk_when_sqlite_cannot_grow(home, synthetic_kitti):
    store_result(home, "a", 0)
    with pytest.raises(DBAPIError) as raised, home.transaction() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        write_log(connection, [1], "x " * 100_000)
    message = format_expected_error(raised.value)
    assert message.startswith("The disk is full") and "SQUALL_DATABASE_URL" not in message


def test_format_expected_error_names_command_for_unknown_dataset(home):
    with pytest.raises(SquallError) as raised:
        get_dataset(home, "missing")
    message = format_expected_error(raised.value)
    assert "'missing'" in message and "`squall dataset add`" in message


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="prlimit needs Linux")
def test_evaluate_reports_full_disk_without_traceback(synthetic_kitti, run_squall, tmp_path):
    run_squall("model", "add", "filling", write_model(tmp_path, statement=FILL_DISK))
    assert "disk is full" in run_squall("evaluate", "filling", "--target=toy", should_fail=True)
