"""The `train` and `evaluate` commands."""

from typing import Annotated

import typer

from app.cli.options import (
    Backend,
    Device,
    Overrides,
    Precision,
    Preset,
    Queue,
    Sources,
    Targets,
    Weather,
    parse_compute,
    parse_overrides,
)
from app.cli.output import AsJson
from app.cli.running import run_or_queue
from engine.methods import list_built_in_methods
from engine.recipe import DEFAULT_PRESET
from squall.home import Home
from squall.runs import requests
from squall.runs.trainings import get_setting_schemas

cli = typer.Typer()


@cli.command()
def train(
    method: Annotated[str, typer.Option(help=f"One of {', '.join(list_built_in_methods())}, or your own.")],
    sources: Sources,
    targets: Targets,
    weather: Weather = None,
    preset: Preset = DEFAULT_PRESET,
    seed: int = 0,
    name: Annotated[str | None, typer.Option(help="The name of the run and of its model.")] = None,
    parent: Annotated[str | None, typer.Option("--from", help="A model to fine-tune.")] = None,
    assignments: Overrides = None,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    queue: Queue = False,
    as_json: AsJson = False,
) -> None:
    """Train a model, then score it on each target."""
    home = Home()
    overrides = parse_overrides(assignments, get_setting_schemas(home, method))
    compute = parse_compute(device, backend, precision)
    spec = requests.build_train_spec(
        home, method, sources, targets, weather or [], preset, seed, overrides, compute, parent
    )
    run_or_queue(home, requests.validate_run_name(name), spec, queue, as_json)


@cli.command()
def evaluate(
    model: str,
    targets: Targets,
    weather: Weather = None,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    queue: Queue = False,
    as_json: AsJson = False,
) -> None:
    """Score a model on each target."""
    home = Home()
    spec = requests.build_evaluate_spec(home, model, targets, weather or [], parse_compute(device, backend, precision))
    run_or_queue(home, model, spec, queue, as_json)
