"""Validating and registering a checkpoint."""

from typing import Any

from db.model_rows import ModelOrigin
from db.repositories.leases import Lease
from db.repositories.models import find_model, save_model
from engine.common.errors import SquallError
from engine.methods import find_method_files
from engine.methods.loading import load_method
from engine.models.checkpoint import read_checkpoint
from engine.models.header import build_damaged_error, is_safetensors
from engine.models.method_predictor import MethodPredictor
from engine.models.model import ModelKind
from engine.models.pointdr_format import read_pointdr
from engine.networks.backbone import Backbone
from engine.recipe import Training
from workers.files import read_input
from workers.jobs.import_model import ImportSpec
from workers.queue.jobs import Job


def run_import_job(lease: Lease, job: Job, spec: ImportSpec) -> dict[str, Any]:
    """Store the checkpoint as a model and return its name. Raises SquallError if it is damaged or not finite."""
    if not find_model(lease.home, job.name):  # an earlier attempt may have saved it
        _import_checkpoint(lease, job.name, spec)
    return {"model": job.name}


def _import_checkpoint(lease: Lease, model_name: str, spec: ImportSpec) -> None:
    file_name = spec.file.name
    data = read_input(lease.home, spec.file)
    is_squall_format = is_safetensors(data)
    checkpoint = (
        read_checkpoint(data, file_name) if is_squall_format else read_pointdr(data, file_name, spec.voxel_size)
    )
    try:
        network = checkpoint.build_predictor()
        _ = checkpoint.seen_scans  # raises KeyError if the tensor is missing
    except KeyError, RuntimeError:
        raise build_damaged_error(file_name) from None
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise SquallError(f"{file_name} holds weights that are not numbers: its training diverged.")
    origin = ModelOrigin(ModelKind.IMPORTED, _get_trained_weather(checkpoint.header.training, network))
    save_model(lease, model_name, data if is_squall_format else checkpoint.to_bytes(), origin)


def _get_trained_weather(training: Training, network: Backbone) -> tuple[str, ...]:
    if training.method not in find_method_files():
        return ()
    if isinstance(network, MethodPredictor):
        return tuple(network.method.trained_weather())
    method_type = load_method(training.method)
    return tuple(method_type(method_type.Options(**training.options), network).trained_weather())
