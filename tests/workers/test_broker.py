"""TLS verification of a Redis broker."""

from urllib.parse import quote

import pytest
import redis
from kombu.exceptions import OperationalError

from db.home import Home
from tests.support.proxies import run_tls_redis
from workers.processes.broker import check_broker, send_job_message

pytestmark = pytest.mark.slow


def test_broker_trusts_private_ca_only_with_ssl_ca_certs(tmp_path):
    with run_tls_redis(tmp_path, "IP:127.0.0.1") as (port, certificate):
        url = f"rediss://127.0.0.1:{port}/0"
        with pytest.raises(OperationalError, match=r"self.signed certificate"):
            check_broker(Home(broker_url=url))
        send_job_message(Home(broker_url=f"{url}?ssl_ca_certs={quote(str(certificate))}"), 1, "worker-1")
        with redis.Redis("127.0.0.1", port, ssl=True, ssl_ca_certs=str(certificate)) as client:
            assert client.llen("worker-1") == 1


def test_broker_rejects_trusted_certificate_of_another_host(tmp_path, monkeypatch):
    with run_tls_redis(tmp_path, "DNS:other.test") as (port, certificate):
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        url = f"rediss://127.0.0.1:{port}/0"
        for broker_url in (url, f"{url}?ssl_ca_certs={quote(str(certificate))}"):
            with pytest.raises(OperationalError, match="mismatch"):
                check_broker(Home(broker_url=broker_url))
        check_broker(Home(broker_url=f"{url}?ssl_check_hostname=false"))
