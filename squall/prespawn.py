"""Starting a job process before the command has loaded: the operations that `app` may call."""

# ruff: noqa: F401

from workers.processes.prespawn import prespawn_job_process
