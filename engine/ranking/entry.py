"""A model's scores on a board, and the key that decides which models it is ranked against."""

from dataclasses import dataclass
from typing import Any

from engine.methods import MethodInfo
from engine.models.model import Model
from engine.ranking.result import ResultReader
from engine.recipe import DEFAULT_BACKBONE, PRESETS, Recipe
from engine.weather.condition import ALL, Condition

UNKNOWN_RECIPE = "unknown"


@dataclass(frozen=True)
class Entry:
    """One model's mIoUs and result ids on one board."""

    model: Model
    method: str  # as `format_method` returns it
    recipe: str  # as `format_recipe` returns it
    group: tuple[str, ...]  # equal for the models that may be ranked against each other
    mious: dict[Condition, float]  # only for the conditions that have labelled points
    result_ids: dict[Condition, int]
    reader: ResultReader
    is_oracle: bool = False  # the model was trained on another split of this board's dataset

    @property
    def title(self) -> str:
        """The title of its row: the method, or the model's name if Squall cannot train more seeds of it."""
        name = self.model.name if self.model.is_standalone else self.method
        return f"{name} (oracle)" if self.is_oracle else name


def get_whole_target_mious(entries: list[Entry]) -> dict[int, float]:
    """Return the mIoU over all scans by model id, for those of `entries` that have it."""
    return {entry.model.id: entry.mious[ALL] for entry in entries if ALL in entry.mious}


def get_recipe_and_group(model: Model) -> tuple[str, tuple[str, ...]]:
    """Return `Entry.recipe` and `Entry.group` for `model`. All external models share one group."""
    if model.is_external:
        return UNKNOWN_RECIPE, ()
    label_map_suffix = ", with the authors' label map" if model.label_map.startswith("pointdr") else ""
    recipe = Recipe(**model.recipe)
    group = model.source_fingerprint, model.label_map, recipe.get_identity_key()
    return format_recipe(model.preset, recipe.model_dump()) + label_map_suffix, group


def format_method(method: str, options: dict[str, Any], methods: dict[str, MethodInfo]) -> str:
    """Return `method` followed by the `options` that differ from its defaults, or alone if it is not in `methods`."""
    defaults = methods[method].get_default_options() if method in methods else options
    return _format_with_overrides(method, options, defaults)


def format_recipe(preset: str, recipe: dict[str, Any]) -> str:
    """Return `preset` followed by the fields of `recipe` that differ from it, such as "quick (steps=100)"."""
    defaults = {"backbone": DEFAULT_BACKBONE, "hold": 0} | PRESETS.get(preset, {})
    return _format_with_overrides(preset, recipe, defaults)


def _format_with_overrides(name: str, values: dict[str, Any], defaults: dict[str, Any]) -> str:
    overrides = [
        f"{key}={_format_value(value)}"
        for key, value in values.items()
        if _format_value(value) != _format_value(defaults.get(key))
    ]
    return f"{name} ({', '.join(overrides)})" if overrides else name


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
