"""The table type that pages, the terminal and exports all render, and the formatting of its cells."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Self

Cell = str | int | float | None  # floats are scores; None is a score that does not exist
LOWER_IS_BETTER = (
    "mCE",
    "calibration error",
    "confident mistakes",
    "training minutes",
    "fall in weather",
    "model loss",
    "phantoms",
)
UNRANKED = ("spread", "million parameters", "sensor loss", "surviving mIoU", "% lost", "% false returns")


class MultiValueText(str):
    """A cell that is displayed as text, such as "+3.9 (+1.0 to +6.8)", and exported to CSV as its `values`.

    The key "" of `values` fills the cell's own column. Any other key fills a column named "COLUMN KEY".
    """

    values: dict[str, Cell]

    def __new__(cls, text: str, values: dict[str, Cell] | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.values = values or {}
        return cell


def format_difference(value: float, margin: float | None) -> MultiValueText:
    """Return a signed difference, followed by its interval of +/- `margin` unless that is None."""
    if margin is None:
        return MultiValueText(f"{value:+z.1f}", {"": value, "low": None, "high": None})
    low = value - margin
    high = value + margin
    return MultiValueText(f"{value:+z.1f} ({low:+.1f} to {high:+.1f})", {"": value, "low": low, "high": high})


def format_interval(low: float, high: float) -> MultiValueText:
    """Return the text "`low` to `high`", with one decimal."""
    return MultiValueText(f"{low:.1f} to {high:.1f}", {"low": low, "high": high})


@dataclass(frozen=True)
class Table:
    """A captioned table whose rows are dicts from column title to cell."""

    caption: str
    rows: list[dict[str, Cell]]
    notes: str = ""
    low_support_columns: list[str] = field(default_factory=list)  # shown with a dagger
    is_ranked: bool = True  # whether each column's best score is highlighted
    metadata: dict[str, str] = field(default_factory=dict)  # the caption's content, as extra columns for CSV
    groups: list[int] = field(default_factory=list)  # one for each row; best scores are chosen within a group

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    @property
    def full_caption(self) -> str:
        """The caption followed by the notes."""
        return f"{self.caption.removesuffix('.')}. {self.notes}".strip()

    def format_heading(self, column: str) -> str:
        """Return the column's title, with a dagger if its scores rest on few points."""
        return f"{column}\N{DAGGER}" if column in self.low_support_columns else column

    def find_best_scores(self) -> list[dict[str, float]]:
        """Return, for each row, the best score in each column among the ranked rows of its group."""
        groups = self.groups or [0] * len(self.rows)
        ranked_rows_by_group = defaultdict(list)
        for row, group in zip(self.rows, groups, strict=True):
            if self.is_ranked and row.get("rank") != "":
                ranked_rows_by_group[group].append(row)
        best_by_group = {group: _find_best_scores(rows) for group, rows in ranked_rows_by_group.items()}
        return [best_by_group.get(group, {}) for group in groups]


def _find_best_scores(rows: list[dict[str, Cell]]) -> dict[str, float]:
    """Return the best score of each ranked column that has at least two scores, one of them positive."""
    best_scores = {}
    for column in rows[0]:
        scores = [cell for row in rows if isinstance(cell := row.get(column), float)]
        if len(scores) > 1 and max(scores) > 0 and column not in UNRANKED:
            best_scores[column] = min(scores) if column in LOWER_IS_BETTER else max(scores)
    return best_scores


def format_cell(cell: Cell) -> str:
    """Return a score with one decimal, None as "", and any other cell as its text."""
    if cell is None:
        return ""
    return f"{cell:z.1f}" if isinstance(cell, float) else str(cell)
