"""Sign-in, sign-out and access levels, in a browser."""

import threading

import pytest
from playwright.sync_api import expect

from benchmarks.timing import find_free_port, is_listening
from tests.support.browser import go_to_page, upload_file
from tests.support.oidc import MockOidcProvider
from tests.support.results import CLEAR_BOARD, store_result
from tests.support.runs import build_tiny_spec, wait_until
from tests.support.scans import encode_scan, make_synthetic_scan
from workers.queue.creation import create_job
from workers.queue.jobs import list_runs

pytestmark = pytest.mark.slow


@pytest.fixture
def provider():
    with MockOidcProvider() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def sign_in_port(home, provider):
    """Write a sign-in configuration, and return the port that its redirect URI names."""
    port = find_free_port()
    (home.directory / "sign-in.toml").write_text(f"""
        allowed_users = ["Allowed@example.org"]
        allow_anonymous_read = true
        [auth]
        redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
        cookie_secret = "{"a" * 40}"
        client_id = "squall"
        client_secret = "secret"
        server_metadata_url = "{provider.url}/.well-known/openid-configuration"
    """)
    return port


def assert_read_only(page, reason):
    expect(page.get_by_text(reason)).to_be_visible()
    expect(page.get_by_text("No worker is running").first).to_be_visible()
    for name in ("Queue run", "Cancel", "Delete"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)


def test_dashboard_is_read_only_on_untrusted_host_or_behind_proxy(home, synthetic_kitti, serve, page):
    create_job(home, "a", build_tiny_spec(home))
    url = serve("web", "--host=127.0.0.01")  # still loopback, but not in LOOPBACK_HOSTS
    page.goto(f"{url}/runs")
    assert_read_only(page, "has no sign-in")
    go_to_page(page, "Inspect")
    expect(page.get_by_text("has no sign-in")).to_be_visible()
    page.set_extra_http_headers({"X-Forwarded-For": "127.0.0.1"})
    page.goto(f"{serve('web')}/runs")
    assert_read_only(page, "has no sign-in")


def test_read_only_visitor_gets_results_but_no_report_or_scans(home, synthetic_kitti, serve, page):
    store_result(home, "mine", 0, board=CLEAR_BOARD)
    url = serve("web")
    page.set_extra_http_headers({"X-Forwarded-For": "127.0.0.1"})
    page.goto(f"{url}/overview")
    page.get_by_text("Make a report").click()
    expect(page.get_by_text("has no sign-in")).to_be_visible()
    expect(page.get_by_role("button", name="Write the report")).to_have_count(0)
    page.goto(f"{url}/datasets?dataset=toy")
    expect(page.get_by_text("has no sign-in")).to_be_visible()
    expect(page.get_by_text("No problem found")).to_be_visible()
    expect(page.locator("canvas[data-drawn]")).to_have_count(0)
    for name, expected_text in [("leaderboard", "mine"), ("models", "Run 1: train, done")]:
        page.goto(f"{url}/{name}")
        expect(page.get_by_text(expected_text).first).to_be_attached()
        expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        expect(page.get_by_text("Your access is read-only")).to_have_count(0)


def test_reading_requires_allowed_user_by_default(home, synthetic_kitti, provider, sign_in_port, serve, page):
    sign_in_path = home.directory / "sign-in.toml"
    sign_in_path.write_text(sign_in_path.read_text().replace("allow_anonymous_read = true", ""))
    store_result(home, "confidential", 0)
    url = serve("web", port=sign_in_port)
    for email, expected_text in [("other@example.org", "you have no access"), ("allowed@example.org", "confidential")]:
        provider.user = {"email": email}
        page.context.clear_cookies()
        page.goto(f"{url}/runs")
        expect(page.get_by_text("Sign in to use this dashboard")).to_be_visible()
        expect(page.get_by_text("confidential")).to_have_count(0)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        go_to_page(page, "Runs")
        expect(page.get_by_text(expected_text).first).to_be_visible()


