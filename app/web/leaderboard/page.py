"""Ranks the models on one target."""

from dataclasses import replace

import streamlit as st

from app.web.common import escape_except_commands, render_download_button
from app.web.leaderboard.sections import render_ranking_section
from app.web.leaderboard.views import (
    CLICKABLE_VIEWS,
    list_available_views,
    render_clickable_table,
)
from app.web.leaderboard.worst_scans import render_worst_scans
from app.web.results import format_board_labels, render_empty_state, watch_results
from app.web.state import URL_STATE
from engine.ranking.board import Board
from engine.ranking.entry import Entry
from engine.ranking.groups import RankingQuery, list_conditions
from engine.ranking.ranking import Ranking, list_weather_choices
from engine.weather.condition import Condition
from squall.home import Home
from squall.leaderboards.queries import list_board_entries, list_boards
from squall.leaderboards.rankings import rank_board
from squall.reports.export import EXPORT_FORMATS
from squall.reports.weather import build_condition_sets_table

ROW_COUNT_OPTIONS = ["10", "20", "50", "200"]
MAX_RANKINGS = 4
MAX_BASELINE_OPTIONS = 500
OUTDATED_WARNING = (
    "These results are for an earlier version of this dataset. Its scans, labels or classes have changed since."
)
SUPERSEDED_WARNING = (
    "These results are superseded. Their weather was not checked against real weather, and losing points could raise "
    "a score. Score the models again, on the Runs page or with `squall evaluate MODEL --target D --weather all`."
)


def render_page(home: Home) -> None:
    """Render the filters, the rankings in the selected view, and the worst scans of the selected cell."""
    st.header("Leaderboard", anchor=False)
    watch_results(home)
    boards = list_boards(home)
    if not boards and not URL_STATE.get("board"):
        render_empty_state(home)
        return
    with st.container(horizontal=True):
        board_id = int(URL_STATE.select("Target", "board", format_board_labels(boards), width=360))
        board = boards[board_id]
        entries = list_board_entries(home, board_id)
        conditions = list_conditions(entries)
        query = _render_filters(board, entries, conditions)
    if board.outdated:
        st.warning(OUTDATED_WARNING)
    if board.is_superseded:
        st.warning(escape_except_commands(SUPERSEDED_WARNING))
    view = URL_STATE.select_tab("View", "view", list_available_views(board, conditions), dependent=True, wrap=True)
    rankings = rank_board(home, board_id, query)
    if not rankings:
        st.info("No row matches these filters.")
        return
    if view == "Weather" or (view == "Ranking" and len(rankings) > 1):
        _render_suite_summary(rankings, board_id)
    for index, ranking in enumerate(rankings):
        render_ranking_section(home, view, ranking, f"{board_id}-{index}")
    if hidden_count := len({entry.group for entry in entries}) - len(rankings):
        st.caption(f"{hidden_count} more recipes are not shown. Filter by method or name to reach them.")
    if view in CLICKABLE_VIEWS:
        render_worst_scans(home, board, rankings, rankings[0].example_condition)
    _render_full_export_buttons(home, board_id, replace(query, max_rows=None, max_rankings=None))


def _render_suite_summary(rankings: list[Ranking], board_id: int) -> None:
    table = build_condition_sets_table(rankings)
    if table.rows:
        st.subheader("Mean mIoU by suite and effect", anchor=False)
        render_clickable_table(table, rankings, rankings[0].example_condition, f"suites-{board_id}")


def _render_full_export_buttons(home: Home, board_id: int, query: RankingQuery) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Every result of the matching models, seed by seed:", width="content")
        for export_format in (EXPORT_FORMATS["csv"], EXPORT_FORMATS["json"]):
            render_download_button(
                f"All as {export_format.title}",
                f"leaderboard.{export_format.suffix}",
                lambda write=export_format.write: write(rank_board(home, board_id, query)),
            )


def _render_filters(board: Board, entries: list[Entry], conditions: list[Condition]) -> RankingQuery:
    weather = None
    if conditions:
        placeholder = "A suite, or one" if board.weather_version else "All scans"
        weather_options = list_weather_choices(board, conditions)
        weather = URL_STATE.select_optional(
            "Weather", "weather", weather_options, placeholder=placeholder, width=170, resets=["in"], dependent=True
        )
    model_names = [entry.model.name for entry in entries]
    methods = sorted({entry.model.method for entry in entries})
    selected_methods = URL_STATE.select_multiple(
        "Methods", "method", methods, placeholder="All", width=180, dependent=True
    )
    search = URL_STATE.render_text_input("Name contains", "search", width=130).strip()
    baseline_options = [name for name in model_names if search.casefold() in name.casefold()][-MAX_BASELINE_OPTIONS:]
    # The selected baseline stays listed even if the search or the limit excludes it.
    baseline_options += {str(URL_STATE.get("baseline"))}.intersection(model_names).difference(baseline_options)
    baseline = URL_STATE.select_optional(
        "Baseline", "baseline", baseline_options, placeholder="source-only", width=180, dependent=True
    )
    row_count = int(URL_STATE.select("Rows", "rows", ROW_COUNT_OPTIONS, "20", width=90))
    return RankingQuery(baseline, weather, frozenset(selected_methods), search, row_count, MAX_RANKINGS)
