"""Queues runs and displays their progress."""

import streamlit as st

from app.web.account import can_change, render_access_notice
from app.web.common import display_user_errors
from app.web.runs.cards import render_run_card
from app.web.runs.details import render_run_details
from app.web.runs.form import render_new_run_form
from app.web.runs.workers import render_workers
from app.web.state import URL_STATE
from squall.home import Home
from squall.runs.queue import (
    ACTIVE_STATES,
    RUNS_QUEUE,
    Job,
    JobState,
    LiveWorker,
    get_jobs,
    list_live_workers,
    list_runs,
)

MAX_LISTED_RUNS = 200
MAX_CARDS = 6
CARDS_RESERVED_FOR_ENDED_RUNS = 2


def render_page(home: Home) -> None:
    """Render the new run form beside the run cards and the workers."""
    form_column, activity_column = st.columns([2, 3], gap="large")
    with form_column:
        st.header("New run", anchor=False)
        with display_user_errors():
            if can_change(home):
                render_new_run_form(home)
            else:
                render_access_notice(home)
    with activity_column:
        st.header("Runs", anchor=False)
        _poll_activity(home, URL_STATE.get("run"))


@st.fragment(run_every=2)
def _poll_activity(home: Home, rendered_run_id: str | None) -> None:
    if URL_STATE.get("run") != rendered_run_id:
        st.rerun()  # only a full rerun synchronises the state with the new URL
    with display_user_errors():
        live_workers = list_live_workers(home)
        with st.container(), display_user_errors():
            _render_runs(home, live_workers)
        render_workers(home, live_workers)


def _load_runs(home: Home) -> dict[int, Job]:
    """Return the newest runs, all running ones and the one that the URL names, by id."""
    runs = {job.id: job for job in (*list_runs(home, MAX_LISTED_RUNS), *list_runs(home, states=(JobState.RUNNING,)))}
    requested_id = str(URL_STATE.get("run", ""))
    if requested_id.isdecimal() and len(requested_id) < 10:  # it must fit a 32-bit column
        runs |= {job.id: job for job in get_jobs(home, [int(requested_id)]).values() if job.queue == RUNS_QUEUE}
    return runs


def _render_runs(home: Home, live_workers: list[LiveWorker]) -> None:
    runs = _load_runs(home)
    if not runs:
        st.info("No run yet. Queue one with the form, and follow it here.")
        return
    active_jobs = [job for job in runs.values() if job.state in ACTIVE_STATES]
    active_jobs.sort(key=lambda job: (job.state == JobState.QUEUED, job.id))
    ended_jobs = [job for job in runs.values() if job.state not in ACTIVE_STATES]
    visible_jobs = active_jobs[: MAX_CARDS - min(len(ended_jobs), CARDS_RESERVED_FOR_ENDED_RUNS)]
    visible_jobs += ended_jobs[: MAX_CARDS - len(visible_jobs)]
    with st.container():  # a single element, so that the details keep their position and open tab as the cards change
        for job in visible_jobs:
            render_run_card(home, job, live_workers)
        if hidden_count := sum(job not in visible_jobs for job in active_jobs):
            st.caption(f"And {hidden_count:,} more that are queued or running.")
    default_job = next((job for job in active_jobs if job.state == JobState.RUNNING), visible_jobs[0])
    selected_id = URL_STATE.select_optional(
        "Details of" if len(runs) == len(visible_jobs) else f"Details of any of the last {len(runs)} runs",
        "run",
        {str(job.id): f"{job.id}: {job.name}" for job in runs.values()},
        placeholder=f"{default_job.id}: {default_job.name}",
    )
    selected_job = runs[int(selected_id)] if selected_id else default_job
    if selected_job not in visible_jobs:
        render_run_card(home, selected_job, live_workers)
    render_run_details(home, selected_job)
