"""Starting and stopping child interpreters."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from db.settings import Settings
from engine.methods import METHODS
from engine.networks import BACKBONES

# Each training step frees and allocates the same large buffers. By default, glibc would return them to the system and
# page-fault them in again, and its caches of small chunks would fragment the heap between them.
_MALLOC_TUNABLES = {"mmap_threshold": 1 << 30, "trim_threshold": 1 << 32, "tcache_count": 0, "mxfast": 0, "hugetlb": 1}
MALLOC_VARIABLES = {
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC_TUNABLES.items())
}
# OpenMP threads spin at a barrier. On a loaded machine, that takes the core from the thread that they wait for.
_OPENMP_VARIABLES = {"GOMP_SPINCOUNT": "300"}


def start_module(
    settings: Settings, module: str, *arguments: str, variables: dict[str, str] | None = None, **popen_options: Any
) -> subprocess.Popen[bytes]:
    """Start `python -m module` in the home directory, with the extra environment `variables`, and return it.

    The option -P stops a user's app.py or db.py from shadowing Squall's packages. The child leads a new process group,
    so that `kill_process_group` also stops its descendants.
    """
    environment = dict(os.environ) | (variables or {}) | settings.to_environment()
    for plugin_kind in (METHODS, BACKBONES):
        environment[plugin_kind.environment_variable] = os.pathsep.join(map(str, plugin_kind.list_user_files()))
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(
        command, cwd=settings.home, env=environment, process_group=0, stdin=subprocess.PIPE, **popen_options
    )


def start_job_process(settings: Settings, arguments: list[str], variables: dict[str, str]) -> subprocess.Popen[bytes]:
    """Start the job process and return it. Its stdout goes to stderr, since this process's may be reserved for JSON."""
    defaults = {name: value for name, value in (MALLOC_VARIABLES | _OPENMP_VARIABLES).items() if name not in os.environ}
    return start_module(
        settings, "workers.execution", *arguments, variables=defaults | variables, stdout=sys.__stderr__, bufsize=0
    )


def kill_process_group(process: subprocess.Popen[bytes]) -> None:
    """Kill a child of `start_module` and its descendants, and wait for the child to exit."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(BrokenPipeError):
        assert process.stdin
        process.stdin.close()
    process.wait()


def watch_parent(on_line: Callable[[str], None] = lambda _: None, exit_signal: int = signal.SIGKILL) -> None:
    """In a child of `start_module`, start a thread that passes each line of standard input to `on_line`.

    When the input closes, as it does however the parent exits, it sends `exit_signal` to the child's process group.
    """

    def read_lines() -> None:
        # A fork of this process would inherit the held lock of sys.stdin and hang, so the descriptor is duplicated.
        with os.fdopen(os.dup(0), "rb", buffering=0) as pipe:
            for line in pipe:
                on_line(line.decode())
        os.killpg(os.getpid(), exit_signal)

    threading.Thread(target=read_lines, daemon=True).start()
