"""Time the Inspect page in a real browser. Usage: python -m benchmarks.inspect_page SEQUENCE [UPLOADS]

SEQUENCE is a directory with SemanticKITTI scans in it. Chromium draws in software, on the same cores.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from playwright.sync_api import Page
from sqlalchemy import select

from benchmarks.timing import (
    create_temporary_home,
    measure_seconds,
    open_browser,
    print_timing,
    run_squall,
    serve_dashboard,
    wait_for_expression,
)
from db import schema
from db.home import Home
from db.repositories.jobs import SCANS_QUEUE
from tests.support.processes import find_descendants
from workers.queue.jobs import cancel_job, list_runs

VIEWER_EXPRESSION = "document.querySelector('.st-key-viewer [data-testid=stBidiComponentIsolated]')?.shadowRoot"
DRAWN_SCENE_EXPRESSION = f"{VIEWER_EXPRESSION}?.querySelector('canvas')?.dataset.drawn"
WAIT_FOR_PAINT_SCRIPT = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def time_redraw(page: Page, action: Callable[..., object], *arguments: object, pause_ms: int = 400) -> float:
    """Pause, call `action(*arguments)`, and return the seconds until the viewer has painted a different scene."""
    page.wait_for_timeout(pause_ms)
    previous_scene = page.evaluate(f"{DRAWN_SCENE_EXPRESSION} ?? ''")

    def run_and_wait() -> None:
        action(*arguments)
        wait_for_expression(page, f"({DRAWN_SCENE_EXPRESSION} ?? {previous_scene!r}) !== {previous_scene!r}")
        page.evaluate(WAIT_FOR_PAINT_SCRIPT)

    return measure_seconds(run_and_wait)


def query_job_durations(home: Home, start_column: str, end_column: str) -> list[float]:
    """Return the seconds between two timestamp columns, for each job of the scans queue."""
    duration = schema.jobs.c[end_column] - schema.jobs.c[start_column]
    with home.transaction() as connection:
        return list(connection.scalars(select(duration).filter_by(queue=SCANS_QUEUE)))


def format_memory_usage(server: subprocess.Popen[bytes]) -> str:
    """Return the resident memory of the web server and of the job process for uploads that `server` started."""
    web_bytes = find_descendants(server, "app.web.server")[0].memory_info().rss
    job_bytes = find_descendants(server, "workers.execution", SCANS_QUEUE)[0].memory_info().rss
    return f"web {web_bytes // 10**6} MB, job process {job_bytes // 10**6} MB"


def main() -> None:
    scan_paths = cycle(sorted(Path(sys.argv[1]).rglob("*.bin")))
    upload_count = int(sys.argv[2]) if sys.argv[2:] else 200
    with create_temporary_home() as directory, serve_dashboard() as (url, server), open_browser() as page:
        home = Home()
        page.goto(f"{url}/inspect")
        time.sleep(8)
        file_input = page.locator("input[type=file]").first

        def time_uploads(repeat_count: int, pause_ms: int = 400) -> list[float]:
            return [
                time_redraw(page, file_input.set_input_files, next(scan_paths), pause_ms=pause_ms)
                for _ in range(repeat_count)
            ]

        print_timing("the first upload", time_uploads(1))
        print_timing("upload to image", time_uploads(9))
        print_timing("of which the job waited for", query_job_durations(home, "created_at", "started_at"))
        print_timing("and ran for", query_job_durations(home, "started_at", "finished_at"))
        layer_menu = page.get_by_label("Colour pane 1 by")
        print_timing(
            "recolour",
            [time_redraw(page, layer_menu.select_option, layer) for layer in ["Height", "Entropy", "Prediction"] * 3],
        )
        page.get_by_role("combobox", name="What if there were").click()
        durations = [time_redraw(page, page.get_by_role("option", name="fog", exact=True).click)]
        durations += [time_redraw(page, page.get_by_role("slider").press, "ArrowRight") for _ in range(4)]
        print_timing("simulated weather", durations)
        page.goto(f"{url}/inspect")
        large_paths = [directory / f"{index}.bin" for index in range(3)]
        for path in large_paths:
            path.write_bytes(b"".join(next(scan_paths).read_bytes() for _ in range(10)))
        print_timing(
            "upload to image, with ten times the points",
            [time_redraw(page, file_input.set_input_files, path) for path in large_paths],
        )

        run_squall("train", "--method=dguil", "--source=streets", "--target=streets", "--set=steps=99999", "--queue")
        while not (training_job := list_runs(home)[0]).done:
            time.sleep(0.2)
        print_timing("upload to image, while a run trains", time_uploads(9))
        cancel_job(home, training_job.id)
        for uploaded_count in range(50, upload_count + 1, 50):
            time_uploads(50, pause_ms=0)
            print(f"  after {uploaded_count} more uploads: {format_memory_usage(server)}", flush=True)


if __name__ == "__main__":
    main()