def test_sign_in_grants_writes_only_to_allowed_users_and_uploads_stay_private(
    synthetic_kitti, home, provider, sign_in_port, serve, start_squall, page
):
    store_result(home, "old", 0)
    url = serve("web", port=sign_in_port)

    def sign_in(email, verified=True):
        provider.user = {"email": email, "email_verified": verified}
        page.context.clear_cookies()
        page.goto(f"{url}/runs")
        assert_read_only(page, "Sign in to queue")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        go_to_page(page, "Runs")

    for email, verified in [("stranger@example.org", True), ("allowed@example.org", False)]:
        sign_in(email, verified)
        assert_read_only(page, "is not among the allowed users")
    sign_in("allowed@example.org")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("the model old; its results (1)")).to_be_visible()
    assert list_runs(home)
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("No run yet")).to_be_visible()

    start_squall("worker")
    go_to_page(page, "Inspect")
    upload_file(page, 0, "private.bin", encode_scan(make_synthetic_scan()))
    expect(page.locator("canvas[data-drawn]")).to_be_attached()
    page.goto(page.url)  # a new session, as for anyone who is given the URL
    expect(page.get_by_text("Try a simulated sample")).to_be_visible()
    assert not list(home.directory.rglob("uploads/*"))


def test_sign_out_revokes_other_tabs_and_old_cookies_across_restart(
    synthetic_kitti, home, provider, sign_in_port, start_squall, page
):
    store_result(home, "old", 0)
    provider.user = {"email": "allowed@example.org"}
    url = f"http://127.0.0.1:{sign_in_port}"

    def start_web():
        process = start_squall("web", "--port", sign_in_port)
        wait_until(lambda: is_listening(sign_in_port), 60)
        return process

    def click_button(tab, button, expected_button):
        tab.get_by_role("button", name=button, exact=True).click()
        expect(tab.get_by_role("button", name=expected_button)).to_be_visible()

    web_process = start_web()
    page.goto(f"{url}/runs")
    click_button(page, "Sign in", expected_button="Sign out")
    cookies = page.context.cookies()
    other_tab = page.context.browser.new_page()
    other_tab.context.add_cookies(cookies)
    other_tab.goto(f"{url}/runs")
    click_button(other_tab, "Delete", expected_button="Delete for good")
    click_button(page, "Sign out", expected_button="Sign in")
    # The list refreshes itself, so the button may be removed before the click.
    other_tab.get_by_role("button", name="Delete for good").evaluate_all(
        "buttons => buttons.forEach(button => button.click())"
    )
    expect(other_tab.get_by_role("button", name="Delete")).to_have_count(0)
    assert list_runs(home)

    other_tab.close()
    page.goto("about:blank")
    web_process.terminate()
    web_process.wait()
    start_web()
    page.context.add_cookies(cookies)
    page.goto(f"{url}/runs")
    assert_read_only(page, "Sign in to queue")
    click_button(page, "Sign in", expected_button="Sign out")


def test_sign_in_failure_displays_reason(provider, sign_in_port, serve, page):
    url = serve("web", port=sign_in_port)

    def assert_fails_with(reason):
        page.goto(f"{url}/runs")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Sign-in failed.")).to_contain_text(reason, timeout=20_000)

    provider.user = {"email": "allowed@example.org", "exp": 1}
    assert_fails_with("expired")
    provider.redirect_params = {"error": "access_denied", "error_description": "<b>Not</b> in the lab"}
    assert_fails_with("access_denied. <b>Not</b> in the lab")
    assert "stale" in page.request.get(f"{url}/oauth2callback?code=a&state=unknown").text()
    assert page.request.get(f"{url}/oauth2callback").ok  # a provider's redirect after a sign-out


def test_dashboard_rejects_scan_path_traversal_and_hides_database_password(cluster, synthetic_kitti, serve, page):
    url = serve("up")
    page.goto(f"{url}/inspect?source=Dataset&split=toy:val&scan=../00/000000")
    expect(page.get_by_text("toy:val has no scan '../00/000000'")).to_be_visible()
    with cluster.postgres.simulate_outage():
        go_to_page(page, "Leaderboard")
        expect(page.get_by_text("The database cannot be used")).to_be_visible()
        assert "hunter2" not in page.content()
