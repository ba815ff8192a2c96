"""Access without sign-in, depending on whether a request is direct, proxied or from another site."""

import socket
from contextlib import suppress

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from app.web.origin_check import is_direct_loopback_request
from benchmarks.timing import open_browser
from tests.support.proxies import run_nginx
from tests.support.runs import build_tiny_spec
from workers.queue.creation import create_job


@pytest.mark.slow
def test_dashboard_is_writable_only_for_direct_loopback_visitors(home, synthetic_kitti, serve, tmp_path):
    create_job(home, "a", build_tiny_spec(home))
    url = serve("web")
    server_port = url.rpartition(":")[2]
    with open_browser("--host-resolver-rules=MAP lab.test 127.0.0.1") as page:

        def assert_access(address, can_write):
            page.goto(f"http://{address}/runs")
            expect(page.get_by_text("Details of")).to_be_visible(timeout=60_000)  # rendered after the buttons
            expect(page.get_by_text("has no sign-in")).to_have_count(int(not can_write), timeout=30_000)
            expect(page.get_by_role("button", name="Cancel")).to_have_count(int(can_write), timeout=30_000)

        with run_nginx(tmp_path, url) as port:
            assert_access(f"127.0.0.1:{port}", can_write=False)
            assert_access(f"lab.test:{port}", can_write=False)
        with run_nginx(tmp_path, url, "proxy_set_header Host $host;") as port:
            assert_access(f"lab.test:{port}", can_write=False)
        with run_nginx(tmp_path, url, "proxy_set_header Host $http_host;") as port:
            assert_access(f"lab.test:{port}", can_write=False)
            assert_access(f"localhost:{port}", can_write=True)  # the same request as through an SSH tunnel
        assert_access(f"localhost:{server_port}", can_write=True)
        assert page.goto(f"http://lab.test:{server_port}").status == 403  # DNS rebinding


@pytest.mark.slow
def test_websocket_rejects_cross_site_origin_and_dns_rebinding(home, serve):
    port = int(serve("web").rpartition(":")[2])

    def can_connect(host, origin, **options):
        with (
            socket.create_connection(("127.0.0.1", port)) as server_socket,
            suppress(InvalidStatus),
            connect(f"ws://{host}/_stcore/stream", sock=server_socket, origin=origin, **options),
        ):
            return True
        return False

    loopback_host = f"127.0.0.1:{port}"
    rebound_host = f"site.test:{port}"
    assert can_connect(loopback_host, f"http://{loopback_host}")
    for origin in ("http://localhost:1", "http://site.test", "null"):
        assert not can_connect(loopback_host, origin)
        assert not can_connect(loopback_host, origin, subprotocols=["streamlit", "00ff"])
    assert not can_connect(rebound_host, f"http://{rebound_host}")
    assert can_connect(rebound_host, f"http://{rebound_host}", additional_headers={"X-Forwarded-For": "127.0.0.1"})


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, True),
        ({"Host": "localhost", "Origin": "http://localhost"}, True),
        ({"Host": "localhost", "Origin": "http://localhost", "Via": "1.1 proxy"}, False),
        ({"Host": "localhost.site.test", "Origin": "http://localhost.site.test"}, False),
        ({"Host": "localhost", "Origin": "http://["}, False),
        ({"Host": "localhost"}, False),
    ],
)
def test_is_direct_loopback_request_requires_matching_origin_and_no_proxy(headers, expected):
    assert is_direct_loopback_request(headers) == expected
