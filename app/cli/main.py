"""The `squall` command: its subcommands, and the conversion of errors to one line and an exit code."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli import datasets, exchange, leaderboard, models, runs, safety, scans, services, study, training, weather
from app.cli.output import stderr
from app.cli.repeated_options import validate_no_repeated_options
from squall.home import format_expected_error

ERROR_EXIT_CODE = 1
USAGE_EXIT_CODE = 2

cli = typer.Typer(
    help="Measure how LiDAR segmentation holds up in weather it never saw.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help shows a flag as if it took a value
    context_settings={"max_content_width": 130},
)
for module in (services, training, study, scans, weather, exchange, safety, leaderboard):
    cli.add_typer(module.cli)
cli.add_typer(datasets.cli, name="dataset")
cli.add_typer(scans.scan_cli, name="scan")
cli.add_typer(models.cli, name="model")
cli.add_typer(runs.cli, name="runs")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(version("squall"))
        raise typer.Exit


@cli.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def run_cli() -> None:
    """Run the command in sys.argv and exit. An expected error is printed without a traceback."""
    arguments = sys.argv[1:]
    try:
        validate_no_repeated_options(cli, arguments)
        sys.exit(cli(arguments or ["--help"], prog_name="squall", standalone_mode=False))
    except typer.TyperException as error:
        stderr.print(f"Error: {_format_usage_error(error)}")
        sys.exit(USAGE_EXIT_CODE)
    except Exception as error:
        message = format_expected_error(error)
        if not message:
            raise
        stderr.print(f"Error: {message}")
        sys.exit(ERROR_EXIT_CODE)


def _format_usage_error(error: typer.TyperException) -> str:
    """Return Typer's message as one line that points to --help. Not all of its messages end in punctuation."""
    message = " ".join(error.format_message().split())
    full_stop = "" if message.endswith((".", "?")) else "."
    return f"{message}{full_stop} See --help."
