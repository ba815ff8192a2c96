"""Starting a command's job process before the command has loaded, so that the imports of the two overlap."""

import subprocess
from contextlib import suppress

from db.settings import read_settings
from engine.common.errors import SquallError
from workers.processes.children import start_job_process

# Commands that run a job of the same kind. They are listed here because importing the registry would delay the start.
PRESPAWN_COMMANDS = ("train", "evaluate", "score", "predict", "segment", "triage")
_prespawned_processes: list[subprocess.Popen[bytes]] = []


def prespawn_job_process(arguments: list[str]) -> None:
    """Start a job process if the command line `arguments` will run a job. An unused process exits with its parent."""
    if arguments and arguments[0] in PRESPAWN_COMMANDS and not {"--queue", "--help"}.intersection(arguments):
        with suppress(SquallError, OSError):  # the command gets the same error, and reports it
            _prespawned_processes.append(start_job_process(read_settings({}), arguments[:1], {}))


def pop_prespawned_process() -> subprocess.Popen[bytes] | None:
    """Return the prespawned process once, or None if there is none."""
    return _prespawned_processes.pop() if _prespawned_processes else None
