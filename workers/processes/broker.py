"""The Celery app. A message holds only a job's id, and losing or repeating one is harmless.

Each worker consumes a queue of its own name, so a job is announced only to the workers that can run it.
"""

from functools import lru_cache
from queue import Empty
from typing import Any
from urllib.parse import parse_qsl, urlencode

from celery import Celery
from celery.loaders.app import AppLoader
from filelock import FileLock
from kombu import Connection
from kombu.transport.sqlalchemy import Channel, Transport
from sqlalchemy import create_engine, text

from db.home import Home
from db.settings import get_pgbouncer_connect_args

TASK_NAME = "squall.job"
_SELECT_ANY_MESSAGE = text(
    "SELECT 1 FROM kombu_message JOIN kombu_queue ON kombu_queue.id = queue_id WHERE visible AND name = :queue LIMIT 1"
)


class _PeekingChannel(Channel):
    """Reads before it polls, since kombu's poll takes SQLite's write lock and uses 10% of a core when idle."""

    def _get(self, queue: str, timeout: Any = None) -> Any:
        with self.session.bind.connect() as connection:
            if not connection.scalar(_SELECT_ANY_MESSAGE, {"queue": queue}):
                raise Empty
        return super()._get(queue)


Transport.Channel = _PeekingChannel


class _NoConfigurationLoader(AppLoader):
    def read_configuration(self, env: str = "") -> dict[str, Any]:
        """Ignore CELERY_CONFIG_MODULE."""
        return {}


class _IsolatedCelery(Celery):
    """Celery ranks CELERY_* variables above its arguments. Those belong to other applications, so they are ignored."""

    backend_cls = "disabled"

    def __init__(self, broker_url: str) -> None:
        super().__init__("squall", broker=broker_url, loader=_NoConfigurationLoader, set_as_current=False)
        self._broker_url = broker_url

    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_read(url or self._broker_url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_write(url or self._broker_url, **options)


@lru_cache(8)
def get_celery_app(home: Home) -> Celery:
    """Return the cached Celery app for the home's broker."""
    failover_urls = home.settings.broker_url.split(";")
    app = _IsolatedCelery(";".join(map(_enable_tls_verification, failover_urls)))
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1},
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options=_get_transport_options(home),
    )
    return app


def set_polling_interval(seconds: float) -> None:
    """Set how often the SQL transport polls. As a transport option, it would be rejected by `create_engine`."""
    Transport.polling_interval = seconds


def declare_queue(home: Home, queue: str) -> None:
    """Create the SQL transport's tables and `queue` under a lock, since concurrent creation on first use would fail."""
    if _get_sql_broker_url(home):
        app = get_celery_app(home)
        with FileLock(home.directory / "broker.lock"), app.connection_for_write() as connection:
            app.amqp.queues[queue](connection.default_channel).declare()


def send_job_message(home: Home, job_id: int, worker_name: str) -> None:
    """Wake a worker. Raises kombu's OperationalError if the broker is unreachable."""
    get_celery_app(home).send_task(TASK_NAME, [job_id], queue=worker_name)


def check_broker(home: Home) -> None:
    """Connect to the broker once. Raises kombu's OperationalError if it is unreachable."""
    declare_queue(home, "doctor")
    with get_celery_app(home).connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)


def delete_delivered_messages(home: Home) -> None:
    """Delete the rows of delivered messages, which the SQL transport only marks as invisible."""
    if url := _get_sql_broker_url(home):
        engine = create_engine(url, **_get_transport_options(home))
        with engine.begin() as connection:
            connection.execute(text("DELETE FROM kombu_message WHERE NOT visible"))
        engine.dispose()


def _get_sql_broker_url(home: Home) -> str | None:
    url = home.settings.broker_url
    return url.removeprefix("sqla+") if url.startswith("sqla+") else None


def _get_transport_options(home: Home) -> dict[str, Any]:
    url = _get_sql_broker_url(home)
    if not url:
        return {"socket_connect_timeout": 3, "socket_timeout": 10}
    return {"connect_args": {"timeout": 30} if url.startswith("sqlite") else get_pgbouncer_connect_args(url)}


def _enable_tls_verification(url: str) -> str:
    """Return `url` with certificate and host name checks on by default, if it is a `rediss://` URL.

    kombu trusts any certificate by default. The options go in the URL, since one there replaces all of Celery's.
    """
    if not url.lower().startswith("rediss://"):
        return url
    address, _, query = url.partition("?")
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"} | dict(parse_qsl(query))
    return f"{address}?{urlencode(options)}"
