"""One ranking's section of the page: its heading, its notes and the selected view."""

import streamlit as st

from app.web.leaderboard.completion import render_completion_controls
from app.web.leaderboard.published import render_published_rows
from app.web.leaderboard.views import CLICKABLE_VIEWS, SINGLE_CONDITION_VIEWS, VIEW_RENDERERS
from engine.ranking.ranking import Ranking
from engine.weather.condition import ALL
from squall.home import Home
from squall.reports.escaping import escape_markdown
from squall.reports.ranking import format_group_title, format_ranking_metric


def render_ranking_section(home: Home, view: str, ranking: Ranking, key: str) -> None:
    """Render `ranking` in `view`, which is a key of `VIEW_RENDERERS`. `key` must be unique on the page."""
    condition = ranking.example_condition
    is_single_condition = view in SINGLE_CONDITION_VIEWS and condition != ALL
    title = format_group_title(ranking.first_entry)
    st.subheader(escape_markdown(f"{title}, in {condition}" if is_single_condition else title), anchor=False)
    notes = [f"Recipe {ranking.first_entry.recipe}. Scores are in percent, {ranking.provenance}."]
    if ranking.ranked_on != [ALL]:
        notes.append(f"Ranked by {format_ranking_metric(ranking)}.")
    if ranking.row_count > len(ranking.rows):
        notes.append(f"The best {len(ranking.rows)} of {ranking.row_count:,} rows.")
    if is_single_condition and condition != ranking.requested_weather:
        notes.append("This view shows one weather; choose it above.")
    st.caption(escape_markdown(" ".join(notes)))
    if view in SINGLE_CONDITION_VIEWS and not any(row.seeds.get_result_ids(condition) for row in ranking.rows):
        st.caption(escape_markdown(f"None of these was scored in {condition}."))
    else:
        VIEW_RENDERERS[view](home, ranking, condition, f"{view.split()[0].lower()}-{key}")
    render_completion_controls(home, ranking, key)
    if view in CLICKABLE_VIEWS:
        render_published_rows(ranking, key)
