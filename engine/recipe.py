"""A recipe is everything about training except the method and the seed. Presets are named recipes."""

import math
from typing import Any, Literal

from pydantic import Field

from engine.common.errors import get_choice
from engine.common.frozen import FrozenModel
from engine.sparse.keys import MAX_SCAN_COUNT

Feature = Literal["x", "y", "z", "intensity", "range", "one", "dx", "dy", "dz", "height"]
Grid = Literal["fixed", "lowest"]
Intensity = Literal["keep", "drop", "rank"]
DEFAULT_BACKBONE = "minkunet"
NETWORK_FIELDS = ("backbone", "width", "voxel_size", "features", "grid")  # fine-tuning inherits them


# The field names of Recipe and Training are stored, and hashed into run digests and leaderboard groups.
class Recipe(FrozenModel):
    backbone: str = Field(DEFAULT_BACKBONE, description="The network that is trained")
    width: float = Field(ge=0.05, le=4, description="Multiplies the network's channels; 0.5 is the benchmark's")
    voxel_size: float = Field(ge=0.01, le=2, description="Edge of a voxel in metres")
    features: tuple[Feature, ...] = Field(min_length=1, description="The input features of each voxel")
    max_voxels: int = Field(ge=100, description="A training scan with more voxels keeps a random subset of them")
    crop_degrees: float = Field(ge=5, le=360, description="Train on a random sector this wide of each scan")
    batch_size: int = Field(ge=1, le=MAX_SCAN_COUNT, description="Scans in each step")
    steps: int = Field(ge=1, le=100_000_000, description="Optimiser steps")
    optimiser: Literal["sgd", "adamw", "muon"] = Field(description="SGD and Muon use Nesterov momentum of 0.9")
    learning_rate: float = Field(gt=0, description="The peak rate, before the cosine decay")
    warmup: float = Field(ge=0, lt=1, description="Fraction of the steps over which the rate first rises")
    weight_decay: float = Field(ge=0, description="Applied to every parameter")
    class_balance: float = Field(ge=0, le=1, description="Class weight = count in the batch ^ -this; 0 turns it off")
    checkpoint: Literal["last", "best"] = Field("last", description="'best' is chosen on source validation")
    grid: Grid = Field("lowest", description="Voxels are fixed to the sensor, or count from each scan's lowest cell")
    hold: float = Field(0, ge=0, lt=1, description="The rate stays at its peak until this fraction of the steps")

    def get_identity_key(self) -> str:
        """Return a string that is equal for equal recipes, and is unchanged when a field with a default is added."""
        return self.model_dump_json(exclude_defaults=True)


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "width": 0.5,
        "voxel_size": 0.1,
        "features": ("one", "z", "range", "intensity"),
        "max_voxels": 80_000,
        "crop_degrees": 60,
        "batch_size": 2,
        "steps": 600,
        "optimiser": "adamw",
        "learning_rate": 0.004,
        "warmup": 0.1,
        "weight_decay": 0.01,
        "class_balance": 0.5,
        "checkpoint": "last",
        "grid": "fixed",
    },
    "paper": {
        "width": 0.5,
        "voxel_size": 0.05,
        "features": ("x", "y", "z", "intensity"),
        "max_voxels": 80_000,
        "crop_degrees": 360,
        "batch_size": 4,
        "epochs": 50,
        "optimiser": "sgd",
        "learning_rate": 0.24,
        "warmup": 0,
        "weight_decay": 1e-4,
        "class_balance": 0,
        "checkpoint": "last",
        "grid": "lowest",
    },
}
PRESETS["demo"] = PRESETS["quick"] | {
    "width": 0.25,
    "voxel_size": 0.125,
    "crop_degrees": 120,
    "batch_size": 1,  # simulating a street costs about as much as training on it
    "steps": 250,
    "learning_rate": 0.01,
}
PRESETS["starter"] = PRESETS["quick"] | {
    "features": ("one", "z", "range", "dx", "dy", "dz", "height"),
    "crop_degrees": 360,  # its method, patches, crops the scans
    "batch_size": 3,
    "steps": 4600,
    "optimiser": "muon",
    "learning_rate": 0.0025,
    "warmup": 0.011,
    "hold": 0.55,
    "class_balance": 0.2,
}
DEFAULT_PRESET = "quick"


def find_incompatible_field(parent: Recipe, overrides: dict[str, Any]) -> str | None:
    """Return the first field in `overrides` that rules out fine-tuning from `parent`, or None.

    The grid may differ, and features may be appended to the parent's.
    """
    for name, value in overrides.items():
        if name == "features" and isinstance(value, list | tuple):
            value = tuple(value[: len(parent.features)])
        if name in NETWORK_FIELDS and name != "grid" and value != getattr(parent, name):
            return name
    return None


def resolve_recipe(preset: str, source_scans: int, changes: dict[str, Any] | None = None) -> Recipe:
    """Return the preset with its fields overridden, converting `epochs` to `steps` from the source's scan count.

    Raises SquallError for an unknown preset, and pydantic's ValidationError for an invalid value.
    """
    fields = get_choice("preset", preset, PRESETS) | (changes or {})
    epochs = fields.pop("epochs", None)
    if "steps" in fields:
        return Recipe(**fields)
    batch_size = Recipe(**fields, steps=1).batch_size
    return Recipe(**fields, steps=epochs * math.ceil(source_scans / batch_size))


class Training(FrozenModel):
    """The complete settings of a training, which its checkpoints store."""

    method: str
    options: dict[str, Any]
    preset: str
    recipe: Recipe
    seed: int = Field(ge=0, lt=2**31)

    @property
    def intensity(self) -> Intensity:
        return self.options.get("intensity", "keep")
