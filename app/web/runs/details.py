"""A run's curves, log and settings."""

from datetime import datetime

import altair as alt
import pandas as pd
import streamlit as st

from squall.home import Home
from squall.runs.queue import VALIDATION_CURVE, Job, get_job_curves, get_job_log

CURVE_WIDTH = 370  # pixels


def render_run_details(home: Home, job: Job) -> None:
    """Render the training curves, the log and the spec of `job` in three tabs."""
    curves_tab, log_tab, settings_tab = st.tabs(["Curves", "Log", "Settings"])
    with curves_tab:
        points = pd.DataFrame(get_job_curves(home, job.id), columns=["curve", "step", "value"])
        if points.empty:
            st.caption("It has no curve so far." if job.spec.kind == "train" else "It trains nothing.")
        curve_names = sorted(
            set(points["curve"]), key=lambda name: (name not in ("segmentation", VALIDATION_CURVE), name)
        )
        with st.container(horizontal=True):
            for name in curve_names:
                st.altair_chart(_build_curve_chart(points[points["curve"] == name], name), width=CURVE_WIDTH)
        if VALIDATION_CURVE in curve_names:
            st.caption("Validation uses a sample of scans, so it differs from a board. The log gives their number.")
    with log_tab:
        lines = [
            f"{datetime.fromtimestamp(timestamp):%H:%M:%S} {message}"
            for timestamp, message in get_job_log(home, job.id)
        ]
        st.code("\n".join(lines) or "Nothing yet.", language=None, wrap_lines=True)
    with settings_tab:
        st.code(job.spec.model_dump_json(indent=2), language="json")


def _build_curve_chart(points: pd.DataFrame, name: str) -> alt.Chart:
    title = name if name == VALIDATION_CURVE else f"{name} loss"
    chart = alt.Chart(points, title=title, height=230).mark_line(point=len(points) <= 20)
    y_axis = alt.Y("value", title=None).scale(zero=False).axis(format=".3~g")
    return chart.encode(alt.X("step", title="step"), y_axis, tooltip=["step", "value"])
