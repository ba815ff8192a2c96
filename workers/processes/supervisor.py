"""Starting the long-lived processes (workers and the dashboard), and restarting those that exit."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from db.home import Home
from db.repositories.jobs import RUNS_QUEUE, SCANS_QUEUE
from engine.common.cores import SLOTS_VARIABLE
from engine.common.errors import SquallError
from workers.processes.children import kill_process_group, start_module
from workers.processes.discovery import get_available_methods, survey_devices
from workers.scheduling.capabilities import Device

ModuleCommand = tuple[str, ...]  # a module's name and its arguments

STOP_TIMEOUT_SECONDS = 8
STARTUP_SECONDS = 30  # an exit with a positive code within this time is a failed start
MAX_FAILED_STARTS = 5


def assign_workers(devices: list[Device]) -> list[tuple[str, Device]]:
    """Return the queue and device of each worker to start. `devices[0]` must be the CPU.

    The scans queue gets the CPU, so that it holds no GPU memory. The runs queue gets each GPU, or else the CPU.
    """
    run_devices = [device for device in devices if device.device != "cpu"] or devices
    return [(SCANS_QUEUE, devices[0]), *((RUNS_QUEUE, device) for device in run_devices)]


def iterate_worker_commands(home: Home) -> Iterator[ModuleCommand]:
    """Yield the command of each worker for this machine. Raises SquallError if another database owns the store."""
    home.artifacts.verify_ownership()
    survey = survey_devices(home)
    for warning in survey.warnings:
        logging.warning(warning)
    assignments = assign_workers(survey.devices)
    os.environ[SLOTS_VARIABLE] = str(sum(queue == RUNS_QUEUE for queue, _ in assignments))
    for queue, device in assignments:
        yield "workers.processes.worker", queue, device.model_dump_json()
    get_available_methods(home)  # stores their descriptions, for a dashboard that does not have their files


def supervise_processes(home: Home, commands: Iterable[ModuleCommand]) -> None:
    """Run `commands` and restart any that exits, until SIGINT, SIGTERM or SIGHUP stops them all.

    Raises SquallError after MAX_FAILED_STARTS consecutive failed starts of one command.
    """
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stop_event.set())
    processes: dict[ModuleCommand, subprocess.Popen[bytes]] = {}
    start_times: dict[ModuleCommand, float] = {}
    failed_start_counts = Counter[ModuleCommand]()

    def start_command(command: ModuleCommand) -> None:
        processes[command] = start_module(home.settings, *command)
        start_times[command] = time.monotonic()

    try:
        for command in commands:
            start_command(command)
        while not stop_event.wait(0.5):
            for command, process in processes.items():
                return_code = process.poll()
                if return_code is None:
                    continue
                is_failed_start = return_code > 0 and time.monotonic() - start_times[command] < STARTUP_SECONDS
                failed_start_counts[command] = failed_start_counts[command] + 1 if is_failed_start else 0
                name = " ".join(command[:2])
                if failed_start_counts[command] >= MAX_FAILED_STARTS:
                    raise SquallError(f"{name} failed to start {MAX_FAILED_STARTS} times. See its messages above.")
                logging.warning("%s stopped with code %d; starting it again.", name, return_code)
                kill_process_group(process)
                start_command(command)
    finally:
        _stop_processes(list(processes.values()))


def _stop_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_TIMEOUT_SECONDS)
        kill_process_group(process)
