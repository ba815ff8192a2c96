"""Reading a rules file: a TOML file with one [[rule]] table for each requirement of a release."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from engine.classes import ClassSet
from engine.common.errors import SquallError, build_validated
from engine.common.frozen import FrozenModel
from engine.scoring.metrics import PHANTOMS, Metric
from engine.scoring.ranges import DistanceRange
from engine.weather.condition import Condition
from engine.weather.suites import expand_conditions

SCORE_BOUND_KEYS = ("max_drop", "min_value")
PHANTOM_BOUND_KEYS = ("max_increase", "max_value")


class RuleDefinition(NamedTuple):
    """One [[rule]] table, validated."""

    metric: Metric
    conditions: tuple[Condition, ...]  # empty for the conditions of the comparison
    tolerance: float | None
    absolute_bound: float | None


class _RuleTable(FrozenModel):
    metric: str
    range: str | None = None
    weather: str | Annotated[list[str], Field(min_length=1)] | None = None
    max_drop: float | None = Field(None, ge=-100, le=100, strict=True)
    min_value: float | None = Field(None, ge=0, le=100, strict=True)
    max_increase: float | None = Field(None, strict=True)
    max_value: float | None = Field(None, ge=0, strict=True)


def read_rules_file(path: Path, classes: ClassSet) -> list[RuleDefinition]:
    """Return the rules in `path`. Raise SquallError if it is unreadable, or invalid for a target with `classes`."""
    try:
        document = tomllib.loads(path.expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise SquallError(f"Cannot read the rules file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SquallError(f"The rules file {path} is not TOML in UTF-8: {error}.") from None
    tables = document.pop("rule", None)
    if document:
        raise SquallError(f"In {path}: unknown key {next(iter(document))!r}. Start each rule with [[rule]].")
    if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
        raise SquallError(f"The rules file {path} has no [[rule]] table.")
    definitions = []
    for number, table in enumerate(tables, 1):
        try:
            definitions.append(_parse_rule(table, classes))
        except SquallError as error:
            raise SquallError(f"In {path}, rule {number}: {error}") from None
    return definitions


def _parse_rule(values: dict[str, Any], classes: ClassSet) -> RuleDefinition:
    if unknown_keys := [key for key in values if key not in _RuleTable.model_fields]:
        raise SquallError(f"Unknown key {unknown_keys[0]!r}. Choose from: {', '.join(_RuleTable.model_fields)}.")
    if "metric" not in values:
        raise SquallError("The key 'metric' is missing. It is miou, iou:CLASS, recall:GROUP or phantoms.")
    table = build_validated(_RuleTable, **values)
    metric = _parse_metric(table.metric, DistanceRange.parse(table.range), classes)
    bound_keys = PHANTOM_BOUND_KEYS if metric.is_error_count else SCORE_BOUND_KEYS
    if values.keys() & {*SCORE_BOUND_KEYS, *PHANTOM_BOUND_KEYS} - set(bound_keys) or not values.keys() & bound_keys:
        raise SquallError(f"A rule on {metric.option_value} needs {' or '.join(bound_keys)}, and takes no other bound.")
    weather = [table.weather] if isinstance(table.weather, str) else table.weather or []
    return RuleDefinition(metric, expand_conditions(weather), *(getattr(table, key) for key in bound_keys))


def _parse_metric(text: str, distance_range: DistanceRange, classes: ClassSet) -> Metric:
    kind = text.strip().lower().partition(":")[0]
    if text.strip().lower() == PHANTOMS.kind:
        distance_range.to_band_slice()  # raises for a range that is not on the band edges
        return PHANTOMS._replace(distance_range=distance_range)
    if kind not in ("miou", "iou", "recall"):
        raise SquallError(f"metric is miou, iou:CLASS, recall:GROUP or phantoms, and not {text!r}.")
    return Metric.parse(text, distance_range, classes)
