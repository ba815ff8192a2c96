"""Displays one model: its scores on every target, its weaknesses, its recipe and its runs."""

import streamlit as st

from app.web.navigation import render_page_link
from app.web.results import format_board_labels, render_worst_scan_links, watch_results
from app.web.score_table import render_chart, render_table_with_downloads
from app.web.state import URL_STATE
from engine.models.model import ModelKind
from engine.weather.condition import ALL, Condition
from squall.home import Home
from squall.models.queries import list_model_names
from squall.models.summary import ModelSummary, load_model_summary
from squall.reports import charts
from squall.reports.escaping import escape_markdown
from squall.reports.model_tables import (
    build_model_scores_table,
    build_model_severity_table,
    build_weakest_classes_table,
)
from squall.reports.progress import format_duration

EXTERNAL_MODEL_DESCRIPTIONS = {
    ModelKind.IMPORTED: "A checkpoint from elsewhere",
    ModelKind.CODE: "A file of your own code",
    ModelKind.FUNCTION: "Code that is not in this home",
    ModelKind.PREDICTIONS: "Known only by its predictions",
}
MAX_SEED_BUTTONS = 9


def render_page(home: Home) -> None:
    """Render the model menu and the selected model's sections."""
    st.header("Models", anchor=False)
    watch_results(home)
    model_name = URL_STATE.select("Model", "model", list_model_names(home, runnable=False), width=320)
    summary = load_model_summary(home, model_name)
    st.markdown(escape_markdown(_describe_model(summary)))
    with st.container(horizontal=True):
        for name in summary.other_seeds[:MAX_SEED_BUTTONS]:
            st.button(escape_markdown(f"Another seed: {name}"), on_click=URL_STATE.set, kwargs={"model": name})
    if summary.boards:
        _render_scores(summary)
        _render_weaknesses(home, summary)
    else:
        st.info("It has not been scored yet. On the Runs page, choose **Score**.")
    _render_recipe_and_runs(summary)


def _describe_model(summary: ModelSummary) -> str:
    model = summary.model
    if model.is_external:
        sentences = [EXTERNAL_MODEL_DESCRIPTIONS[model.kind]]
    else:
        source = model.source + (" (simulated scans)" if model.simulated else "")
        sentences = [f"{summary.method}, trained on {source} with the recipe {summary.recipe} and seed {model.seed}"]
    if model.parameters:
        sentences.append(f"It has {model.parameters / 1e6:.1f} million parameters")
    if model.training_seconds:
        sentences.append(f"Training took {format_duration(model.training_seconds)}")
    return ". ".join(sentences) + "."


def _render_scores(summary: ModelSummary) -> None:
    st.subheader("Scores", anchor=False)
    render_table_with_downloads(build_model_scores_table(summary), "scores", max_visible_rows=10)
    for board_results in summary.boards:
        board = board_results.board
        if board.is_stale:
            continue
        severity_table = build_model_severity_table(summary.model.name, board_results)
        if severity_table.rows:
            st.subheader(escape_markdown(f"By severity, on {board.target}"), anchor=False)
            st.caption(f"Measured on {board.scan_description}.")
            render_chart(charts.build_severity_chart(severity_table))


def _render_weaknesses(home: Home, summary: ModelSummary) -> None:
    """Render the weakest classes and worst scans of one result, by default the one with the lowest mIoU."""
    st.subheader("Where it is weakest", anchor=False)
    results_by_board = {str(board_results.board_id): board_results for board_results in summary.boards}
    worst_results = {
        board_id: min(board_results.results.values(), key=lambda result: result.scores.miou or 0)
        for board_id, board_results in results_by_board.items()
    }
    default_board_id = min(
        results_by_board,
        key=lambda board_id: (results_by_board[board_id].board.is_stale, worst_results[board_id].scores.miou or 0),
    )
    labels = format_board_labels({board_results.board_id: board_results.board for board_results in summary.boards})
    with st.container(horizontal=True, vertical_alignment="bottom"):
        board_id = URL_STATE.select("Target", "board", labels, default_board_id, width=400, dependent=True)
        board_results = results_by_board[board_id]
        weather = URL_STATE.select(
            "Weather", "in", list(board_results.results), worst_results[board_id].condition, width=190, dependent=True
        )
        query_params = {"board": board_id, "weather": None if weather == ALL else weather}
        render_page_link("leaderboard", "Its board", query_params)
    result = board_results.results[Condition(weather)]
    classes_column, scans_column = st.columns(2, gap="large")
    with classes_column:
        st.markdown("**Weakest classes**")
        table = build_weakest_classes_table(summary.model.name, board_results, result)
        if table.rows:
            render_table_with_downloads(table, "classes", max_visible_rows=8)
    with scans_column:
        st.markdown("**Worst scans**")
        render_worst_scan_links(home, board_results.board, result, summary.model.name, class_name=None)


def _render_recipe_and_runs(summary: ModelSummary) -> None:
    model = summary.model
    recipe_column, runs_column = st.columns(2, gap="large")
    with recipe_column:
        st.subheader("Recipe", anchor=False)
        settings = model.code.model_dump() if model.code else model.recipe | model.options
        if settings and (model.has_recipe or model.code):
            lines = [f"{name} = {value}" for name, value in settings.items()]
            st.code("\n".join(lines), language=None, wrap_lines=True)
        else:
            st.caption("Squall does not know it.")
    with runs_column:
        st.subheader("Runs", anchor=False)
        for job in summary.runs:
            render_page_link("runs", f"Run {job.id}: {job.spec.kind}, {job.state}", {"run": str(job.id)})
        if not summary.runs:
            st.caption("None in this home.")
