from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

from benchmarks.timing import find_free_port, is_listening, open_browser
from tests.support.runs import wait_until


@pytest.fixture
def serve(start_squall):
    """A function that starts `squall up` or `squall web` and returns the dashboard's URL."""

    def start_server(*arguments, port=None, **environment):
        port = port or find_free_port()
        start_squall(*arguments, "--port", port, **environment)
        wait_until(lambda: is_listening(port), 60)
        return f"http://127.0.0.1:{port}"

    return start_server


@pytest.fixture
def page():
    """A Chromium page. The test fails if it requests another host, or if a script or the server raises an error."""
    expect.set_options(timeout=90_000)
    request_urls = []
    script_errors = []
    with open_browser() as page:
        page.set_default_timeout(60_000)
        page.on("request", lambda request: request_urls.append(urlparse(request.url)))
        page.on("pageerror", lambda error: script_errors.append(error))
        yield page
        expect(page.get_by_test_id("stException")).to_have_count(0, timeout=1)
    assert {url.hostname for url in request_urls if url.scheme.startswith("http")} == {"127.0.0.1"}
    assert not script_errors
