"""The options that several commands share."""

import json
from typing import Annotated, Any

import typer

from engine.common.errors import SquallError, build_validated
from engine.networks.compute import Compute
from engine.recipe import PRESETS
from engine.sparse import BACKENDS
from engine.weather import EFFECTS
from engine.weather.suites import SUITES

WEATHER_HELP = f"a suite ({', '.join(SUITES)}) or EFFECT[:SEVERITY or STRENGTH]. Effects: {', '.join(EFFECTS)}."
Sources = Annotated[list[str], typer.Option("--source", help="DATASET[:SPLIT][@MAP] to train on. Repeat for more.")]
Target = Annotated[str, typer.Option(help="DATASET[:SPLIT][@MAP].")]
Targets = Annotated[list[str], typer.Option("--target", help="DATASET[:SPLIT][@MAP] to score on. Repeat for more.")]
Weather = Annotated[
    list[str] | None,
    typer.Option(help=f"Also score under {WEATHER_HELP}"),
]
Preset = Annotated[str, typer.Option(help=f"One of {', '.join(PRESETS)}.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", help="FIELD=VALUE, for any field of the preset or the method.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Backend = Annotated[str, typer.Option(help=f"auto, {', '.join(BACKENDS)}.")]
Precision = Annotated[str, typer.Option(help="fp32, mixed, or auto: mixed to train and to segment, and fp32 to score.")]
Queue = Annotated[bool, typer.Option("--queue", help="Queue the run for the workers and return.")]


def parse_compute(device: str, backend: str, precision: str) -> Compute:
    """Return the values of --device, --backend and --precision. Raise SquallError if one is invalid."""
    return build_validated(Compute, device=device, backend=backend, precision=precision)


def parse_overrides(assignments: list[str] | None, schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the value of each `--set FIELD=VALUE`, by field. Raise SquallError if one has no equals sign."""
    return {
        field_name: _parse_value(text, schemas.get(field_name, {}))
        for field_name, text in map(_split_assignment, assignments or [])
    }


def parse_grid(assignments: list[str] | None, schemas: dict[str, dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the values of each `--grid FIELD=A,B,C`, by field. Semicolons separate the values of an array field.

    Raise SquallError if one has no equals sign, or a field is repeated.
    """
    grid = {}
    for field_name, text in map(_split_assignment, assignments or []):
        if field_name in grid:
            raise SquallError(f"--grid names {field_name} twice. Give all its values at once.")
        schema = schemas.get(field_name, {})
        separator = ";" if schema.get("type") == "array" else ","
        grid[field_name] = [_parse_value(value, schema) for value in text.split(separator)]
    return grid


def _split_assignment(assignment: str) -> tuple[str, str]:
    field_name, equals_sign, value = assignment.partition("=")
    if not equals_sign:
        raise SquallError(f"'{assignment}' is not FIELD=VALUE.")
    return field_name.strip(), value.strip()


def _parse_value(text: str, schema: dict[str, Any]) -> Any:
    """Return a list for an array field, a JSON value where `text` is one, and otherwise the string itself."""
    if schema.get("type") == "array":
        return [_parse_value(item, {}) for item in text.strip("[] ").split(",") if item.strip()]
    try:
        return json.loads(text.lower() if text in ("True", "False") else text, parse_constant=str)
    except ValueError:
        return text.strip()
