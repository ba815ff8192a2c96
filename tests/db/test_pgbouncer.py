import psycopg
import pytest
from sqlalchemy import func, select, text

from db.home import Home
from tests.support.proxies import run_pgbouncer
from workers.queue.jobs import list_runs

pytestmark = pytest.mark.slow
TIMEOUT_QUERY = "SHOW idle_in_transaction_session_timeout"


def test_home_leaves_no_session_state_on_pooled_connection(cluster, home):
    with run_pgbouncer(cluster.postgres.port) as port:
        url = home.settings.database_url.replace(f":{cluster.postgres.port}/", f":{port}/")
        for client in (Home(database_url=url, lease_seconds=45), Home(database_url=url, lease_seconds=45)):
            for _ in range(8):  # psycopg prepares a statement that it has run five times
                assert list_runs(client) == []
            with client.transaction() as connection:
                assert connection.scalar(text(TIMEOUT_QUERY)) == "45s"
                assert connection.scalar(select(func.count()).select_from(text("pg_prepared_statements"))) == 0
            client.database.dispose()
        with psycopg.connect(url.replace("+psycopg", "")) as other_client:
            assert other_client.execute(TIMEOUT_QUERY).fetchone() == ("0",)
