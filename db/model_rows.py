"""Builds a row of the table `models`. It needs no Home, so that opening a Home can install the starter."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from db.artifacts import ArtifactStore
from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.models.header import IMPORTED, count_parameters, read_header
from engine.models.model import ModelFile, ModelKind


@dataclass(frozen=True)
class ModelOrigin:
    """The columns of a model's row that do not come from its checkpoint. The defaults describe an external model."""

    kind: ModelKind
    trained_weather: tuple[str, ...] = ()
    source: str = ""
    source_fingerprint: str = ""
    label_map: str = ""
    simulated: bool = False
    runtime: str = ""
    training_seconds: float | None = None
    classes: ClassSet = SEMANTIC_KITTI
    code: ModelFile | None = None
    probe: str | None = None  # the artifact key of its ReferenceOutput
    method_code: str = ""


def prepare_model_row(store: ArtifactStore, name: str, checkpoint: bytes | None, origin: ModelOrigin) -> dict[str, Any]:
    """Store `checkpoint`, if any, and return the model's row. Raises SquallError if the checkpoint is invalid."""
    row = vars(origin) | {"name": name, "code_version": version("squall"), "classes": origin.classes.serialize()}
    row["code"] = origin.code and origin.code.model_dump(mode="json")
    if checkpoint is None:
        method = "predictions" if origin.kind == ModelKind.PREDICTIONS else "code"
        return row | {"method": method, "options": {}, "preset": IMPORTED, "recipe": {}, "seed": 0, "checkpoint": ""}
    row |= read_header(checkpoint, name).training.model_dump(mode="json")
    key = store.add("models", ".safetensors", checkpoint)
    return row | {"checkpoint": key, "parameters": count_parameters(checkpoint)}
