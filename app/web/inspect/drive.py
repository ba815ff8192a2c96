"""The Drive tab: queues the triage of a drive, and plays the result."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import streamlit as st

from app.viewer.player import SweepSource, render_player
from app.web.account import is_local_visitor
from app.web.actions import render_action_button
from app.web.common import (
    display_user_errors,
    escape_except_commands,
    render_download_button,
    render_error,
    render_job_progress,
)
from app.web.inspect.downloads import render_label_downloads, sanitize_file_stem
from app.web.inspect.upload import select_read_options
from app.web.state import URL_STATE, SessionState
from engine.common.errors import SquallError
from engine.drives.drive import DriveRef
from engine.models.segmenter import Prediction
from engine.networks.compute import Compute
from squall.datasets.registration import resolve_data_path
from squall.drives.triage_runs import TriageResult, list_triage_runs, plan_triage
from squall.home import Home
from squall.models.queries import get_default_model_name, list_model_names
from squall.reports.drives import DOUBT_NOTE, format_timestamp, format_triage_csv
from squall.reports.escaping import escape_markdown
from squall.reports.layers import build_sweep_scene
from squall.reports.scene import Scene
from squall.runs.queue import (
    ACTIVE_STATES,
    Job,
    JobState,
    TriageSpec,
    build_job_error,
    cancel_jobs,
    get_job,
    get_waiting_reason,
    list_live_workers,
    queue_job,
    retry_job,
)

FORM = SessionState("drive")
WORST_SWEEP_COUNT = 5
EMPTY_STATE_MESSAGE = (
    "Give the path of a directory of scans, an MCAP file or a ROS bag on the server. Squall labels every sweep, marks "
    "those where the model is most likely wrong, and plays the drive."
)
NO_DATA_ROOTS_MESSAGE = (
    "To open a drive from another machine, the server needs `SQUALL_DATA_ROOTS`. Or run `squall triage` there."
)


@dataclass(frozen=True)
class _OpenDrive:
    triage: TriageResult
    sweep_source: SweepSource


def select_drive(home: Home) -> tuple[Job, TriageSpec] | None:
    """Render the menu of triage runs and the form for a new one. Return the selected run, if any."""
    runs = {str(job.id): (job, spec) for job, spec in list_triage_runs(home)}
    labels = {run_id: f"{Path(spec.drive.path).name}, {spec.model}, run {run_id}" for run_id, (_, spec) in runs.items()}
    menu_container = st.container()
    if is_local_visitor() or home.settings.data_root_paths:
        _render_triage_form(home)
    else:
        st.caption(NO_DATA_ROOTS_MESSAGE)
    with menu_container:
        run_id = URL_STATE.select_optional("Triaged drive", "run", labels, placeholder="None chosen", resets=["sweep"])
    return runs[run_id] if run_id else None


def render_drive(home: Home, run: tuple[Job, TriageSpec] | None) -> None:
    """Render the player if the triage `run` is done, and otherwise its progress or its error."""
    if run is None:
        close_drive()
        st.info(EMPTY_STATE_MESSAGE)
        return
    job, spec = run
    if job.state == JobState.DONE:
        _render_playback(_open_drive(home, job, spec))
        return
    close_drive()
    if job.state in ACTIVE_STATES:
        _poll_triage(home, job.id)
    else:
        render_error(str(build_job_error(job)))
        if render_action_button("Retry", "retry-triage", partial(retry_job, home, job.id)):
            st.rerun()


def close_drive() -> None:
    """Release this tab's open drive, after which its sweeps are no longer served."""
    st.session_state.pop("drive", None)


def _render_triage_form(home: Home) -> None:
    with display_user_errors(), st.container(border=True):
        path = FORM.render_text_input("Path of a drive", "path").strip()
        topic = FORM.render_text_input("Topic", "topic", placeholder="The only point cloud").strip() or None
        model_names = list_model_names(home, runnable=True)
        model = FORM.select("Model", "model", model_names, get_default_model_name(home))
        with st.expander("More"):
            second_model = FORM.select_optional("Second model", "second", model_names, placeholder="None")
            read_options = select_read_options(FORM, is_raw=True)
        is_local = is_local_visitor()

        def queue_triage() -> Job:
            if not path:
                raise SquallError("Give the drive's path first.")
            drive_ref = DriveRef.from_path(Path(path) if is_local else resolve_data_path(home, Path(path)), topic)
            spec, existing_job = plan_triage(home, drive_ref, model, second_model, read_options, Compute())
            return existing_job or queue_job(home, spec.model, spec)

        for job in render_action_button("Label and triage", "triage", queue_triage, type="primary"):
            URL_STATE.set(run=str(job.id), sweep=None)
            st.rerun()


