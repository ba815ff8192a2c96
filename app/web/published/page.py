"""Displays the results that papers report."""

import streamlit as st

from app.web.score_table import render_table_with_downloads
from app.web.state import URL_STATE
from engine.ranking.published import load_published_boards
from squall.home import Home
from squall.reports.paper import build_published_table


def render_page(home: Home) -> None:
    """Render a tab for each published benchmark. `home` is unused, since these results ship with Squall."""
    st.header("Published results", anchor=False)
    st.caption(
        "Copied from papers, or at second hand where the evidence column says so. "
        "Squall did not measure these, and never ranks them with its own."
    )
    boards = load_published_boards()
    name = URL_STATE.select_tab("Benchmark", "benchmark", boards.keys(), wrap=True)
    render_table_with_downloads(build_published_table(name), "published", max_visible_rows=len(boards[name]))
