"""The `squall model` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.output import AsJson, print_json, print_json_or_text, print_rows, print_warnings, stdout
from app.cli.running import run_in_foreground
from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.models.model import Model
from squall.home import Home
from squall.models.exchange import build_import_spec, export_model, prepare_input_file
from squall.models.queries import get_default_model_name, list_models
from squall.models.registration import (
    DEFAULT_TIMEOUT_SECONDS,
    build_add_spec,
    get_unknown_classes_warning,
    set_default_model,
)
from squall.runs.requests import validate_name

cli = typer.Typer(help="List, add, import and export models.")


@cli.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the models, newest first."""
    rows = [_serialize_model(model) for model in list_models(Home()).values()]
    if as_json:
        print_json(rows)
    else:
        print_rows(rows)


@cli.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call the model.")],
    file: Annotated[Path, typer.Argument(help="A Python file that defines segment(points).")],
    python: Annotated[
        str | None, typer.Option(help="The interpreter, or the environment, that runs it. By default, Squall's own.")
    ] = None,
    classes: Annotated[str, typer.Option(help="Its classes: a set's name, or a TOML file.")] = SEMANTIC_KITTI.name,
    timeout: Annotated[float, typer.Option(help="The timeout for one scan, in seconds.")] = DEFAULT_TIMEOUT_SECONDS,
    as_json: AsJson = False,
) -> None:
    """Register your own model. Its file stays where it is, and runs in a separate process."""
    spec = build_add_spec(file, python, classes, timeout)
    home = Home()
    job = run_in_foreground(home, validate_name(name), spec)
    print_json_or_text(job.outcome, f"Added {job.name}. Score it with `squall evaluate`.", as_json)
    classes_warning = get_unknown_classes_warning(home, ClassSet.deserialize(spec.classes))
    print_warnings([*job.outcome["warnings"], classes_warning])


@cli.command("default")
def select_default(
    name: Annotated[str | None, typer.Argument(help="Without it, the current default is shown.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set the model that segment, triage and Inspect use unless given another."""
    home = Home()
    if name is not None:
        set_default_model(home, name)
    default_name = get_default_model_name(home)
    print_json_or_text({"model": default_name}, f"The default model is {default_name}.", as_json)


@cli.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(help="A checkpoint of the PointDR or DGUIL code, or Squall's own export.")],
    name: Annotated[str, typer.Option(help="What to call the model.")],
    voxel_size: Annotated[float, typer.Option(help="What a PointDR or DGUIL checkpoint was trained with.")] = 0.05,
    as_json: AsJson = False,
) -> None:
    """Import a model that was trained elsewhere."""
    home = Home()
    job = run_in_foreground(home, validate_name(name), build_import_spec(home, prepare_input_file(file), voxel_size))
    print_json_or_text(job.outcome, f"Imported {job.name}. Score it with `squall evaluate`.", as_json)


@cli.command()
def export(
    model: str,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default, model.safetensors.")] = None,
    compact: Annotated[bool, typer.Option(help="Only what prediction needs, with convolutions in float16.")] = False,
) -> None:
    """Write a model as a safetensors file that carries its own settings."""
    home = Home()
    path = export_model(home, model, output, compact)
    stdout.print(f"Wrote {path}.")


def _serialize_model(model: Model) -> dict[str, Any]:
    return {
        "name": model.name,
        "method": model.method,
        "source": model.source or "unknown",
        "preset": model.preset,
        "seed": model.seed if model.has_recipe else None,
        "steps": model.recipe["steps"] if model.has_recipe else None,
        "kind": model.kind,
        "file": model.code and model.code.path,
    }
