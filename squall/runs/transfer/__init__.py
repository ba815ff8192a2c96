"""The format of a runs export: a zip file with a JSON manifest and the artifacts that the manifest references.

Field names are the manifest's JSON keys, and match the database's stored column names. Do not rename them.
"""

from typing import Annotated, Any

from pydantic import Field

from engine.common.frozen import FrozenModel
from engine.models.model import ModelKind
from engine.scoring.bootstrap import RESAMPLE_COUNT
from engine.weather.condition import Condition
from workers.jobs.add_model import AddSpec
from workers.jobs.evaluate import EvaluateSpec
from workers.jobs.import_model import ImportSpec
from workers.jobs.score import ScoreSpec
from workers.jobs.train import TrainSpec

MANIFEST_NAME = "runs.json"
FORMAT_VERSION = 1
ExportedSpec = TrainSpec | EvaluateSpec | ScoreSpec | ImportSpec | AddSpec


class ExportedModel(FrozenModel):
    """The model of a run. `checkpoint` and `probe` name archive members."""

    uid: str
    name: str
    kind: ModelKind
    classes: Any
    checkpoint: str
    probe: str | None
    method_code: str
    trained_weather: tuple[str, ...]
    source: str
    source_fingerprint: str
    label_map: str
    simulated: bool
    runtime: str
    training_seconds: float | None
    code_version: str


class ExportedBoard(FrozenModel):
    """The split, label map and weather version that a result was scored on."""

    dataset: str
    split: str
    fingerprint: str
    label_map: str
    weather_version: int = Field(ge=0)
    simulated: bool
    scans: int = Field(ge=1)
    adverse: bool
    class_map: str
    classes: Any


class ExportedResult(FrozenModel):
    """A result's counts and bootstrap samples. Its scores are derived again on import."""

    board: ExportedBoard
    condition: Condition
    arrays: str
    blocks: int
    deviations: list[float] = Field(min_length=RESAMPLE_COUNT, max_length=RESAMPLE_COUNT)
    predictions: str | None
    runtime: str
    scans_a_second: float | None
    code_version: str


class ExportedRun(FrozenModel):
    """A finished run. `uid` identifies it in every home, so that importing it twice changes nothing."""

    uid: str
    model: ExportedModel
    spec: Annotated[ExportedSpec, Field(discriminator="kind")]
    digest: str | None
    attempts: int
    created_at: float
    started_at: float | None
    finished_at: float | None
    earlier_seconds: float = 0
    log: list[tuple[float, str]]
    curves: list[tuple[str, int, float]]
    results: list[ExportedResult]


class Manifest(FrozenModel):
    """The content of the archive member MANIFEST_NAME."""

    format: int = FORMAT_VERSION
    runs: list[ExportedRun]
