"""Registering a user's model file or function as a model, and setting the default model."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from db.home import Home
from db.repositories.datasets import list_class_maps
from db.repositories.leases import Lease
from db.repositories.models import find_model, get_model, save_default_model
from engine.classes import SEMANTIC_KITTI, ClassSet, load_built_in_sets, read_class_set
from engine.common.errors import SquallError, build_validated
from engine.common.text import format_truncated_list
from engine.models.function import FunctionSegmenter, Segment
from engine.models.model import Model, ModelFile
from engine.models.reference_output import ReferenceOutput, describe_output_change
from engine.networks.compute import Compute
from engine.weather.suites import expand_conditions
from squall.datasets.targets import resolve_targets
from squall.runs.requests import validate_name
from workers.execution.segmenters import open_segmenter
from workers.jobs.add_model import AddSpec
from workers.jobs.evaluate import EvaluateSpec
from workers.processes.inline import run_inline
from workers.queue.creation import get_reserved_model_names
from workers.queue.jobs import Job

DEFAULT_TIMEOUT_SECONDS = ModelFile.model_fields["timeout"].default
MAX_LISTED_CLASS_COUNT = 30

ClassesSource = str | os.PathLike[str] | Sequence[str]


def set_default_model(home: Home, name: str) -> None:
    """Make `name` the default of segment, triage and Inspect. Raise SquallError if Squall cannot run that model."""
    save_default_model(home, get_model(home, name).require_runnable())


def get_verified_model(home: Home, name: str) -> Model:
    """Return the model. Raise SquallError if its model file no longer gives the stored reference output.

    Passing this check does not prove that the file is unchanged.
    """
    model = get_model(home, name)
    if model.is_runnable and model.code and model.code.exists:
        with open_segmenter(home, model, Compute()):  # opening it compares the reference output
            pass
    return model


def build_add_spec(file: Path, python: str | None, classes: ClassesSource, timeout_seconds: float) -> AddSpec:
    """Return the spec that registers a model file. Raise SquallError for an invalid file, interpreter or classes."""
    if not file.expanduser().is_file():
        raise SquallError(f"There is no file {file}.")
    if file.suffix != ".py":
        raise SquallError(
            f"{file} is not a Python file. A model file defines segment(points); see docs/outside-models.md."
        )
    # Symbolic links are not resolved, so that the model's directory is the one that the user named.
    path = os.path.abspath(file.expanduser())  # noqa: PTH100
    interpreter = python and _find_interpreter(python)
    model_file = build_validated(ModelFile, path=path, python=interpreter, timeout=timeout_seconds)
    return AddSpec(code=model_file, classes=resolve_model_classes(classes).serialize())


def resolve_model_classes(classes: ClassesSource) -> ClassSet:
    """Return the classes of a built-in set's name, a TOML file, or a sequence of class names in index order.

    Raise SquallError if the set or file is invalid, or a class name is repeated.
    """
    if isinstance(classes, str | os.PathLike):
        return read_class_set(os.fspath(classes))
    class_set = build_validated(ClassSet, classes={name: {} for name in classes})
    for name, occurrence_count in Counter(classes).items():
        if occurrence_count > 1:
            raise SquallError(f"Class name {name!r} occurs {occurrence_count} times in `classes`.")
    return class_set


def get_unknown_classes_warning(home: Home, classes: ClassSet) -> str | None:
    """Return a warning if no dataset has one of the class names, since a misspelt class always scores 0."""
    dataset_class_names = set()
    for class_set in (*load_built_in_sets().values(), *list_class_maps(home).values()):
        for name, definition in class_set.classes.items():
            dataset_class_names |= {name, *definition.source_names}
    unknown_names = [name for name in classes.names if name not in dataset_class_names]
    if not unknown_names:
        return None
    return (
        f"No dataset has a class named {format_truncated_list(unknown_names, MAX_LISTED_CLASS_COUNT)}, so predicting "
        f"it is a miss. SemanticKITTI has {format_truncated_list(SEMANTIC_KITTI.names, MAX_LISTED_CLASS_COUNT)}."
    )


def evaluate_function(
    home: Home,
    function: Segment,
    name: str | None,
    classes: ClassSet,
    targets: list[str],
    weather: list[str],
    on_progress: Callable[[Job], None],
) -> Job:
    """Register `function` as a model, score it in the caller's process, and return the finished run.

    Without `name`, the model is named after the function. Raise SquallError if `name` is taken or the function fails.
    """
    # Imported here because scoring loads Numba, which is slow to import.
    from workers.execution.targets import open_target
    from workers.jobs.add_model.runner import register_model
    from workers.jobs.evaluate.runner import evaluate_in_process

    segmenter = FunctionSegmenter(function, classes)
    splits = resolve_targets(home, targets, classes)
    name = _generate_model_name(home, segmenter) if name is None else validate_name(name)
    spec = EvaluateSpec(model=name, targets=splits, weather=expand_conditions(weather))
    if name in get_reserved_model_names(home):
        existing_model = find_model(home, name)
        if not (existing_model and existing_model.probe):  # register_model compares a reference output
            raise SquallError(f"The name '{name}' is taken by another run or model. Choose a new one.")

    def register_and_score(lease: Lease) -> object:
        opened_targets = [open_target(home, split) for split in splits]
        model = register_model(lease, name, segmenter, None)
        return evaluate_in_process(lease, model, segmenter, opened_targets, spec.weather)

    return run_inline(home, name, spec, register_and_score, on_progress)


def _find_interpreter(python: str) -> str:
    """Return the absolute path of an interpreter, given its path, its command name or its environment's directory."""
    path = Path(python).expanduser()
    executable = shutil.which(path / "bin/python" if path.is_dir() else path)
    if not executable:
        raise SquallError(f"{python} is not a Python interpreter, or the directory of an environment.")
    # Resolving the symbolic link would leave the virtual environment.
    return os.path.abspath(executable)  # noqa: PTH100


def _generate_model_name(home: Home, segmenter: FunctionSegmenter) -> str:
    """Return the function's name, with a numeric suffix if a run or a model with different output has that name."""
    base_name = getattr(segmenter.function, "__name__", type(segmenter.function).__name__).strip("<>")
    reserved_names = get_reserved_model_names(home)

    def is_available(name: str) -> bool:
        existing_model = find_model(home, name)
        if existing_model is None or existing_model.probe is None:
            return name not in reserved_names
        reference_output = ReferenceOutput.from_bytes(home.artifacts.read(existing_model.probe))
        return not describe_output_change(segmenter, reference_output, existing_model.classes)

    candidate_names = (base_name if number == 1 else f"{base_name}-{number}" for number in count(1))
    return next(filter(is_available, candidate_names))
