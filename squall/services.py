"""Starting and probing workers: the operations that `app` may call."""

# ruff: noqa: F401

from db.repositories.methods import list_stored_methods
from workers.processes.children import start_module, watch_parent
from workers.processes.discovery import (
    get_available_backbones,
    get_available_methods,
    survey_devices,
    time_training_step,
)
from workers.processes.supervisor import iterate_worker_commands, supervise_processes
