"""The `squall dataset` commands."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.output import AsJson, print_json, print_json_or_text, print_rows, print_warnings, stderr, stdout
from app.cli.running import run_in_foreground
from engine.common.errors import SquallError
from engine.datasets import KIND_NAMES
from squall.datasets.queries import Dataset, get_dataset, list_dataset_reports, list_datasets
from squall.datasets.registration import add_dataset, read_classes_file, remove_dataset
from squall.home import Home
from squall.runs.queue import CheckSpec

cli = typer.Typer(help="Register and check datasets.")


@cli.command()
def add(
    name: str,
    path: Annotated[Path, typer.Argument(help="The directory of the unpacked dataset, complete or partial.")],
    kind: Annotated[str, typer.Option(help=f"One of {', '.join(KIND_NAMES)}.")],
    classes: Annotated[Path | None, typer.Option(help="For --kind folder: the TOML file that describes it.")] = None,
    label_map: Annotated[
        str, typer.Option(help="official, or for SemanticKITTI pointdr: the map of the authors' code.")
    ] = "official",
    as_json: AsJson = False,
) -> None:
    """Register a dataset. Its files stay where they are."""
    home = Home()
    if scan_error := add_dataset(home, name, path, kind, label_map, read_classes_file(classes)):
        print_warnings([f"{scan_error} `squall dataset check {name}` lists every problem."])
    dataset = get_dataset(home, name)
    for note in dataset.format.list_notes():
        stderr.print(note)
    print_json_or_text(_serialize_dataset(dataset), f"Added {name}: {_format_scan_counts(dataset)}.", as_json)


@cli.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the registered datasets."""
    home = Home()
    datasets = list_datasets(home).values()
    if as_json:
        print_json([_serialize_dataset(dataset) for dataset in datasets])
    else:
        print_rows(
            {
                "name": dataset.name,
                "kind": dataset.kind,
                "scans": _format_scan_counts(dataset),
                "path": dataset.path or "built in, simulated",
            }
            for dataset in datasets
        )


@cli.command()
def check(name: str, as_json: AsJson = False) -> None:
    """Read every labelled scan and report dataset problem."""
    home = Home()
    run_in_foreground(home, name, CheckSpec(dataset=name, path=get_dataset(home, name).path, whole=True))
    report = list_dataset_reports(home)[name]
    if as_json:
        print_json(
            {
                "dataset": name,
                "scans": report.read,
                "problems": report.problems,
                "official": report.official,
                "notes": report.notes,
            }
        )
    else:
        lines = [f"{split} has the official number of scans." for split in report.official]
        lines += report.notes
        lines += report.problems or [f"All {report.read:,} labelled scans of {name} read without a problem."]
        stdout.print("\n".join(lines))
    if report.problems:
        raise SquallError(f"{len(report.problems):,} of the {report.read:,} scans of {name} have a problem.")


@cli.command()
def remove(name: str) -> None:
    """Unregister a dataset. Its files and its results stay."""
    home = Home()
    remove_dataset(home, name)
    stdout.print(f"Removed {name}.")


def _format_scan_counts(dataset: Dataset) -> str:
    return ", ".join(f"{split} {count:,}" for split, count in dataset.scans.items())


def _serialize_dataset(dataset: Dataset) -> dict[str, object]:
    fields = {name: value for name, value in vars(dataset).items() if name != "description"}
    return fields | {"classes": dataset.format.resolved_classes.names}
