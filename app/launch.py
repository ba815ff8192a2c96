"""The entry point of the `squall` command."""

import sys

from engine.common.startup import suspend_gc_for_imports
from engine.common.terminal import guard_terminal


def main() -> None:
    """Start the job process, if the command needs one, and then import and run the command."""
    guard_terminal()
    with suspend_gc_for_imports():
        from squall.prespawn import prespawn_job_process

        prespawn_job_process(sys.argv[1:])
        from app.cli.main import run_cli
    run_cli()
