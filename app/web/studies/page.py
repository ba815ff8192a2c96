"""Displays a study's progress, tables and figures."""

from functools import partial
from itertools import chain
from typing import Any

import pandas as pd
import streamlit as st

from app.viewer.image_export import export_figure_png
from app.web.account import can_change
from app.web.actions import render_action_button
from app.web.common import display_user_errors, render_download_button, wait_for_job
from app.web.navigation import render_page_link
from app.web.score_table import render_table_downloads
from app.web.state import URL_STATE
from squall.home import Home
from squall.reports.escaping import escape_markdown
from squall.reports.study import build_study_tables
from squall.reports.table import Table, format_cell
from squall.runs.job_artifacts import read_job_output
from squall.runs.queue import ACTIVE_STATES, RETRYABLE_STATES, Job, JobState, get_jobs, queue_job
from squall.studies.planning import MAX_FIGURE_MODELS, build_figure_spec, cancel_study, get_finished_models
from squall.studies.queries import StudyRecord, get_study_spec, list_studies, list_study_jobs
from squall.studies.tables import load_study_tables

FIGURE_LABELS = {"weather": "Figure 4: scans by weather", "features": "Figure 5: t-SNE of features"}


def render_page(home: Home) -> None:
    """Render the study menu and the selected study. Its figures need full access, since they display scans."""
    st.header("Studies", anchor=False)
    records = {record.id: record for record in list_studies(home)}
    if not records and not URL_STATE.get("study"):
        st.info("No study yet. On the Runs page, choose **A study** to queue one of the paper's tables.")
        render_page_link("runs", "Go to Runs")
        return
    labels = {str(record.id): f"{record.id}: {record.name}. {record.study.title}" for record in records.values()}
    record = records[int(URL_STATE.select("Study", "study", labels, width=560, resets=["target", "variants"]))]
    done_count = sum(job.state == JobState.DONE for job in chain(*list_study_jobs(home, record)))
    _poll_progress(home, record, done_count)
    for board_index, scores in enumerate(load_study_tables(home, record)):
        st.subheader(escape_markdown(f"{scores.board.target}, {scores.board.scan_description}"), anchor=False)
        for table_index, table in enumerate(build_study_tables(scores)):
            _render_table(table, f"study-{record.id}-{board_index}-{table_index}")
    if can_change(home) and (models := get_finished_models(home, record)):
        _render_figures(home, record, list(models))


def _render_table(table: Table, file_stem: str) -> None:
    st.markdown(f"**{escape_markdown(table.caption)}**")
    column_config = {"variant": st.column_config.Column(width=260, pinned=True)}
    width: Any = 640 if len(table.columns) <= 3 else "stretch"
    frame = pd.DataFrame([{name: format_cell(cell) for name, cell in row.items()} for row in table.rows])
    st.dataframe(frame, width, "content", hide_index=True, placeholder="", column_config=column_config)
    st.caption(escape_markdown(table.notes))
    render_table_downloads(table, file_stem)


@st.fragment(run_every=3)
@display_user_errors()
def _poll_progress(home: Home, record: StudyRecord, rendered_done_count: int) -> None:
    """Render the study's progress, and rerun the page when one of its runs has finished or been deleted."""
    job_ids = list(chain(*record.job_ids))
    states = [job.state for job in get_jobs(home, job_ids).values()]
    done_count = states.count(JobState.DONE)
    if done_count != rendered_done_count or len(states) < len(job_ids):
        st.rerun()
    if done_count < len(states):
        st.progress(done_count / len(states), f"{done_count} of {len(states)} runs are done.")
    can_cancel = any(state in ACTIVE_STATES for state in states) and can_change(home)
    if can_cancel and render_action_button("Cancel the rest", "cancel-study", lambda: cancel_study(home, record.id)):
        st.rerun()
    if retryable_count := sum(state in RETRYABLE_STATES for state in states):
        st.warning(f"{retryable_count} of its runs failed or were cancelled. Retry them on the Runs page.")


def _render_figures(home: Home, record: StudyRecord, variants: list[str]) -> None:
    spec = get_study_spec(home, record)
    st.subheader("Figures", anchor=False)
    default_variants = list(dict.fromkeys([variants[0], variants[-1]]))
    queued_jobs: dict[str, Job] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        target = URL_STATE.select("Scans of", "target", map(str, spec.targets), width=240)
        selected_variants = URL_STATE.select_multiple(
            "Variants", "variants", variants, default_variants, max_selections=MAX_FIGURE_MODELS, width=480
        )

        def queue_figure(name: str) -> Job:
            return queue_job(home, record.name, build_figure_spec(home, record, name, target, selected_variants))

        for name, label in FIGURE_LABELS.items():
            for job in render_action_button(label, name, partial(queue_figure, name), disabled=not selected_variants):
                queued_jobs[name] = job
    # A PNG is cached with the selection that it was made for, and is displayed only while that is selected.
    cache = st.session_state.setdefault("figures", {})
    selection = (record.id, target, selected_variants)
    for name, job in queued_jobs.items():
        with display_user_errors():
            npz_bytes = read_job_output(home, wait_for_job(home, job.id, "A worker is running the models"))
            cache[name] = selection, export_figure_png(home, name, npz_bytes)
    for name, (cached_selection, png_bytes) in cache.items():
        if cached_selection == selection:
            st.image(png_bytes, output_format="PNG")
            render_download_button("PNG", f"{name}.png", png_bytes, f"{name}.png")