@st.fragment(run_every=1)
def _poll_triage(home: Home, job_id: int) -> None:
    with display_user_errors():
        job = get_job(home, job_id)
        if job.state not in ACTIVE_STATES:
            st.rerun()
        render_job_progress(job, f"Run {job.id}, ")
        waiting_reason = get_waiting_reason(job, list_live_workers(home))
        st.caption(escape_except_commands(waiting_reason or "It goes on if you leave this page."))
        render_action_button("Cancel", "cancel-triage", lambda: cancel_jobs(home, [job_id]))


def _open_drive(home: Home, job: Job, spec: TriageSpec) -> _OpenDrive:
    """Cached in the session, since indexing a long recording's sweeps takes seconds."""
    cached_drive = st.session_state.get("drive")
    if cached_drive is not None and cached_drive.triage.job == job:
        return cached_drive
    close_drive()
    triage = TriageResult.open(home, job, spec)
    triage.validate_drive_unchanged()
    worst_indices = triage.rank_sweep_indices()[:WORST_SWEEP_COUNT]
    worst_sweeps = [(index, triage.drive.sweeps[index].stem[-12:]) for index in worst_indices]
    doubt_scores = [score.doubt for score in triage.doubt_scores]
    drive = _OpenDrive(triage, SweepSource(partial(_build_scene, triage), doubt_scores, worst_sweeps))
    st.session_state["drive"] = drive
    return drive


def _build_scene(triage: TriageResult, sweep_index: int) -> Scene:
    scan, prediction = triage.read_sweep(sweep_index)
    sweep = triage.drive.sweeps[sweep_index]
    doubt, reasons = triage.doubt_scores[sweep_index]
    elapsed_seconds = triage.drive.get_elapsed_seconds(sweep)
    time_suffix = "" if elapsed_seconds is None else f", at {format_timestamp(elapsed_seconds)}"
    reasons_suffix = f" ({'; '.join(reasons)})" if reasons else ""
    return replace(
        build_sweep_scene(scan, prediction.labels, prediction.unstable_mask, triage.classes),
        subject=f"run {triage.job.id}",
        name=sanitize_file_stem(sweep.stem),
        caption=f"Sweep {sweep.stem}{time_suffix}, labelled by {triage.job.name}. Doubt {doubt:.0f}{reasons_suffix}.",
    )


def _render_playback(drive: _OpenDrive) -> None:
    triage = drive.triage
    sweep_index = _get_sweep_index(len(triage.doubt_scores))
    with st.container(gap=None):
        for warning in triage.job.outcome["warnings"]:
            st.warning(escape_markdown(warning))
    render_player(drive.sweep_source, sweep_index, lambda index: URL_STATE.set(sweep=str(index)))
    st.caption(DOUBT_NOTE)
    render_download_button("The ranking, as CSV", f"triage-{triage.job.id}.csv", partial(format_triage_csv, triage))
    with suppress(SquallError):  # the player displays the same error
        scan, prediction = triage.read_sweep(sweep_index)
        stem = sanitize_file_stem(triage.drive.sweeps[sweep_index].stem)
        render_label_downloads(f"Sweep {stem}", stem, scan, Prediction(prediction.labels), triage.classes)


def _get_sweep_index(sweep_count: int) -> int:
    """Return the URL's `sweep` parameter. Raises SquallError unless it is an index below `sweep_count`."""
    raw_value = str(URL_STATE.get("sweep", 0))
    digits = raw_value[:12]  # int() raises ValueError for thousands of digits
    if not raw_value.isdecimal() or int(digits) >= sweep_count:
        raise SquallError(f"This drive has no sweep {raw_value}. It has 0 to {sweep_count - 1}.")
    return int(digits)
