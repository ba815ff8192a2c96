"""Squall installed from a wheel and run outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.timing import find_free_port, is_listening, open_browser
from engine.datasets import open_dataset
from tests.support.browser import count_pixels, go_to_page, upload_file
from tests.support.runs import wait_until
from tests.support.scans import encode_scan

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_wheel_trains_ranks_and_segments_in_directory_with_spaces_and_shadowing_modules(tmp_path):
    """The new environment uses this one's libraries, but not its copy of Squall."""
    project_directory = tmp_path / "my project"
    project_directory.mkdir()
    for package_name in ("app", "db", "engine", "workers"):
        (project_directory / f"{package_name}.py").write_text("raise SystemExit('shadowed')")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    environment = project_directory / "an env"
    venv.create(environment, symlinks=True)
    subprocess.run([*pip, "--python", environment, "install", "--no-deps", *tmp_path.glob("*.whl")], check=True)
    (next(environment.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    engine_path = subprocess.check_output(
        [environment / "bin/python", "-P", "-c", "import engine; print(engine.__file__)"]
    )
    assert "an env" in engine_path.decode()

    executable = environment / "bin/squall"
    port = find_free_port()
    command = [executable, "up", "--demo", f"--port={port}"]
    with subprocess.Popen(command, cwd=project_directory, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(port))
            with open_browser() as page:
                page.goto(f"http://127.0.0.1:{port}")
                expect(page.locator(".matrix").get_by_role("link", name="source-only")).to_be_visible(timeout=600_000)
                go_to_page(page, "Inspect")
                upload_file(page, 0, "a.bin", encode_scan(open_dataset("streets", "")["val"][0].read()))
                wait_until(lambda: count_pixels(page.locator(".stage"), "road") > 1000)
        finally:
            process.terminate()
    assert (
        json.loads(subprocess.check_output([executable, "leaderboard", "--json"], cwd=project_directory))[0]["miou"]
        > 10
    )
