"""Published results below a ranking on SemanticSTF's official `val` split."""

import streamlit as st

from app.web.score_table import render_table_with_downloads
from app.web.state import URL_STATE
from engine.ranking.published import find_comparable_benchmark
from engine.ranking.ranking import Ranking
from squall.reports.paper import build_published_table


def render_published_rows(ranking: Ranking, key: str) -> None:
    """Render a toggle for the published rows whose source is of the same kind as `ranking`'s, if there are any."""
    benchmark = find_comparable_benchmark(ranking.board, ranking.first_entry)
    if benchmark and URL_STATE.render_toggle(f"Show published results for {benchmark}", f"published-{key}"):
        table = build_published_table(benchmark)
        st.markdown(f"**{table.caption}**")
        render_table_with_downloads(table, f"published-{key}", bold_best=False)
