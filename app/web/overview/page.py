"""Compares the models across all targets and weather conditions in one matrix."""

import streamlit as st

from app.web.navigation import build_page_url, render_page_link
from app.web.overview.report import render_report_form
from app.web.results import render_empty_state, watch_results
from app.web.score_table import render_chart, render_table_with_downloads
from app.web.state import URL_STATE
from engine.ranking.columns import find_base_boards
from engine.ranking.overview import Overview
from engine.weather.condition import ALL
from squall.home import Home
from squall.leaderboards.queries import list_boards
from squall.leaderboards.rankings import get_overview, load_current_boards
from squall.reports.escaping import escape_markdown
from squall.reports.matrix import render_matrix_html
from squall.reports.overview import build_drop_chart, format_verdict, list_row_labels
from squall.reports.paper import build_paper_table, index_published_rows

ROW_COUNT_OPTIONS = ["10", "50", "200"]  # the first is the default


def render_page(home: Home) -> None:
    """Render the verdict, the score matrix with its controls, and the paper table and report toggles."""
    st.header("Which model is most robust?", anchor=False)
    watch_results(home)
    boards = load_current_boards(home)
    if not boards:
        if list_boards(home):
            st.info("Every result is for an earlier version of its dataset or of the weather. Score the models again.")
            render_page_link("leaderboard", "See those results")
        else:
            render_empty_state(home)
        return
    matrix_container = st.container()  # above the controls, but filled after them
    with st.container(horizontal=True):
        clear_board_id = _select_clear_board({str(key): boards[key].board.target for key in find_base_boards(boards)})
        overview = get_overview(home, clear_board_id, URL_STATE.get("by"), _get_row_count())
        titles = {column.key: column.title for column in overview.columns}
        URL_STATE.select_optional(
            "Rank by", "by", titles, placeholder=overview.ranked_by.title, width=220, dependent=True
        )
        if any(group.row_count > int(ROW_COUNT_OPTIONS[0]) for group in overview.groups) or URL_STATE.get("rows"):
            URL_STATE.select("Rows in a group", "rows", ROW_COUNT_OPTIONS, width=130)
    with matrix_container:
        st.markdown(f"##### {escape_markdown(format_verdict(overview))}", anchors=False)
        st.html(render_matrix_html(overview, build_page_url))
    if chart := build_drop_chart(overview):
        render_chart(chart)
    if URL_STATE.render_toggle("Make a table for a paper", "paper"):
        _render_paper_table(overview)
    if URL_STATE.render_toggle("Make a report", "report"):
        render_report_form(home, overview)


def _select_clear_board(labels: dict[str, str]) -> int | None:
    """Return the selected board's id. The menu is rendered only if there is a choice, or the URL names a board."""
    if len(labels) <= 1 and not URL_STATE.get("clear"):
        return None
    board_id = URL_STATE.select("Clear target", "clear", labels, width=220)
    return int(board_id) if board_id else None


def _get_row_count() -> int:
    raw_value = URL_STATE.get("rows")
    return int(raw_value if raw_value in ROW_COUNT_OPTIONS else ROW_COUNT_OPTIONS[0])


def _render_paper_table(overview: Overview) -> None:
    rows_by_name = {row.seeds.names[0]: row for row in overview.rows}
    labels = dict(zip(rows_by_name, list_row_labels(overview), strict=True))
    selected_names = URL_STATE.select_multiple(
        "Rows", "row", labels, placeholder="All that are shown", wrap=True, dependent=True
    )
    published_names = URL_STATE.select_multiple(
        "Published rows", "published", index_published_rows().keys(), placeholder="None", wrap=True
    )
    target_columns = {column.key: column for column in overview.columns if column.weather == ALL}
    titles = {key: f"The classes of {column.title}" for key, column in target_columns.items()}
    column_key = URL_STATE.select_optional(
        "Columns", "columns", titles, placeholder="Targets and weather", width=320, dependent=True
    )
    rows = [rows_by_name[name] for name in selected_names or rows_by_name]
    table = build_paper_table(overview, rows, published_names, target_columns.get(column_key or ""))
    render_table_with_downloads(table, "paper-table")
