"""Helpers for the end-to-end benchmarks and tests: a temporary home, commands, a dashboard server and a browser."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

SQUALL = str(Path(sys.executable).with_name("squall"))
WEBGL_FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def measure_seconds(operation: Callable[[], object]) -> float:
    """Return the wall-clock seconds of one call of `operation`."""
    start_time = time.perf_counter()
    operation()
    return time.perf_counter() - start_time


def print_timing(title: str, durations: list[float], note: str = "") -> None:
    """Print the median of `durations`, in seconds, and their range if there are several."""
    range_text = f"({min(durations):.2f}-{max(durations):.2f})" if len(durations) > 1 else ""
    print(f"  {title:58}{median(durations):7.2f} s {range_text} {note}", flush=True)


def run_squall(*arguments: object) -> bytes:
    """Run `squall` and return its stdout. Raises CalledProcessError if it fails."""
    return subprocess.check_output([SQUALL, *map(str, arguments)])


@contextmanager
def create_temporary_home() -> Iterator[Path]:
    """Point SQUALL_HOME into a temporary directory, unset other SQUALL_* settings, and yield that directory."""
    with tempfile.TemporaryDirectory() as directory:
        for name in [name for name in os.environ if name.startswith("SQUALL_")]:
            del os.environ[name]
        os.environ["SQUALL_HOME"] = f"{directory}/home"
        yield Path(directory)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serve_dashboard(command: str = "up") -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Start `squall command` on a free port, and yield its URL and process once it listens or has exited."""
    port = find_free_port()
    with subprocess.Popen([SQUALL, command, f"--port={port}"], stdin=subprocess.DEVNULL) as process:
        try:
            while not is_listening(port) and process.poll() is None:
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.terminate()


@contextmanager
def open_browser(*flags: str) -> Iterator[Page]:
    """Yield a page in headless Chromium. `flags` replace WEBGL_FLAGS."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*(flags or WEBGL_FLAGS), *OFFLINE_FLAGS]
        )
        yield browser.new_page(viewport={"width": 1440, "height": 1000})
        browser.close()


def wait_for_expression(page: Page, expression: str) -> None:
    """Poll the JavaScript `expression` every 10 ms. Playwright's default polling backs off to 500 ms."""
    page.wait_for_function(expression, polling=10, timeout=30_000)


def wait_for_text(page: Page, text: str) -> None:
    wait_for_expression(page, f"document.querySelector('[data-testid=stMain]')?.textContent.includes({text!r})")


def go_to_page(page: Page, name: str) -> None:
    """Click the navigation link `name`, without waiting for the page to load."""
    page.get_by_test_id("stTopNavLink").filter(has_text=name).dispatch_event("click")
