"""Tiny runs on four workers, under random kills, cancellations, retries and deletions, with browsers reading.

Usage: python -m benchmarks.soak [sqlite|cluster]

It exits with 1 if a run was lost or duplicated, an artifact is orphaned, a page shows an error or the database was
locked.
"""

import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from playwright.sync_api import Page
from sqlalchemy import func, select

from benchmarks.timing import SQUALL, create_temporary_home, find_free_port, is_listening, open_browser
from db import schema
from db.garbage import collect_garbage
from db.home import Home
from db.repositories.jobs import ACTIVE_STATES, JobState
from squall.datasets.registration import add_dataset
from squall.runs.deletion import delete_run
from tests.support.processes import find_descendants, list_descendants
from tests.support.runs import build_tiny_spec, list_artifact_keys
from tests.support.scans import write_kitti
from tests.support.servers import run_servers
from workers.processes.submit import queue_job, retry_job
from workers.queue.jobs import cancel_jobs, list_runs

WORKER_COUNT = 4
RUN_COUNT = 200
KILL_COUNT = 50
SESSION_COUNT = 20
USER_ACTION_COUNT = 30
PAGE_PATHS = ("runs", "", "?view=Classes", "studies")
ENVIRONMENT = {
    "SQUALL_LEASE_SECONDS": "20",
    "SQUALL_CHECKPOINT_SECONDS": "1",
    "OMP_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}


def kill_at_random(
    home: Home,
    workers: list[subprocess.Popen[bytes]],
    start_worker: Callable[[], subprocess.Popen[bytes]],
    kill_counts: Counter[str],
) -> None:
    """Kill job processes, workers or whole process trees, one per few finished runs, so that kills span the test."""
    rng = random.Random(0)
    while kill_counts.total() < KILL_COUNT and list_runs(home, 1, ACTIVE_STATES):
        time.sleep(rng.uniform(0, 0.6))
        if len(list_runs(home, states=(JobState.DONE,))) <= kill_counts.total() * 0.85 * RUN_COUNT / KILL_COUNT:
            continue
        index = rng.randrange(WORKER_COUNT)
        scope = rng.choices(["job process", "worker", "process tree"], [6, 3, 1])[0]
        job_processes = find_descendants(workers[index], "workers.execution", "runs")
        if not job_processes:
            continue
        processes_by_scope = {
            "job process": job_processes,
            "worker": find_descendants(workers[index], "workers.processes.worker", "runs"),
            "process tree": [*list_descendants(workers[index]), workers[index]],
        }
        for process in processes_by_scope[scope]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if scope == "process tree":
            workers[index] = start_worker()
        kill_counts[scope] += 1


def simulate_user_actions(home: Home, action_counts: Counter[str]) -> None:
    """Cancel and retry random runs, or delete running or finished ones and queue them again."""
    rng = random.Random(1)
    while action_counts.total() < USER_ACTION_COUNT and list_runs(home, 1, ACTIVE_STATES):
        time.sleep(rng.uniform(0, 1))
        finished_jobs = list_runs(home, states=(JobState.DONE,))
        if len(finished_jobs) <= action_counts.total() * 0.8 * RUN_COUNT / USER_ACTION_COUNT:
            continue
        action = rng.choice(["retried", "deleted while running", "deleted when done"])
        if action == "deleted when done":
            job = rng.choice(finished_jobs)
        else:
            running_jobs = list_runs(home, states=(JobState.RUNNING,))
            if not running_jobs:
                continue
            job = rng.choice(running_jobs)
            if not cancel_jobs(home, [job.id]):
                continue
        if action == "retried":
            retry_job(home, job.id)
        else:
            delete_run(home, job.id)
            queue_job(home, job.name, job.spec)
        action_counts[action] += 1


def check_pages_until_done(home: Home, pages: list[Page]) -> tuple[int, int]:
    """Poll the self-refreshing `pages` until no run is active. Return the check count and the error count."""
    check_count = 0
    error_count = 0
    while list_runs(home, 1, ACTIVE_STATES):
        for page in pages:
            error_texts = page.locator("[data-testid=stException], [data-testid=stAlertContentError]").all_inner_texts()
            check_count += 1
            error_count += bool(error_texts)
        time.sleep(5)
    return check_count, error_count


def run_soak_test(home: Home, directory: Path, log_path: Path) -> bool:
    """Run the soak test with the processes' output in `log_path`, and return whether it passed."""
    add_dataset(home, "toy", write_kitti(directory / "toy"), "semantickitti")
    with ExitStack() as stack:
        log_file = stack.enter_context(log_path.open("w"))

        def start_squall(*arguments: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen([SQUALL, *arguments], stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        port = find_free_port()
        start_squall("web", f"--port={port}")
        while not is_listening(port):
            time.sleep(0.2)
        browser = stack.enter_context(open_browser("--disable-gpu")).context.browser
        pages = [browser.new_page(viewport={"width": 500, "height": 300}) for _ in range(SESSION_COUNT)]
        for index, page in enumerate(pages):
            page.goto(f"http://127.0.0.1:{port}/{PAGE_PATHS[index % len(PAGE_PATHS)]}")
            page.wait_for_selector("h2")
        # Lower the priority of the browser and the dashboard, which would otherwise starve the job processes.
        for process in psutil.Process().children(recursive=True):
            if "postgres" not in process.name():
                for thread in process.threads():
                    os.setpriority(os.PRIO_PROCESS, thread.id, 19 if "chrom" in process.name() else 10)
        spec = build_tiny_spec(home, steps=4)
        start_time = time.monotonic()
        kill_counts = Counter[str]()
        action_counts = Counter[str]()
        for seed in range(RUN_COUNT):
            training = spec.training.model_copy(update={"seed": seed})
            queue_job(home, f"run {seed}", spec.model_copy(update={"training": training}))
        workers = [start_squall("worker") for _ in range(WORKER_COUNT)]
        kill_thread = threading.Thread(
            target=kill_at_random, args=(home, workers, lambda: start_squall("worker"), kill_counts), daemon=True
        )
        user_thread = threading.Thread(target=simulate_user_actions, args=(home, action_counts), daemon=True)
        kill_thread.start()
        user_thread.start()
        check_count, error_count = check_pages_until_done(home, pages)
        kill_thread.join()
        user_thread.join()
        minutes = (time.monotonic() - start_time) / 60
        print(f"User actions: {dict(action_counts)}.")
        print(f"{RUN_COUNT} runs on {WORKER_COUNT} workers in {minutes:.1f} min. Kills: {dict(kill_counts)}.")
    return _report_outcome(home, log_path, check_count, error_count)


def _report_outcome(home: Home, log_path: Path, check_count: int, error_count: int) -> bool:
    runs = list_runs(home)
    with home.transaction() as connection:
        count_by_model = select(func.count()).select_from(schema.results).group_by(schema.results.c.model_id)
        result_counts = connection.scalars(count_by_model).all()
        log_lines = connection.scalars(select(schema.log_lines.c.text)).all()
    lost_count = RUN_COUNT - min(len(result_counts), sum(job.state == JobState.DONE for job in runs))
    duplicate_count = sum(result_counts) - len(result_counts)
    lock_error_count = "".join([log_path.read_text(), *log_lines]).count("database is locked")
    print(f"Lost: {lost_count}. Duplicated: {duplicate_count}. Database is locked: {lock_error_count}.")
    print(f"Pages with an error: {error_count} of {check_count}.")
    print(f"Attempts: {dict(sorted(Counter(job.attempts for job in runs).items()))}.")
    print(f"Failures: {[job.error for job in runs if job.error]}.")
    # The starter, and a checkpoint and a result for each run. Workers collect garbage only every five minutes.
    expected_file_count = 1 + 2 * RUN_COUNT
    orphan_count_before = len(list_artifact_keys(home, "")) - expected_file_count
    collect_garbage(home)
    orphan_count = len(list_artifact_keys(home, "")) - expected_file_count
    print(f"Orphaned artifacts: {orphan_count}, and {orphan_count_before} before the last garbage collection.")
    return not (lost_count or duplicate_count or lock_error_count or error_count or orphan_count)


def main() -> None:
    with create_temporary_home() as directory, ExitStack() as stack:
        if sys.argv[1:] == ["cluster"]:
            os.environ.update(stack.enter_context(run_servers()).create_environment())
        os.environ.update(ENVIRONMENT)
        sys.exit(not run_soak_test(Home(), directory, directory / "log"))


if __name__ == "__main__":
    main()
