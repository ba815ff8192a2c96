"""Lists the scans with the most errors for one cell of the leaderboard."""

import streamlit as st

from app.web.navigation import render_page_link
from app.web.results import render_worst_scan_links
from app.web.state import URL_STATE
from engine.ranking.board import Board
from engine.ranking.ranking import Ranking
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key
from squall.home import Home
from squall.reports.escaping import escape_markdown
from squall.reports.ranking import format_weather_name

MAX_SEED_OPTIONS = 10  # for each row


def render_worst_scans(home: Home, board: Board, rankings: list[Ranking], default_condition: Condition) -> None:
    """Render the model, condition and class menus, and links to the worst scans of that selection."""
    st.subheader("The scans behind a number", anchor=False)
    seed_groups = [row.seeds for ranking in rankings for row in ranking.rows]
    entries = {entry.model.name: (seeds, entry) for seeds in seed_groups for entry in seeds.entries[:MAX_SEED_OPTIONS]}
    with st.container(horizontal=True):
        model = URL_STATE.select("Model", "model", entries.keys(), width=260, dependent=True)
        seeds, entry = entries[model]
        result_ids = dict(entry.result_ids)
        clear_ids = next((clear.result_ids for clear in rankings[0].clear_entries if clear.model.name == model), {})
        if ALL in clear_ids and board.weather_version:
            result_ids[ALL] = clear_ids[ALL]
        conditions = sorted(result_ids, key=lambda condition: (condition != ALL, get_condition_sort_key(condition)))
        labels: dict[str, str] = {condition: format_weather_name(board, condition) for condition in conditions}
        default = default_condition if default_condition in result_ids else None
        condition = Condition(URL_STATE.select("Scored in", "in", labels, default, width=190, dependent=True))
        (result,) = entry.reader.get_results([result_ids[condition]])
        scored_classes = [name for name, iou in result.scores.iou.items() if iou is not None]
        class_name = URL_STATE.select_optional(
            "Class", "class", scored_classes, placeholder="All classes", width=190, dependent=True
        )
    seed_suffix = f", one of the {len(seeds.entries)} seeds of {seeds.name}," if len(seeds.entries) > 1 else ""
    weather_suffix = "" if labels[condition] == ALL else f" in {labels[condition]}"
    st.caption(
        escape_markdown(f"The scans where {model}{seed_suffix} gets most points wrong{weather_suffix}. ")
        + "Click a cell above to change the list, and a scan to see it in 3D."
    )
    versus_candidates = [ranking.baseline.names[0] for ranking in rankings if ranking.baseline]
    versus_candidates += [group.names[0] for group in seed_groups]
    versus = next((name for name in versus_candidates if name != model), None)
    render_worst_scan_links(home, board, result, model, class_name, versus)
    render_page_link("models", f"All about {escape_markdown(model)}", {"model": model})
