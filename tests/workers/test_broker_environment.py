import pytest

from workers.processes.broker import check_broker, get_celery_app, send_job_message


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"])
def test_broker_ignores_celery_url_variable(home, monkeypatch, name):
    monkeypatch.setenv(name, "memory://")
    check_broker(home)
    send_job_message(home, 7, "doctor")
    with get_celery_app(home).connection_for_read() as connection:
        assert connection.transport.driver_type == "sql"
        assert connection.default_channel.basic_get("doctor").decode()[0] == [7]


@pytest.mark.parametrize("name", ["CELERY_RESULT_BACKEND", "CELERY_CONFIG_MODULE", "CELERY_LOADER"])
def test_broker_ignores_celery_configuration_variable(home, monkeypatch, name):
    monkeypatch.setenv(name, "another_project")
    check_broker(home)
    send_job_message(home, 7, "doctor")
    assert type(get_celery_app(home).backend).__name__ == "DisabledBackend"
