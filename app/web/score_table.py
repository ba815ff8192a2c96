"""Renders score tables, their download buttons and charts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from app.web.common import render_download_button
from squall.reports.escaping import escape_markdown
from squall.reports.export import EXPORT_FORMATS, TABLE_WRITERS
from squall.reports.table import LOWER_IS_BETTER, UNRANKED, Table

ROW_HEIGHT = 35  # pixels
MAX_VISIBLE_ROWS = 20
PINNED_COLUMNS = ("rank", "method", "variant", "ground truth")
UNSHADED_COLUMNS = (*LOWER_IS_BETTER, *UNRANKED, "mRR", "scans a second")


def render_table(
    table: Table,
    key: str | None = None,
    on_cell_click: Callable[[int, str], None] | None = None,
    bold_best: bool = True,
    max_visible_rows: int = MAX_VISIBLE_ROWS,
) -> None:
    """Render `table` as a heat map above its notes. `on_cell_click` receives the row index and the column name."""

    def handle_selection() -> None:
        for row, column in st.session_state[str(key)].selection.cells:
            if on_cell_click:
                on_cell_click(row, column)
        # Clear the selection, so that a second click on the same cell is also a change.
        st.session_state[str(key)] = {"selection": {"cells": []}}

    selection_options: dict[str, Any] = (
        {"on_select": handle_selection, "selection_mode": "single-cell"} if on_cell_click else {}
    )
    st.dataframe(
        _build_styler(table, bold_best),
        width="stretch" if len(table.columns) > 8 else 150 * len(table.columns),
        hide_index=True,
        placeholder="",
        height=ROW_HEIGHT * (min(len(table.rows), max_visible_rows) + 1) + 3,
        column_config={name: _build_column_config(table, name) for name in table.columns},
        column_order=sorted(table.columns, key=lambda name: name == "model" and "method" in table.columns),
        key=key,
        **selection_options,
    )
    if table.notes:
        st.caption(escape_markdown(table.notes))


def _build_styler(table: Table, bold_best: bool) -> Any:
    """Return a pandas Styler that shades each score by its value."""
    score_columns = [
        name for name in table.columns if not any(isinstance(row.get(name), str | int) for row in table.rows)
    ]
    frame = pd.DataFrame(table.rows).astype(dict.fromkeys(score_columns, "float64"))
    best_scores_by_row = table.find_best_scores()

    def get_cell_css(column: str, value: float, best_scores: dict[str, float]) -> str:
        opacity = 0 if column in UNSHADED_COLUMNS or pd.isna(value) else value / 180
        font_weight = "; font-weight: bold" if bold_best and value == best_scores.get(column) else ""
        return f"background-color: rgba(31, 111, 178, {opacity:.2f}){font_weight}"

    css_by_column = {
        name: list(map(partial(get_cell_css, name), frame[name], best_scores_by_row, strict=True))
        for name in score_columns
    }
    text_color = "#fafafa" if st.context.theme.type == "dark" else "#262730"  # Streamlit fades pinned columns
    pinned_css = {name: f"color: {text_color}" for name in PINNED_COLUMNS if name in frame}
    cell_css = pd.DataFrame(css_by_column, frame.index).assign(**pinned_css)
    styler = frame.style.apply(lambda _: cell_css, axis=None, subset=list(cell_css))
    return styler.format(precision=1, na_rep="", subset=score_columns)


def _build_column_config(table: Table, name: str) -> Any:
    max_length = max(len(str(row.get(name))) for row in table.rows)
    width = min(7 * max_length + 20, 400) if name in PINNED_COLUMNS and max_length > 12 else None
    return st.column_config.Column(table.format_heading(name), width=width, pinned=name in PINNED_COLUMNS)


def render_table_with_downloads(table: Table, file_stem: str, **table_options: Any) -> None:
    """Render `table` with the `table_options` of `render_table`, followed by its download buttons."""
    render_table(table, **table_options)
    render_table_downloads(table, file_stem)


def render_chart(chart: Any) -> None:
    """Render an Altair chart. Its width is passed as a number, so that it shrinks with a narrow window."""
    spec = chart.to_dict(validate=False)
    st.vega_lite_chart(spec=spec, width=spec.get("width", "content"))


def render_table_downloads(table: Table, file_stem: str) -> None:
    """Render a download button for each export format. `file_stem` must be unique on the page."""
    with st.container(horizontal=True):
        for format_name, write in TABLE_WRITERS.items():
            file_name = f"{file_stem}.{EXPORT_FORMATS[format_name].suffix}"
            render_download_button(EXPORT_FORMATS[format_name].title, file_name, partial(write, table), key=file_name)
