"""The parent's side of the job process. Workers and foreground commands both supervise jobs through it."""

import errno
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from db.home import Home
from db.repositories.jobs import RUNS_QUEUE, SCANS_QUEUE, JobState
from db.repositories.leases import Lease, LeaseLostError
from workers.processes.children import kill_process_group, start_job_process
from workers.processes.prespawn import pop_prespawned_process
from workers.queue.jobs import find_job
from workers.scheduling.attempts import fail_job, record_crash, release_job
from workers.scheduling.capabilities import Device

# The polling interval is 2% of the job's elapsed time, within these limits, since polling slows a long job.
MIN_POLL_SECONDS = 0.03
MAX_POLL_SECONDS = 0.2
BACKGROUND_NICENESS = 10


class JobProcess:
    """A child process that runs jobs one at a time.

    It reads leases from its standard input and exits when that closes, which includes the death of the parent.
    """

    def __init__(self, home: Home, queue: str | None = None, device: Device | None = None) -> None:
        """A worker passes its `queue` and `device`; a foreground command passes neither."""
        self.home = home
        self._queue = queue
        self._device = device
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> JobProcess:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> subprocess.Popen[bytes]:
        """Start the process unless it is running, and return it."""
        if self._process is None or self._process.poll() is not None:
            self.stop()  # the children of a dead process may still be running
            self._process = pop_prespawned_process() or start_job_process(
                self.home.settings,
                [self._queue] if self._queue else [],
                get_gpu_variables(self._device.device) if self._device else {},
            )
            if self._queue == RUNS_QUEUE:  # uploads and the dashboard have priority
                os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + BACKGROUND_NICENESS)
        return self._process

    def stop(self) -> None:
        """Kill the process and its descendants."""
        if self._process is not None:
            kill_process_group(self._process)
            self._process = None

    def run(self, lease: Lease, stop_event: threading.Event, on_poll: Callable[[], None] = lambda: None) -> None:
        """Run the job and renew `lease` until the attempt ends. Setting `stop_event` queues the job again."""
        process = self.start()
        started_at = time.monotonic()
        renewed_at = started_at
        stall_detector = _StallDetector(lease)
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(f"{lease.job_id} {lease.token}\n".encode())
        with suppress(LeaseLostError):
            while lease.is_held():
                poll_seconds = min(max((time.monotonic() - started_at) / 50, MIN_POLL_SECONDS), MAX_POLL_SECONDS)
                if process.poll() is not None:
                    record_crash(lease, _format_crash(process.returncode))
                elif stop_event.wait(poll_seconds):
                    release_job(lease)
                elif time.monotonic() - renewed_at > lease.renew_seconds:
                    lease.renew()
                    stall_detector.poll()
                    renewed_at = time.monotonic()
                on_poll()
        job = find_job(lease.home, lease.job_id)
        # A failed run may leave its device in any state, but a bad upload must not cost the next one a cold start.
        reusable_states = (JobState.DONE, JobState.FAILED) if self._queue == SCANS_QUEUE else (JobState.DONE,)
        if job is None or job.token != lease.token or job.state not in reusable_states:
            self.stop()


class _StallDetector:
    """Fails a job whose progress does not change, since the lease of a hung process would be renewed for ever."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._last_progress = ("", 0)
        self._changed_at = time.monotonic()

    def poll(self) -> None:
        """Fail the job if its progress has not changed for `stall_seconds`."""
        job = find_job(self._lease.home, self._lease.job_id)
        if job is None:
            return
        timeout_seconds = self._lease.home.settings.stall_seconds
        if not job.total or self._last_progress != (job.stage, job.done):
            self._last_progress = (job.stage, job.done)
            self._changed_at = time.monotonic()
        elif time.monotonic() - self._changed_at > timeout_seconds:
            fail_job(
                self._lease,
                f"Run {job.id} made no progress for {timeout_seconds:g} s, at {job.stage}: {job.done:,} of "
                f"{job.total:,}. Retry resumes from its last checkpoint. "
                "If it is only slow, raise SQUALL_STALL_SECONDS.",
            )


def get_gpu_variables(device: str) -> dict[str, str]:
    """Return the environment that hides every GPU but `device`, whose index counts this process's visible GPUs."""
    index = device.partition(":")[2]
    if not index:
        return {}
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible_devices.split(",")[int(index)].strip() if visible_devices else index}


def _format_crash(return_code: int) -> str:
    cause = f"exit code {return_code}" if return_code >= 0 else signal.Signals(-return_code).name
    if return_code == errno.ENOSPC:
        cause += ", since the disk is full where the database is stored"
    if return_code == -signal.SIGKILL:
        cause += ", which is how the system stops a process when memory runs out"
    return f"The job's process died ({cause})."
