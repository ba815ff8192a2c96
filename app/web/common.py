"""Elements that most pages use: error messages, download buttons and job progress."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import streamlit as st

from squall.home import Home, format_expected_error
from squall.reports.escaping import escape_markdown
from squall.reports.progress import format_progress
from squall.runs.queue import (
    ACTIVE_STATES,
    Job,
    JobState,
    build_job_error,
    get_job,
    get_unschedulable_reason,
    list_live_workers,
)

POLL_INTERVAL_SECONDS = 0.03
POLLS_PER_NOTICE = 20


@contextmanager
def display_user_errors() -> Iterator[None]:
    """Catch an error that the user can fix, and render it in place of the rest of the block. Others propagate."""
    try:
        yield
    except Exception as error:
        if not (reason := format_expected_error(error)):
            raise
        render_error(reason)


def render_error(reason: str) -> None:
    """Render the first line of `reason` as an error, and any further lines as a traceback."""
    message, _, traceback = reason.partition("\n")
    st.error(escape_except_commands(message))
    if traceback:
        st.code(traceback, language=None, wrap_lines=True)


def escape_except_commands(text: str) -> str:
    """Return `text` as escaped Markdown, except for `squall ...` code spans, which cannot hold a link or an image."""
    parts = re.split(r"(`squall [\w -]+`)", text)
    return "".join(part if index % 2 else escape_markdown(part) for index, part in enumerate(parts))


def render_download_button(
    label: str, file_name: str, data: bytes | Callable[..., str | bytes], key: str | None = None
) -> None:
    """Render a download button that does not rerun the page. A callable `data` is called only on a click."""
    st.download_button(label, data, file_name, key=key, on_click="ignore", icon=":material/download:")


def render_job_progress(job: Job, prefix: str = "") -> None:
    """Render the progress bar of `job`, with the plain text `prefix` before its label."""
    st.progress(job.done / max(job.total, 1), escape_markdown(prefix + format_progress(job)))


def wait_for_job(home: Home, job_id: int, status_text: str) -> Job:
    """Display `status_text` until the job ends, and return the job. Raises SquallError unless it succeeded.

    There is no spinner: with software rendering, its animation takes a CPU core from the worker.
    """
    notice = st.empty()
    poll_counter = count(1)
    while (job := get_job(home, job_id)).state in ACTIVE_STATES:
        if next(poll_counter) % POLLS_PER_NOTICE == 0:  # writing to the page also lets Streamlit interrupt this loop
            reason = get_unschedulable_reason(job, list_live_workers(home))
            if reason:
                notice.warning(escape_except_commands(reason))
            else:
                notice.caption(f"{status_text}\N{HORIZONTAL ELLIPSIS}")
        time.sleep(POLL_INTERVAL_SECONDS)
    notice.empty()
    if job.state != JobState.DONE:
        raise build_job_error(job)
    return job
