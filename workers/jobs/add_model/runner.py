"""Testing a user's model on a reference scan, and registering it."""

from contextlib import closing
from typing import Any

from db.model_rows import ModelOrigin
from db.repositories.leases import Lease
from db.repositories.models import find_model, get_model, has_results, replace_model_code, save_model
from engine.classes import ClassSet
from engine.common.errors import SquallError
from engine.models.model import Model, ModelFile, ModelKind
from engine.models.process import ProcessSegmenter
from engine.models.reference_output import (
    ReferenceOutput,
    format_noise_warning,
    record_reference_output,
    uses_intensity,
    validate_unchanged,
)
from engine.models.segmenter import Segmenter
from workers.jobs.add_model import AddSpec
from workers.queue.jobs import Job


def run_add_job(lease: Lease, job: Job, spec: AddSpec) -> dict[str, Any]:
    """Register the model file, and return the model's name, its classes and any warnings."""
    lease.update(stage="trying it on a scan")
    with closing(ProcessSegmenter(spec.code, ClassSet.deserialize(spec.classes))) as segmenter:
        model = register_model(lease, job.name, segmenter, spec.code)
    warning = format_noise_warning(ReferenceOutput.from_bytes(lease.artifacts.read(str(model.probe))))
    return {"model": model.name, "classes": list(model.classes.names), "warnings": [warning] if warning else []}


def register_model(lease: Lease, name: str, segmenter: Segmenter, model_file: ModelFile | None) -> Model:
    """Store a model file, or a Python function if `model_file` is None, under `name`, and return the model.

    A model that has results is replaced only by code with the same reference output, as after its file has moved.
    Raises SquallError if that output differs, or if `name` belongs to a model of another kind.
    """
    home = lease.home
    existing_model = find_model(home, name)
    if existing_model and not existing_model.probe:
        raise SquallError(f"The name '{name}' is taken by another run or model. Choose a new one.")
    reference_key = None
    if existing_model and (has_results(home, existing_model) or (existing_model.code and not model_file)):
        reference_key = str(existing_model.probe)
        reference_output = ReferenceOutput.from_bytes(home.artifacts.read(reference_key))
        validate_unchanged(segmenter, reference_output, existing_model)
        if model_file is None:
            return existing_model
    else:
        reference_output = record_reference_output(segmenter)
    if model_file:
        model_file = model_file.model_copy(update={"uses_intensity": uses_intensity(segmenter, reference_output)})
    origin = ModelOrigin(
        ModelKind.CODE if model_file else ModelKind.FUNCTION,
        classes=segmenter.classes,
        code=model_file,
        probe=reference_key or lease.artifacts.add("models", ".npz", reference_output.to_bytes()),
    )
    if existing_model:
        replace_model_code(lease, existing_model, origin)
    else:
        save_model(lease, name, None, origin)
    return get_model(home, name)
