"""Time sharded evaluation with a model that only sleeps. Usage: python -m benchmarks.long_evaluations [memory]"""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import SQUALL, create_temporary_home, run_squall
from db.home import Home
from db.repositories.jobs import ACTIVE_STATES, RUNS_QUEUE, get_job_log
from engine.networks.compute import Compute
from squall.runs.requests import build_evaluate_spec
from workers.processes.submit import queue_job, run_foreground_job
from workers.queue.jobs import Job, get_job
from workers.scheduling.matching import list_live_workers

SLEEP_SECONDS = 0.25
MODEL_SOURCE = """import time
import numpy as np

def segment(points):
    time.sleep(SECONDS * (len(points) == 500))
    return np.zeros(len(points), int)
"""


def write_scans(sequence: Path, scan_count: int) -> None:
    """Write random scans of 500 points, all labelled as cars, into the directory `sequence`."""
    rng = np.random.default_rng(0)
    for name in ("velodyne", "labels"):
        (sequence / name).mkdir(parents=True)
    for index in range(scan_count):
        points = rng.random((500, 4), np.float32) * np.array([30, 30, 3, 1], np.float32)
        points.tofile(sequence / f"velodyne/{index:06d}.bin")
        np.full(500, 10, "<u4").tofile(sequence / f"labels/{index:06d}.label")


def time_run(home: Home, worker_count: int) -> float:
    """Start `worker_count` workers, and return the seconds from queueing an evaluation until it finishes."""
    with ExitStack() as stack:
        for _ in range(worker_count):
            process = stack.enter_context(subprocess.Popen([SQUALL, "worker"], stdin=subprocess.DEVNULL))
            stack.callback(process.terminate)
        while sum(worker.queue == RUNS_QUEUE for worker in list_live_workers(home)) < worker_count:
            time.sleep(0.5)
        time.sleep(3 * worker_count)  # each also warms up a process for uploads
        job = queue_job(home, "sleeper", build_evaluate_spec(home, "sleeper", ["synthetic"], [], Compute()))
        while (job := get_job(home, job.id)).state in ACTIVE_STATES:
            time.sleep(0.2)
    print(*(text for _, text in get_job_log(home, job.id)), sep="\n")
    assert job.finished_at and job.state == "done", job.error
    return job.finished_at - job.created_at


def measure_memory(home: Home) -> None:
    """Print the job process's resident memory early in, late in and after an evaluation under every condition."""
    megabytes_by_pass = {}

    def record_memory(job: Job) -> None:
        if job.done:
            megabytes_by_pass[job.done] = sum(child.memory_info().rss for child in psutil.Process().children()) / 1e6

    run_foreground_job(
        home, "sleeper", build_evaluate_spec(home, "sleeper", ["synthetic"], ["all"], Compute()), record_memory
    )
    passes = sorted(megabytes_by_pass)
    early, late, last = passes[len(passes) // 10], passes[-2], passes[-1]
    print(
        f"{megabytes_by_pass[early]:.0f} MB after {early:,}, {megabytes_by_pass[late]:.0f} MB after {late:,} passes, "
        f"and {megabytes_by_pass[last]:.0f} MB once all {last:,} are summed."
    )


def main() -> None:
    is_memory_benchmark = sys.argv[1:] == ["memory"]
    scan_count = 4071 if is_memory_benchmark else 1200  # 4,071 is the size of SemanticKITTI's validation split
    with create_temporary_home() as directory:
        write_scans(directory / "scans/08", scan_count)
        model_path = directory / "sleeper.py"
        model_path.write_text(MODEL_SOURCE.replace("SECONDS", "0" if is_memory_benchmark else str(SLEEP_SECONDS)))
        run_squall("dataset", "add", "synthetic", directory / "scans", "--kind=semantickitti")
        run_squall("model", "add", "sleeper", model_path)
        if is_memory_benchmark:
            measure_memory(Home())
            return
        one_worker_seconds = time_run(Home(), 1)
        four_worker_seconds = time_run(Home(), 4)
    sleep_seconds = scan_count * SLEEP_SECONDS
    overhead = one_worker_seconds / sleep_seconds - 1
    speedup = one_worker_seconds / four_worker_seconds
    print(f"The model sleeps {sleep_seconds:.0f} s. One worker takes {one_worker_seconds:.1f} s, {overhead:.1%} more.")
    print(f"Four workers take {four_worker_seconds:.1f} s, and are {speedup:.2f} times as fast.")


if __name__ == "__main__":
    main()
