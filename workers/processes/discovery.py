"""The available methods, backbones and devices. They need torch, so `workers.execution.describe` reports them."""

import subprocess
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pydantic import TypeAdapter

from db.home import Home
from db.repositories.methods import list_stored_backbones, list_stored_methods
from engine.common.errors import SquallError
from engine.common.plugins import PluginFile
from engine.methods import MethodInfo, find_method_files
from engine.methods.versioning import compute_description_digest
from engine.networks import BackboneInfo, find_backbone_files
from workers.processes.children import start_module
from workers.scheduling.capabilities import Capabilities, Device
from workers.scheduling.matching import list_live_workers


class DeviceSurvey(NamedTuple):
    """This machine's devices."""

    devices: list[Device]  # the CPU, then each GPU that works
    warnings: list[str]  # why a GPU, or Triton on a GPU, is excluded


def get_available_methods(home: Home) -> dict[str, MethodInfo]:
    """Return the methods of this machine and of the live workers, by name."""
    return _get_available_plugins(home, find_method_files(), list_stored_methods, lambda worker: worker.methods)


def get_available_backbones(home: Home) -> dict[str, BackboneInfo]:
    """Return the backbones of this machine and of the live workers, by name."""
    return _get_available_plugins(home, find_backbone_files(), list_stored_backbones, lambda worker: worker.backbones)


def survey_devices(home: Home) -> DeviceSurvey:
    """Test this machine's devices in a child process. Raises SquallError if that process fails."""
    return TypeAdapter(DeviceSurvey).validate_json(_run_describe(home, "devices").splitlines()[-1])


def time_training_step(home: Home, device: Device) -> tuple[str, list[str]]:
    """Return a sentence with the duration of a training step on `device` ("" on failure), and any warnings."""
    output = _run_describe(home, "step", device.device)
    return TypeAdapter(tuple[str, list[str]]).validate_json(output.splitlines()[-1])


def _get_available_plugins[InfoT: (MethodInfo, BackboneInfo)](
    home: Home,
    local_files: dict[str, PluginFile],
    read_descriptions: Callable[[Home], dict[str, InfoT]],
    get_worker_plugins: Callable[[Capabilities], Iterable[str]],
) -> dict[str, InfoT]:
    """Return the stored descriptions, after refreshing them if a local file is new or has changed."""
    digests = {name: compute_description_digest(file) for name, file in local_files.items()}
    descriptions = read_descriptions(home)
    if any(name not in descriptions or descriptions[name].code_digest != digest for name, digest in digests.items()):
        _run_describe(home, "methods")
        descriptions = read_descriptions(home)
    names = list(local_files)
    for worker in list_live_workers(home):
        names += (name for name in get_worker_plugins(worker.capabilities) if name in descriptions)
    return {name: descriptions[name] for name in names}


def _run_describe(home: Home, subject: str, *arguments: str) -> bytes:
    process = start_module(home.settings, "workers.execution.describe", subject, *arguments, stdout=subprocess.PIPE)
    output = process.communicate()[0]
    if process.returncode:
        raise SquallError(f"The {subject} cannot be read; the traceback above says why.")
    return output
