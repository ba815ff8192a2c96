"""Exports rankings and single tables as CSV, JSON, Markdown and LaTeX."""

import csv
import io
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from pydantic_core import to_json

from engine.common.column_names import rename_reserved_columns
from engine.common.spreadsheet import escape_formula
from engine.ranking.ranking import Ranking
from engine.scoring.damage import Damage
from squall.reports.escaping import escape_latex, escape_markdown
from squall.reports.table import Cell, MultiValueText, Table, format_cell
from squall.reports.weather import build_paper_tables
from squall.runs.serialization import (
    iter_ranked_models,
    serialize_leaderboard,
    serialize_ranked_model,
    serialize_result,
)


def _format_cell_grid(table: Table, escape: Callable[[str], str], bold_template: str) -> list[list[str]]:
    """Return the header and the rows as escaped text, with each best score inserted into `bold_template`."""

    def format_markup(cell: Cell, best_score: float | None) -> str:
        if isinstance(cell, str):
            return escape(cell)
        is_best = best_score is not None and cell == best_score
        return bold_template % format_cell(cell) if is_best else format_cell(cell)

    grid = [[escape(table.format_heading(column)) for column in table.columns]]
    for row, best_scores in zip(table.rows, table.find_best_scores(), strict=True):
        grid.append([format_markup(row.get(column), best_scores.get(column)) for column in table.columns])
    return grid


def format_markdown_table(table: Table) -> str:
    """Return `table`'s caption and a Markdown table, with the best scores in bold."""
    header, *body = _format_cell_grid(table, escape_markdown, "**%s**")
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["--"] * len(header), *body)]
    return "\n".join([escape_markdown(table.full_caption), "", *lines, ""])


def format_latex_table(table: Table) -> str:
    """Return a LaTeX `table` environment, with the best scores in bold and a rule between groups. Needs booktabs."""
    header, *body = (" & ".join(cells) + r" \\" for cells in _format_cell_grid(table, escape_latex, r"\textbf{%s}"))
    alignment = "".join("l" if isinstance(cell, str) else "r" for cell in table.rows[0].values())
    for index in reversed(range(1, len(table.groups))):
        if table.groups[index] != table.groups[index - 1]:
            body.insert(index, r"\midrule")
    lines = [
        r"\begin{table}",
        rf"\caption{{{escape_latex(table.full_caption)}}}",
        r"\sbox0{\begin{tabular}{" + alignment + "}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
        r"\centering\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def format_csv_table(table: Table) -> str:
    """Return `table` as CSV, with its numbers as numbers and its `metadata` repeated in every row."""
    columns = {name: [row.get(name) for row in table.rows] for name in table.columns}
    csv_columns: dict[str, list[Cell]] = {}
    for name, cells in rename_reserved_columns(columns, table.metadata, "class or weather").items():
        csv_columns |= rename_reserved_columns(_split_column(name, cells), csv_columns, "class or weather")
    csv_columns |= {name: [value] * len(table.rows) for name, value in table.metadata.items()}
    return _format_csv([csv_columns, *zip(*csv_columns.values(), strict=True)])


def _split_column(name: str, cells: list[Cell]) -> dict[str, list[Cell]]:
    """Return a column for each value of the MultiValueText `cells`. Plain text among them goes to "`name` note"."""
    if not any(isinstance(cell, MultiValueText) for cell in cells):
        return {name: cells}
    cell_values = [
        cell.values if isinstance(cell, MultiValueText) else {"note": cell} if cell else {} for cell in cells
    ]
    keys = sorted(dict.fromkeys(key for values in cell_values for key in values), key=lambda key: key == "note")
    return {f"{name} {key}" if key else name: [values.get(key) for values in cell_values] for key in keys}


def _format_csv(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows(map(escape_formula, row) for row in rows)
    return output.getvalue()


def _format_paper_tables(format_table: Callable[[Table], str], rankings: list[Ranking]) -> str:
    return "\n".join(format_table(table) for table in build_paper_tables(rankings))


def format_rankings_json(rankings: list[Ranking]) -> str:
    """Return a JSON array with a record for each model."""
    return to_json(list(serialize_leaderboard(rankings)), indent=2).decode() + "\n"


def format_rankings_csv(rankings: list[Ranking]) -> str:
    """Return a row for each model and condition, with a column for each class of any of the boards."""
    rows = []
    class_names: dict[str, None] = {}
    for ranking, row, entry, results in iter_ranked_models(rankings):
        model_cells, row_cells = serialize_ranked_model(ranking, row, entry)
        for result in results:
            scores = serialize_result(result, ranking.board)
            ious = scores.pop("iou")
            damage = {name: scores.pop(name) for name in Damage().to_dict()}
            class_names |= dict.fromkeys(ious)
            rows.append((model_cells | scores, ious, row_cells | damage))
    if not rows:
        return ""
    leading_columns, _, trailing_columns = rows[0]
    class_columns = rename_reserved_columns(class_names, leading_columns | trailing_columns, "class")
    body = ([*leading.values(), *map(ious.get, class_names), *trailing.values()] for leading, ious, trailing in rows)
    return _format_csv([[*leading_columns, *class_columns, *trailing_columns], *body])


class ExportFormat(NamedTuple):
    """A file format for rankings. `write` returns the file's text."""

    title: str
    suffix: str
    write: Callable[[list[Ranking]], str]


EXPORT_FORMATS = {
    "csv": ExportFormat("CSV", "csv", format_rankings_csv),
    "json": ExportFormat("JSON", "json", format_rankings_json),
    "markdown": ExportFormat("Markdown", "md", partial(_format_paper_tables, format_markdown_table)),
    "latex": ExportFormat("LaTeX", "tex", partial(_format_paper_tables, format_latex_table)),
}
TABLE_WRITERS = {"csv": format_csv_table, "markdown": format_markdown_table, "latex": format_latex_table}
