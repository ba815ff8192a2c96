"""A Celery worker for one queue and device. It claims the jobs that it can run, and supervises one at a time."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from celery.signals import worker_shutting_down

from db.garbage import collect_garbage
from db.home import Home
from db.repositories.datasets import list_datasets
from db.repositories.jobs import RUNS_QUEUE, SCANS_QUEUE, delete_expired_jobs
from db.repositories.models import list_model_files
from db.repositories.plugins import find_missing_plugins
from db.repositories.workers import delete_workers, record_worker_heartbeat
from engine.common.terminal import guard_terminal
from engine.datasets.layout import has_files
from engine.methods import find_method_files
from engine.methods.versioning import compute_code_digest
from engine.networks import find_backbone_files
from workers.errors import format_expected_error
from workers.job_definition import JobSpec
from workers.jobs.registry import get_requirements
from workers.processes.broker import (
    TASK_NAME,
    declare_queue,
    delete_delivered_messages,
    get_celery_app,
    send_job_message,
    set_polling_interval,
)
from workers.processes.children import watch_parent
from workers.processes.job_process import JobProcess
from workers.queue.jobs import Job
from workers.scheduling.attempts import claim_job, fail_abandoned_jobs, iterate_claimable_jobs
from workers.scheduling.capabilities import Capabilities, Device
from workers.scheduling.shards import StealCandidate, finish_steal_job, iterate_steal_candidates, start_steal_job

POLL_SECONDS = 2.0
HEARTBEAT_TIMEOUT_SECONDS = 5 * POLL_SECONDS
CLEANUP_SECONDS = 300.0
SCAN_JOB_RETENTION_SECONDS = 24 * 3600.0


class Worker:
    """The database decides which job runs next. A broker message only wakes the worker."""

    def __init__(self, home: Home, queue: str, device: Device) -> None:
        self.home = home
        self.queue = queue
        self.device = device
        self.name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
        self._method_files = find_method_files()
        self._backbone_files = find_backbone_files()
        self._unstealable_run_ids: set[int] = set()  # runs in which a steal job of this worker scored nothing
        self._job_process = JobProcess(home, queue, device)
        self._busy_lock = threading.Lock()
        self._stop_event = threading.Event()

    def detect_capabilities(self, dataset_directories: Iterable[str]) -> Capabilities:
        """Return the worker's current capabilities. Only `dataset_directories` are tested for access."""
        unreadable_paths = {
            name: path
            for name, model_file in list_model_files(self.home).items()
            for path in model_file.paths
            if not os.access(path, os.R_OK)
        }
        return Capabilities(
            device=self.device,
            methods=tuple(self._method_files),
            backbones=tuple(self._backbone_files),
            folders=tuple(filter(has_files, dataset_directories)),
            missing_models=unreadable_paths | find_missing_plugins(self.home, self._method_files, self._backbone_files),
        )

    def find_unmet_requirement(self, spec: JobSpec) -> str | None:
        """Return a requirement of `spec` that this worker does not meet, or None if it can run the job."""
        requirements = get_requirements(spec)
        return self.detect_capabilities(requirements.dataset_directories).find_unmet_requirement(requirements)

    def find_next_job(self) -> Job | None:
        """Return the oldest claimable job that this worker can run, or None."""
        jobs = iterate_claimable_jobs(self.home, self.queue)
        return next((job for job in jobs if not self.find_unmet_requirement(job.spec)), None)

    def serve(self) -> None:
        """Consume broker messages until the process receives SIGTERM or SIGINT."""
        app = get_celery_app(self.home)

        @app.task(name=TASK_NAME)
        def handle_message(job_id: int) -> None:
            with _log_expected_errors(f"{self.name} will keep trying."):
                self._run_jobs()

        worker_shutting_down.connect(lambda **_: self._stop_event.set(), weak=False)
        set_polling_interval(0.03 if self.queue == SCANS_QUEUE else 0.3)
        declare_queue(self.home, self.name)
        if self.queue == SCANS_QUEUE:
            self._job_process.start()
        threading.Thread(target=self._poll_until_stopped, daemon=True).start()
        app.Worker(
            hostname=self.name,
            queues=[self.name],
            pool="threads",
            concurrency=1,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        delete_workers(self.home, self.name)

    def _run_jobs(self) -> None:
        """Run claimable jobs, oldest first, until none is left. Then steal shards from one run of another worker."""
        with self._busy_lock:
            try:
                self._run_claimable_jobs()
                self._steal_shards()
            except Exception:
                self._job_process.stop()  # its lease is no longer renewed
                raise
            if self.queue == RUNS_QUEUE:
                self._job_process.stop()  # frees its memory
            elif not self._stop_event.is_set():
                self._job_process.start()

    def _run_claimable_jobs(self) -> None:
        loaded_digests = self._compute_plugin_digests()
        while not self._stop_event.is_set() and (job := self.find_next_job()):
            current_digests = self._compute_plugin_digests()
            if current_digests != loaded_digests:
                self._job_process.stop()  # it may have imported a method that has been edited since
                loaded_digests = current_digests
            if lease := claim_job(self.home, job.id, self.name):
                self._job_process.run(lease, self._stop_event)

    def _compute_plugin_digests(self) -> list[str]:
        if self.queue != RUNS_QUEUE:
            return []
        files = (*self._method_files.values(), *self._backbone_files.values())
        return [compute_code_digest(file) for file in files if file.path.is_file()]

    def _find_steal_candidate(self) -> StealCandidate | None:
        if self.queue != RUNS_QUEUE:
            return None
        for candidate in iterate_steal_candidates(self.home, self.name, self.device):
            if candidate.run.id not in self._unstealable_run_ids and not self.find_unmet_requirement(candidate.spec):
                return candidate
        return None

    def _steal_shards(self) -> None:
        if not self._stop_event.is_set() and (candidate := self._find_steal_candidate()):
            lease = start_steal_job(self.home, candidate, self.name)
            self._job_process.run(lease, self._stop_event)
            if not finish_steal_job(lease, candidate.run.id, self.name):
                self._unstealable_run_ids.add(candidate.run.id)

    def _poll(self) -> None:
        """Record a heartbeat, and send this worker a message if it is idle and has work, in case one was lost."""
        directories = {dataset.path for dataset in list_datasets(self.home).values() if dataset.path}
        capabilities = self.detect_capabilities(directories).model_dump(mode="json")
        record_worker_heartbeat(self.home, self.name, self.queue, capabilities, HEARTBEAT_TIMEOUT_SECONDS)
        fail_abandoned_jobs(self.home)
        if self._busy_lock.locked():  # messages would accumulate behind a long run
            return
        if job := self.find_next_job():
            send_job_message(self.home, job.id, self.name)
        elif candidate := self._find_steal_candidate():
            send_job_message(self.home, candidate.run.id, self.name)

    def _poll_until_stopped(self) -> None:
        next_cleanup_at = 0.0
        last_error_message = None
        while not self._stop_event.is_set():
            try:
                self._poll()
                # Each machine has exactly one worker of the scans queue.
                if self.queue == SCANS_QUEUE and time.monotonic() >= next_cleanup_at:
                    next_cleanup_at = time.monotonic() + CLEANUP_SECONDS
                    _delete_expired_data(self.home)
                last_error_message = None
            except Exception as error:
                error_message = format_expected_error(error) or type(error).__name__
                if error_message != last_error_message:
                    logging.warning("%s will keep trying. %s `squall doctor` says more.", self.name, error_message)
                last_error_message = error_message
            self._stop_event.wait(POLL_SECONDS)


@contextmanager
def _log_expected_errors(prefix: str, exit_code: int | None = None) -> Iterator[None]:
    """Log an error that is no bug, such as a full disk, in one line. Then exit if `exit_code` is given."""
    try:
        yield
    except Exception as error:
        if not (reason := format_expected_error(error)):
            raise
        logging.warning("%s %s", prefix, reason)
        if exit_code is not None:
            sys.exit(exit_code)


def _delete_expired_data(home: Home) -> None:
    delete_delivered_messages(home)
    delete_workers(home)
    delete_expired_jobs(home, SCAN_JOB_RETENTION_SECONDS)
    collect_garbage(home)


def main() -> None:
    """Run a worker. The arguments are its queue and the JSON of its Device."""
    guard_terminal()
    watch_parent(exit_signal=signal.SIGTERM)
    home = Home()
    with home.retry_connections(), _log_expected_errors("A worker stopped.", exit_code=1):
        Worker(home, sys.argv[1], Device.model_validate_json(sys.argv[2])).serve()


if __name__ == "__main__":
    main()
