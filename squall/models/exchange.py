"""Exchanging checkpoints and prediction files with other code."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

from db import artifacts
from db.home import Home
from db.repositories.datasets import resolve_split
from db.repositories.models import get_model, read_model_checkpoint
from engine.classes import SEMANTIC_KITTI, SHARED_CLASSES
from engine.common.errors import SquallError, build_validated, validate_utf8_names
from engine.datasets.label_maps import TRAIN_IDS_FROM_ONE
from engine.datasets.split import SplitRef
from engine.models.header import compact_checkpoint
from engine.networks.compute import Compute
from engine.scoring.prediction_ids import DATASET_IDS, KITTI_IDS
from engine.scoring.submission import list_directory_predictions
from engine.weather.suites import expand_conditions
from squall.datasets.targets import resolve_target
from squall.outputs import validate_output_path, write_output
from squall.runs.requests import validate_name
from workers.files import get_file_signature
from workers.job_definition import InputFile
from workers.jobs.import_model import ImportSpec
from workers.jobs.predict import PredictSpec
from workers.jobs.score import ScoreSpec

MAX_CHECKPOINT_BYTES = 4_000_000_000  # enough for the widest network with its optimiser state


class Upload(NamedTuple):
    """A file's contents, passed through the artifact store because workers may not share this file system."""

    name: str
    data: bytes


def prepare_input_file(path: Path, for_workers: bool = False) -> InputFile | Upload:
    """Return a reference to `path`, or with `for_workers` its contents. A directory's predictions are then zipped.

    Raise SquallError if `path` does not exist or is not valid UTF-8.
    """
    validate_utf8_names([str(path.resolve())])
    if not path.exists():
        raise SquallError(f"There is no file or directory {path}.")
    if not for_workers:
        return InputFile(name=str(path), location=str(path.resolve()))
    if not path.is_dir():
        return Upload(str(path), path.read_bytes())
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in list_directory_predictions(path.resolve()):
            member_name = str(file.path).lstrip("/").encode(errors="replace").decode()
            archive.writestr(member_name, file.read())
    return Upload(str(path), buffer.getvalue())


def build_score_spec(
    home: Home, name: str, target: str, file: InputFile | Upload, id_scheme: str | None, weather: list[str]
) -> ScoreSpec:
    """Return the spec that scores prediction files. Raise SquallError for an invalid name, target or condition.

    Without `id_scheme`, the files must hold the ids that `squall predict` writes for `target`.
    """
    name = validate_name(name)
    split = resolve_split(home, target, "val")
    conditions = expand_conditions(weather)
    if id_scheme == KITTI_IDS:
        split = resolve_target(home, target, SEMANTIC_KITTI)
    id_scheme = id_scheme or _get_default_id_scheme(split)
    return ScoreSpec(model=name, target=split, ids=id_scheme, weather=conditions, file=_store_upload(home, file))


def build_import_spec(home: Home, file: InputFile | Upload, voxel_size: float) -> ImportSpec:
    """Return the spec that imports a checkpoint. Raise SquallError for an invalid file or `voxel_size`."""
    if isinstance(file, InputFile):
        path = Path(file.location)
        if path.is_dir() or path.stat().st_size > MAX_CHECKPOINT_BYTES:
            raise SquallError(f"{file.name} is not a checkpoint file of up to {MAX_CHECKPOINT_BYTES // 10**9} GB.")
    spec = build_validated(ImportSpec, file=InputFile(name=file.name, location=""), voxel_size=voxel_size)
    return spec.model_copy(update={"file": _store_upload(home, file)})


def build_predict_spec(home: Home, model: str, target: str, output_path: Path, compute: Compute) -> PredictSpec:
    """Return the spec that writes predictions to a zip file. Raise SquallError for an invalid path, model or target."""
    if output_path.suffix.lower() != ".zip" or output_path.is_dir():
        raise SquallError(f"The predictions are written as one zip file, so name it NAME.zip and not {output_path}.")
    validate_output_path(home, output_path)
    stored_model = get_model(home, model).require_runnable()
    return PredictSpec(
        model=stored_model.name,
        target=resolve_target(home, target, stored_model.classes),
        output=str(output_path.resolve()),
        output_signature=get_file_signature(output_path),
        compute=compute,
    )


def export_model(home: Home, name: str, output_path: Path | None, compact: bool) -> Path:
    """Write the model's checkpoint and return its path. With `compact`, write only what prediction needs.

    Raise SquallError if the model has no checkpoint, or if `output_path` is None and model.safetensors exists.
    """
    checkpoint = read_model_checkpoint(home, get_model(home, name))
    path = output_path or Path("model.safetensors")
    if output_path is None and path.exists():
        raise SquallError(f"{path} exists. To replace it, name it with -o.")
    if path.suffix.lower() not in (".safetensors", ""):
        raise SquallError(f"Models are exported in safetensors format, so --output must end in .safetensors: {path}.")
    write_output(home, path, compact_checkpoint(checkpoint, name) if compact else checkpoint)
    return path


def _get_default_id_scheme(split: SplitRef) -> str:
    if split.kind == "nuscenes" or split.classes == SHARED_CLASSES:
        return TRAIN_IDS_FROM_ONE
    return KITTI_IDS if split.dataset_kind.resolved_classes == SEMANTIC_KITTI else DATASET_IDS


def _store_upload(home: Home, file: InputFile | Upload) -> InputFile:
    """Add an upload to the artifact store. Call it after all validation, so that a rejected request leaves no file."""
    if isinstance(file, InputFile):
        return file
    key = home.artifacts.add(artifacts.INPUTS_DIRECTORY, "", file.data)
    return InputFile(name=file.name, location=key, uploaded=True)
