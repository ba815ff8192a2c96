"""The record of a model: what is known without running it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import Field

from engine.classes import ClassSet
from engine.common.errors import SquallError
from engine.common.frozen import FrozenModel
from engine.models.header import IMPORTED, STARTER
from engine.scans.scan import DEFAULT_SENSOR_HEIGHT
from engine.scans.standalone import InputRequirements
from engine.weather.condition import Condition

SENSOR_HEIGHTS = {"wads": 2.2}  # metres, by the label map of a source whose sensor is not at the default height


def get_training_height(label_map: str) -> float:
    """Return the sensor height in metres that all sources in `label_map` share, or else the default height.

    `label_map` lists a model's sources as `LABEL_MAP[@CLASS_MAP]`, joined by `+`.
    """
    heights = {SENSOR_HEIGHTS.get(source.partition("@")[0], DEFAULT_SENSOR_HEIGHT) for source in label_map.split("+")}
    return heights.pop() if len(heights) == 1 else DEFAULT_SENSOR_HEIGHT


class ModelKind(StrEnum):
    """How a model came into a home. The values are stored."""

    TRAINED = "trained"  # by Squall, so its source and recipe are known
    IMPORTED = "imported"  # a checkpoint from elsewhere
    CODE = "code"  # a model file, which runs in a child process
    FUNCTION = "function"  # code that is unavailable: a notebook's function, or a file in another home
    PREDICTIONS = "predictions"  # only its labels are known


RUNNABLE_KINDS = (ModelKind.TRAINED, ModelKind.IMPORTED, ModelKind.CODE)


class ModelFile(FrozenModel):
    """The path of a user's model file, and how to run it. The field names are stored."""

    path: str
    python: str | None = None  # None for the interpreter that Squall runs in
    timeout: float = Field(60, gt=0, le=86_400)  # seconds for one scan
    uses_intensity: bool = True

    @property
    def paths(self) -> list[str]:
        """The file, and its interpreter if it names one."""
        return [self.path, self.python] if self.python else [self.path]

    @property
    def exists(self) -> bool:
        """Whether this machine has the file and its interpreter."""
        return all(Path(path).is_file() for path in self.paths)


@dataclass(frozen=True)
class Model:
    """A snapshot of one stored model."""

    id: int
    name: str
    kind: ModelKind
    classes: ClassSet
    code: ModelFile | None
    job_id: int | None
    checkpoint: str  # its key in the artifact store, or empty
    probe: str | None  # the artifact key of its ReferenceOutput, for a model whose code Squall does not store
    method: str
    method_code: str  # empty where it is not known
    options: dict[str, Any]
    preset: str
    recipe: dict[str, Any]
    seed: int
    source: str  # empty for an outside model
    source_fingerprint: str
    label_map: str
    simulated: bool
    trained_weather: list[str]
    parameters: int | None
    training_seconds: float | None

    @property
    def is_external(self) -> bool:
        """Whether it was not trained in this home, so that its training data and budget are unverified."""
        return self.kind != ModelKind.TRAINED

    @property
    def is_standalone(self) -> bool:
        """Whether it is ranked as a single model, and not as one seed of a method."""
        return self.is_external or (self.job_id is None and self.preset == STARTER)

    @property
    def has_recipe(self) -> bool:
        """Whether Squall trained it, in this home or in another."""
        return self.preset != IMPORTED

    @property
    def is_runnable(self) -> bool:
        return self.kind in RUNNABLE_KINDS

    @property
    def requirements(self) -> InputRequirements:
        """What the model expects of a standalone scan."""
        if self.code or not self.recipe:
            return InputRequirements(None, bool(self.code and self.code.uses_intensity), 0)
        height = get_training_height(self.label_map) if self.has_recipe else None
        uses_intensity = "intensity" in self.recipe["features"] and self.options.get("intensity") != "drop"
        return InputRequirements(height, uses_intensity, self.recipe["voxel_size"])

    def was_trained_on(self, condition: Condition) -> bool:
        """Return whether `condition` is a simulated effect that the model's training also used."""
        return condition.simulated and condition.effect in self.trained_weather

    def require_runnable(self) -> "Model":
        """Return this model. Raises SquallError if the home has neither its weights nor its code."""
        if self.kind == ModelKind.FUNCTION:
            raise SquallError(
                f"The code of '{self.name}' is not in this home. Give its file to `squall model add`, or its "
                "function to squall.evaluate."
            )
        if not self.is_runnable:
            raise SquallError(
                f"Squall has only the predictions of '{self.name}'. To run it, use `squall model add` or "
                "`squall model import`, under another name."
            )
        return self
