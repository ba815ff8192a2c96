"""Elements that the Overview, Leaderboard and Models pages share."""

from collections import defaultdict

import streamlit as st

from app.web.common import display_user_errors, render_job_progress
from app.web.inspect import AFTER
from app.web.navigation import render_page_link
from engine.common.text import format_count
from engine.ranking.board import Board
from engine.ranking.result import Result
from engine.scoring.diagnosis import find_worst_scans
from engine.weather.condition import ALL
from squall.datasets.queries import find_split_by_fingerprint
from squall.home import Home
from squall.leaderboards.queries import StoredResults, get_boards_version
from squall.reports.escaping import escape_markdown
from squall.reports.table import format_cell
from squall.runs.queue import ACTIVE_STATES, JobState, list_runs

WORST_SCAN_COUNT = 6
MAX_ACTIVE_RUNS = 200


def watch_results(home: Home) -> None:
    """Render the progress of active runs, and rerun the page whenever a result changes."""
    with st.container():
        _poll_results(home, get_boards_version(home))


@st.fragment(run_every=3)
@display_user_errors()
def _poll_results(home: Home, rendered_version: int) -> None:
    if get_boards_version(home) != rendered_version:
        st.rerun()
    active_jobs = list_runs(home, MAX_ACTIVE_RUNS, ACTIVE_STATES)
    running_jobs = [job for job in active_jobs if job.state == JobState.RUNNING]
    for job in running_jobs:
        render_job_progress(job, f"{job.name}, ")
    if active_jobs:
        queued_count = len(active_jobs) - len(running_jobs)
        st.caption(f"{len(running_jobs)} running, {queued_count} queued. Their scores appear here as they finish.")


def render_empty_state(home: Home) -> None:
    """Render the next steps for a home that has no results."""
    if not list_runs(home, 1, ACTIVE_STATES):
        st.info("No result yet. Queue a run, and its row appears here as soon as it has been scored.")
    render_page_link("runs", "Go to Runs")
    render_page_link("published", "See what papers report")


def render_worst_scan_links(
    home: Home, board: Board, result: Result, model: str, class_name: str | None, versus: str | None = None
) -> None:
    """List the scans of `result` with the most errors, as links to Inspect, where `model` is compared with `versus`."""
    split = None if board.is_superseded else find_split_by_fingerprint(home, board.fingerprint, board.target)
    query_params = {"source": "Dataset", "split": split, "model": model, "versus": versus, "class": class_name}
    if result.condition.simulated:
        query_params |= {"weather": result.condition, "show": AFTER}
    elif result.condition != ALL:
        query_params["recorded"] = result.condition
    (accumulator,) = StoredResults(home).load_accumulators([result], by_scan=True)
    class_index = board.classes.indices[class_name] if class_name else None
    worst_scans = find_worst_scans(accumulator, class_index, WORST_SCAN_COUNT)
    for scan in worst_scans:
        score = "absent" if scan.score is None else f"{'IoU' if class_name else 'mIoU'} {format_cell(scan.score)}"
        errors = f"{scan.false_negatives:,} points missed" + (f", {scan.false_positives:,} false" if class_name else "")
        label = f"**{escape_markdown(scan.name)}** · {score} · {errors}"
        render_page_link("inspect", label, query_params | {"scan": scan.name}, disabled=split is None)
    if not worst_scans:
        st.caption("No point is wrong here.")
    elif board.is_superseded:
        st.caption("This version of the weather can no longer be simulated, so the scans cannot be opened.")
    elif split is None:
        st.caption("These scans are no longer registered as they were scored, so they cannot be opened.")


def format_board_labels(boards: dict[int, Board]) -> dict[str, str]:
    """Return the menu label of each board by its id, newest first and stale boards last.

    A target whose scans or classes have changed has a board for each version. Their labels include the board's id.
    """
    versions_by_target = defaultdict(set)
    for board in boards.values():
        versions_by_target[board.target].add((board.fingerprint, board.label_map))
    labels = {}
    for board_id, board in sorted(boards.items(), key=lambda item: (item[1].is_stale, -item[0])):
        id_suffix = f", board {board_id}" if len(versions_by_target[board.target]) > 1 else ""
        labels[str(board_id)] = _format_board_label(board) + id_suffix
    return labels


def _format_board_label(board: Board) -> str:
    label = f"{board.target}, {format_count(board.scans, 'scan')}, {'simulated' if board.simulated else 'real'}"
    if board.weather_version:
        label += ", under simulated weather"
    if board.is_superseded:
        label += f" v{board.weather_version} (superseded)"
    if board.label_map.startswith("pointdr"):
        label += ", the authors' label map"
    if board.outdated:
        label += ", an earlier version"
    return label
