"""The `squall weather` command."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.output import AsJson, print_json_or_text, print_warnings, show_count_progress
from app.cli.read_options import Columns, IntensityScale, Level, SensorHeight, Units, Up, parse_read_options
from engine.common.errors import SquallError
from engine.common.text import format_count, format_truncated_list
from engine.export.writers import WEATHERED_OUTPUT_FORMATS
from engine.scans.read_options import ReadOptions
from squall.datasets.weathering import write_weathered_dataset, write_weathered_scan
from squall.home import Home

cli = typer.Typer()
OUTPUT_HELP = f"For a scan, a file: {', '.join(WEATHERED_OUTPUT_FORMATS)}. For a dataset, a directory."


@cli.command()
def weather(
    context: typer.Context,
    conditions: Annotated[list[str], typer.Option("--weather", help=f"Apply {options.WEATHER_HELP}")],
    output: Annotated[Path, typer.Option("--output", "-o", help=OUTPUT_HELP)],
    scan: Annotated[Path | None, typer.Argument(help="A scan file.")] = None,
    target: Annotated[str | None, typer.Option(help="DATASET or DATASET:SPLIT, instead of a scan.")] = None,
    columns: Columns = None,
    intensity_scale: IntensityScale = None,
    sensor_height: SensorHeight = None,
    up: Up = "z",
    units: Units = None,
    level: Level = True,
    as_json: AsJson = False,
) -> None:
    """Write a copy of a scan, or of a dataset, in simulated weather."""
    home = Home()
    read_options = parse_read_options(context)
    if scan and not target:
        if len(conditions) > 1:
            raise SquallError("A scan takes one --weather. Several need --target.")
        report = write_weathered_scan(home, scan, conditions[0], output, read_options)
        summary = (
            f"Wrote {output}: {report['points']:,} points in simulated {report['condition']}. "
            f"{report['lost']:.1f}% were lost, and {report['false_returns']:.1f}% became false returns."
        )
    elif target and not scan:
        if read_options != ReadOptions():
            raise SquallError(
                "A dataset is read as its kind says. Read options such as --columns apply only to a scan."
            )
        with show_count_progress("Writing") as on_progress:
            report = write_weathered_dataset(home, target, conditions, output, on_progress)
        directories = format_truncated_list(list(report["folders"].values()))
        summary = (
            f"Wrote {format_count(report['scans'], 'scan')} of {report['target']} to each of these directories in "
            f"{output}: {directories}.\nPut your model's labels for each in DIRECTORY/sequences/NN/predictions, "
            "and give the same --target and --weather to `squall score`."
        )
    else:
        raise SquallError("Give either a scan file or --target.")
    print_json_or_text(report, summary, as_json)
    print_warnings(report["warnings"])
