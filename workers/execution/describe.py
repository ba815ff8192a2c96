"""A script that reports what needs torch to processes that do not import it.

`methods` stores the descriptions of methods and backbones. `devices` and `step DEVICE` print JSON. Each subject imports
only the modules that it needs.
"""

import inspect
import json
import sys
from importlib.util import find_spec
from pathlib import Path

from db.home import Home
from engine.common.cores import count_available_cores
from engine.common.startup import suspend_gc_for_imports
from engine.common.terminal import guard_terminal
from engine.sparse import BACKENDS

SEMANTIC_KITTI_SCAN_COUNT = 19_130


def describe_methods(home: Home) -> None:
    """Store the description of each method and backbone. That of a file that fails to load is its error."""
    from db.repositories.methods import save_method
    from engine.methods import NEEDS_LEVELS, MethodInfo, find_method_files
    from engine.methods.loading import load_method
    from engine.methods.versioning import compute_description_digest

    for name, file in find_method_files().items():
        try:
            method = load_method(name)
            description = inspect.cleandoc(method.__doc__ or "")
            schema = method.Options.model_json_schema() | {NEEDS_LEVELS: method.needs_levels}
        except Exception as error:  # one broken plug-in must not hide the other methods
            description = _format_load_error(file.path, error)
            schema = {"properties": {}}
        save_method(home, MethodInfo(name, description, schema, compute_description_digest(file)))
    _describe_backbones(home)


def _describe_backbones(home: Home) -> None:
    from db.repositories.methods import save_backbone
    from engine.methods.loading import load_backbone
    from engine.methods.versioning import compute_description_digest
    from engine.networks import BackboneInfo, find_backbone_files

    for name, file in find_backbone_files().items():
        try:
            backbone = load_backbone(name)
            description = inspect.cleandoc(backbone.__doc__ or "")
            has_levels = backbone.has_levels()
            is_broken = False
        except Exception as error:
            description = _format_load_error(file.path, error)
            has_levels = False
            is_broken = True
        save_backbone(home, BackboneInfo(name, description, has_levels, is_broken, compute_description_digest(file)))


def _format_load_error(path: Path, error: Exception) -> str:
    return f"{path} cannot be loaded: {type(error).__name__}: {error}"


def describe_devices() -> None:
    """Print the JSON of a DeviceSurvey: the working devices, and a warning for each GPU or backend that fails."""
    import torch

    from engine.networks.gpu_checks import get_gpu_error, get_triton_error

    devices = [{"device": "cpu", "name": f"CPU, {count_available_cores()} cores", "backends": _list_backends({"cpu"})}]
    warnings = []
    for index in range(torch.cuda.device_count()):
        if gpu_error := get_gpu_error(index):
            warnings.append(gpu_error)
            continue
        backends = _list_backends({"cuda", "cpu"})
        if "triton" in backends and (triton_error := get_triton_error(index)):
            warnings.append(triton_error)
            backends.remove("triton")
        devices.append({"device": f"cuda:{index}", "name": torch.cuda.get_device_name(index), "backends": backends})
    print(json.dumps([devices, warnings]))


def _list_backends(device_types: set[str]) -> list[str]:
    return [
        name
        for name, backend in BACKENDS.items()
        if device_types.intersection(backend.devices) and find_spec(backend.required_module)
    ]


def describe_step(device: str) -> None:
    """Time a training step of the `paper` recipe on `device`, and print the JSON of a sentence and of any warnings."""
    from engine.networks.compute import Compute
    from engine.networks.gpu_checks import summarize_exception
    from engine.networks.runtime import start_runtime
    from engine.recipe import resolve_recipe
    from engine.training.step_timing import measure_step_seconds

    recipe = resolve_recipe("paper", SEMANTIC_KITTI_SCAN_COUNT)
    summary = ""
    warnings: list[str] = []
    try:
        runtime = start_runtime(Compute(device=device), training=True, log=warnings.append)
        step_seconds = measure_step_seconds(runtime, recipe)
        summary = (
            f"A DGUIL step takes {step_seconds * 1e3:.0f} ms ({runtime}), "
            f"so `paper` on SemanticKITTI takes {step_seconds * recipe.steps / 3600:.1f} h"
        )
    except Exception as error:  # such as a GPU whose memory a run has filled
        warnings.append(f"A training step failed on {device} ({summarize_exception(error)}).")
    print(json.dumps([summary, warnings]))


def main() -> None:
    """Report the subject that the first argument names."""
    guard_terminal()
    subject = sys.argv[1]
    if subject == "step":
        describe_step(sys.argv[2])
        return
    with suspend_gc_for_imports():
        if subject == "methods":
            describe_methods(Home())
        else:
            describe_devices()


if __name__ == "__main__":
    main()
