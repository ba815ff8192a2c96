"""The form that generates the HTML robustness report."""

from functools import partial

import streamlit as st

from app.web.account import can_change, render_access_notice
from app.web.actions import render_action_button
from app.web.common import render_download_button, wait_for_job
from app.web.form_fields import get_split_labels
from app.web.state import SessionState
from engine.common.errors import SquallError
from engine.common.text import format_count
from engine.networks.compute import Compute
from engine.ranking.overview import Overview
from squall.home import Home
from squall.models.queries import list_model_names
from squall.reports.escaping import escape_markdown
from squall.reports.report_data import MAX_MODELS, ReportRequest, collect_report
from squall.runs.queue import (
    ACTIVE_STATES,
    Job,
    NewJob,
    ViewSpec,
    cancel_jobs,
    get_unschedulable_reason,
    list_live_workers,
    list_runs,
    queue_job,
    queue_jobs,
)

FORM = SessionState("report")


def render_report_form(home: Home, overview: Overview) -> None:
    """Render the form, which defaults to the two best models and the targets of `overview`. It needs full access."""
    if not can_change(home):
        render_access_notice(home)
        return
    split_labels = get_split_labels(home)
    overview_targets = dict.fromkeys(column.board.target for column in overview.columns)
    default_targets = [target for target in overview_targets if target in split_labels]
    default_models = [row.seeds.names[0] for row in overview.rows[:2]]
    label = "Models (the first is compared with the others)"
    models = FORM.select_multiple(
        label, "models", list_model_names(home, runnable=False), default_models, max_selections=MAX_MODELS
    )
    targets = FORM.select_multiple("Targets", "targets", split_labels, default_targets, wrap=True)
    request = ReportRequest.from_names(home, models, targets)
    missing_run_count = _render_missing_runs(home, request)
    cache_key = (models, targets, missing_run_count)
    if st.button("Write the report", type="primary"):
        from squall.reports.document import render_report_html  # Matplotlib is slow to import

        report = collect_report(request, partial(_run_inspection, home))
        st.session_state["report"] = cache_key, render_report_html(report)
    cached_key, html = st.session_state.get("report", (None, ""))
    if cached_key == cache_key:
        render_download_button("Download the report", "report.html", html.encode())


def _render_missing_runs(home: Home, request: ReportRequest) -> int:
    """Render a button that queues the runs that a full report still needs, and return their count."""
    missing_specs = request.list_missing_runs(Compute())
    if not missing_specs:
        return 0
    active_specs = [job.spec for job in list_runs(home, states=ACTIVE_STATES)]
    new_jobs = [NewJob(spec.model, spec) for spec in missing_specs if spec not in active_specs]
    text = f"A full report needs {format_count(len(missing_specs), 'more run')}, and until then says what is missing."
    if not new_jobs:
        text += " They are queued or running."
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(escape_markdown(text), width="content")
        label = f"Queue {format_count(len(new_jobs), 'run')}"
        if bool(new_jobs) and render_action_button(label, "report-rest", lambda: queue_jobs(home, new_jobs)):
            st.rerun()
    return len(missing_specs)


def _run_inspection(home: Home, spec: ViewSpec) -> Job:
    """Return the finished job. Raises SquallError at once if no worker can run it, so the report omits that image."""
    job = queue_job(home, spec.model, spec)
    if reason := get_unschedulable_reason(job, list_live_workers(home)):
        cancel_jobs(home, [job.id])
        raise SquallError(reason)
    return wait_for_job(home, job.id, "A worker is labelling the worst scans")
