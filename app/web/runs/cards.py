"""The card that displays one run's state, with its Cancel, Retry and Delete buttons."""

import streamlit as st

from app.web.account import can_change
from app.web.actions import render_action_button
from app.web.common import display_user_errors, escape_except_commands, render_error, render_job_progress
from app.web.navigation import render_page_link
from app.web.state import URL_STATE, SessionState
from squall.home import Home
from squall.leaderboards.queries import StoredResults
from squall.reports.escaping import escape_markdown
from squall.reports.progress import count_check_errors, format_progress, format_status
from squall.reports.runs import format_job_summary
from squall.runs.deletion import delete_run, plan_deletion
from squall.runs.queue import ACTIVE_STATES, Job, JobState, LiveWorker, cancel_job, get_waiting_reason, retry_job
from squall.services import list_stored_methods

CARD_STATE = SessionState("cards")
TITLE_PREFIXES = {  # by job kind
    "evaluate": "Scoring ",
    "limit": "Finding the limits of ",
    "score": "Scoring ",
    "import": "Importing ",
    "add": "Adding ",
    "predict": "Predicting with ",
    "check": "Checking ",
    "triage": "Triage with ",
}
BADGE_COLOURS = {
    JobState.QUEUED: "gray",
    JobState.RUNNING: "blue",
    JobState.DONE: "green",
    JobState.FAILED: "red",
    JobState.CANCELLED: "orange",
}


def render_run_card(home: Home, job: Job, live_workers: list[LiveWorker]) -> None:
    """Render the card of `job`. `live_workers` is used to explain why a queued run has not started."""
    with st.container(border=True, gap="xsmall", key=f"run-{job.id}"):
        with st.container(horizontal=True, vertical_alignment="center"):
            colour = "orange" if job.is_interrupted or count_check_errors(job) else BADGE_COLOURS[job.state]
            title = f"{TITLE_PREFIXES.get(job.spec.kind, '')}**{escape_markdown(job.name)}**"
            st.markdown(f":{colour}-badge[{format_status(job)}] {title}", width="stretch")
            if can_change(home):
                _render_buttons(home, job)
        progress_suffix = f"; {format_progress(job)}" if job.seconds is not None else ""
        summary = format_job_summary(job.spec, list_stored_methods(home))
        st.caption(escape_markdown(f"Run {job.id}: {summary}{progress_suffix}"))
        if job.state == JobState.RUNNING:
            render_job_progress(job)
        elif job.state == JobState.FAILED:
            render_error(job.error or "")
        elif job.state == JobState.DONE:
            _render_links(home, job)
        if waiting_reason := get_waiting_reason(job, live_workers):
            st.caption(escape_except_commands(waiting_reason))
        if CARD_STATE.get("deleting") == job.id and job.state not in ACTIVE_STATES and can_change(home):
            _render_delete_confirmation(home, job)


def _render_buttons(home: Home, job: Job) -> None:
    if job.state != JobState.DONE:
        label, action = ("Cancel", cancel_job) if job.state in ACTIVE_STATES else ("Retry", retry_job)
        with display_user_errors():
            if render_action_button(label, f"{label}-{job.id}", lambda: action(home, job.id)):
                CARD_STATE.set(deleting=None)
                st.rerun()
    if job.state not in ACTIVE_STATES:
        st.button("Delete", key=f"Delete-{job.id}", type="tertiary", on_click=lambda: CARD_STATE.set(deleting=job.id))


def _render_links(home: Home, job: Job) -> None:
    with st.container(horizontal=True):
        if job.spec.kind == "check":
            render_page_link(
                "datasets", "Its problems" if count_check_errors(job) else "Its report", {"dataset": job.name}
            )
            return
        if job.spec.kind == "triage":
            render_page_link("inspect", "Watch the drive", {"source": "Drive", "run": str(job.id)})
            return
        render_page_link("models", "Its model", {"model": job.name})
        for result in StoredResults(home).get_summaries(job.outcome.get("results", [])[-1:]).values():
            render_page_link("leaderboard", "Its ranking", {"board": str(result.board_id), "model": job.name})


def _render_delete_confirmation(home: Home, job: Job) -> None:
    with display_user_errors():
        st.warning(escape_markdown(str(plan_deletion(home, job.id))))
        with st.container(horizontal=True):
            if render_action_button(
                "Delete for good", f"delete-{job.id}", lambda: delete_run(home, job.id), type="primary"
            ):
                if URL_STATE.get("run") == str(job.id):
                    URL_STATE.set(run=None)
                st.rerun()
            st.button("Keep it", on_click=lambda: CARD_STATE.set(deleting=None))
