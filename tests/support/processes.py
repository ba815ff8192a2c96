"""Find and wait for the processes that `squall worker` or `squall up` has started."""

from contextlib import suppress

import psutil

from tests.support.runs import wait_until


def list_descendants(parent):
    return psutil.Process(parent.pid).children(recursive=True)


def find_descendants(parent, *arguments):
    """Return the descendants whose command line contains all `arguments`, such as "workers.execution" and "runs"."""
    matches = []
    for process in list_descendants(parent):
        with suppress(psutil.Error):
            if set(arguments) <= set(process.cmdline()):
                matches.append(process)
    return matches


def wait_for_job_process(parent):
    """Return the descendant that executes the jobs of the runs queue, once it has started."""
    return wait_until(lambda: find_descendants(parent, "workers.execution", "runs"))[0]


def wait_for_exit(processes, timeout_seconds=20):
    """Return True once all `processes` have exited. Fail the test on timeout."""

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    return wait_until(lambda: not any(map(is_running, processes)), timeout_seconds)
