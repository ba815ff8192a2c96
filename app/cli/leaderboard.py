"""The `squall leaderboard` command."""

from typing import Annotated

import typer

from app.cli.output import AsJson, print_json, print_rows, stdout
from engine.common.errors import get_choice
from engine.ranking.groups import RankingQuery
from engine.ranking.published import PUBLISHED_FOOTNOTE, load_published_boards
from squall.home import Home
from squall.leaderboards.rankings import find_rankings
from squall.reports.export import EXPORT_FORMATS
from squall.reports.weather import build_paper_tables

cli = typer.Typer()


@cli.command()
def leaderboard(
    target: Annotated[str | None, typer.Option(help="DATASET or DATASET:SPLIT. By default, all of them.")] = None,
    file_format: Annotated[str, typer.Option("--format", help=f"One of table, {', '.join(EXPORT_FORMATS)}.")] = "table",
    baseline: Annotated[
        str | None, typer.Option(help="The model that differences and mCE are against. By default, source-only.")
    ] = None,
    weather: Annotated[
        str | None, typer.Option(help="Rank by a suite, an effect or a condition, such as sensor, rain or fog:heavy.")
    ] = None,
    methods: Annotated[list[str] | None, typer.Option("--method", help="Only this method. Repeat for more.")] = None,
    search: Annotated[str, typer.Option(help="Only models whose name contains this.")] = "",
    rows: Annotated[int | None, typer.Option(min=1, help="Only the best rows of each ranking.")] = None,
    published: Annotated[bool, typer.Option("--published", help="What papers report, as a table or JSON.")] = False,
    as_json: AsJson = False,
) -> None:
    """Rank the models on each target."""
    home = Home()
    format_name = "json" if as_json else file_format
    export_format = get_choice("format", format_name, {"table": None, **EXPORT_FORMATS})
    if published:
        _print_published_boards(format_name)
        return
    rankings = find_rankings(home, target, RankingQuery(baseline, weather, frozenset(methods or []), search, rows))
    if export_format:
        print(export_format.write(rankings), end="")
        return
    for table in build_paper_tables(rankings, include_absent_classes=False):
        stdout.print(table.caption, style="bold")
        print_rows({table.format_heading(name): cell for name, cell in row.items()} for row in table.rows)
        stdout.print(f"{table.notes}\n" if table.notes else "")
    if not rankings:
        stdout.print("No row matches." if methods or search else "No result yet. Train a model with `squall train`.")


def _print_published_boards(format_name: str) -> None:
    get_choice("format for published results", format_name, {"table": None, "json": None})
    boards = load_published_boards()
    if format_name == "json":
        print_json({"boards": boards, "footnote": PUBLISHED_FOOTNOTE})
        return
    for name, rows in boards.items():
        stdout.print(f"{name}: published, not measured by Squall", style="bold")
        print_rows(map(dict, rows))
        stdout.print()
    stdout.print(PUBLISHED_FOOTNOTE)
