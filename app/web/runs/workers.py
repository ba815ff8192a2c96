"""The list of live workers."""

import streamlit as st

from app.web.common import escape_except_commands
from engine.methods import list_built_in_methods
from squall.datasets.queries import list_datasets
from squall.home import Home
from squall.reports.escaping import escape_markdown
from squall.runs.queue import NO_WORKER_MESSAGE, RUNS_QUEUE, LiveWorker


def render_workers(home: Home, live_workers: list[LiveWorker]) -> None:
    """Render each worker's device, current job and capabilities, or a warning if there is no worker."""
    run_workers = [worker for worker in live_workers if worker.queue == RUNS_QUEUE]
    busy_count = sum(worker.job_name is not None for worker in run_workers)
    st.subheader("Workers", anchor=False)
    if not live_workers:
        st.warning(escape_except_commands(NO_WORKER_MESSAGE))
        return
    datasets = list_datasets(home).values()
    built_in_methods = list_built_in_methods()
    for worker in live_workers:
        capabilities = worker.capabilities
        is_run_worker = worker.queue == RUNS_QUEUE
        activity = (worker.job_name if is_run_worker else worker.job_name and "a scan") or "idle"
        names_by_title = {
            "Backends": capabilities.device.backends,
            "Datasets": [dataset.name for dataset in datasets if dataset.path in capabilities.folders],
            "Own methods": [name for name in capabilities.methods if name not in built_in_methods],
        }
        details = " ".join(f"{title}: {', '.join(names)}." for title, names in names_by_title.items() if names)
        with st.container(gap=None):
            role = "Runs" if is_run_worker else "Uploads"
            st.markdown(f"**{role}** on {escape_markdown(f'{capabilities.device.name}: {activity}')}")
            st.caption(escape_markdown(f"{worker.name}. {details}"))
    st.caption(
        f"{busy_count} of {len(run_workers)} training slots are busy. "
        "Every worker has the built-in methods and datasets."
    )
