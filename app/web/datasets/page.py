"""Displays each dataset's statistics, validation errors and a preview scan."""

from functools import partial

import altair as alt
import numpy as np
import pandas as pd
import streamlit as st

from app.viewer.webgl import render_scene
from app.web.account import can_change, render_access_notice
from app.web.actions import render_action_button
from app.web.common import wait_for_job
from app.web.datasets.add_form import render_add_dataset_form
from app.web.navigation import render_page_link
from app.web.state import URL_STATE
from engine.classes import ClassSet
from engine.common.text import format_count
from engine.datasets.official_counts import get_official_scan_count
from engine.datasets.validation import INTENSITY_BINS, DatasetReport
from squall.datasets.queries import Dataset, get_dataset, get_dataset_preview, list_dataset_reports, list_datasets
from squall.home import Home
from squall.reports.charts import BLUE, PALETTE
from squall.reports.escaping import escape_markdown
from squall.reports.layers import build_scan_scene
from squall.runs.queue import CheckSpec, queue_job

MAX_LISTED_ERRORS = 200


def render_page(home: Home) -> None:
    """Render the form that adds a dataset, and the report of the selected dataset."""
    st.header("Datasets", anchor=False)
    render_add_dataset_form(home)
    datasets = list_datasets(home)
    with st.container(horizontal=True):
        dataset = datasets[URL_STATE.select("Dataset", "dataset", list(datasets), width=260)]
        training_datasets = [
            name for name, other in datasets.items() if name != dataset.name and "train" in other.scans
        ]
        reference_name = URL_STATE.select(
            "Intensity beside that of", "source", training_datasets, width=260, dependent=True
        )
    location = dataset.path or "built in and simulated"
    st.caption(escape_markdown(f"Kind {dataset.kind}, label map {dataset.label_map}, {location}."))
    reports = _load_reports(home, dataset.name, reference_name)
    report = reports.get(dataset.name)
    if report is None:
        st.info("Nobody has looked through this dataset yet. Run `squall dataset check` on it.")
        return
    statistics_column, preview_column = st.columns([2, 3], gap="large")
    with statistics_column:
        _render_scan_counts(dataset.kind, report)
        _render_validation_result(home, dataset, report)
        st.altair_chart(
            _build_intensity_chart({name: reports[name] for name in (dataset.name, reference_name) if name in reports})
        )
        st.altair_chart(_build_class_chart(report, dataset.format.resolved_classes))
    with preview_column:
        if not can_change(home):
            render_access_notice(home)
            return
        if preview := get_dataset_preview(home, dataset.name):
            render_scene(build_scan_scene(preview), "preview")
        split = "val" if "val" in dataset.scans else next(iter(dataset.scans))
        render_page_link("inspect", "Browse its scans", {"source": "Dataset", "split": f"{dataset.name}:{split}"})


def _load_reports(home: Home, *names: str) -> dict[str, DatasetReport]:
    """Return all reports, after a worker has checked a sample of scans of any of `names` that has none."""
    if can_change(home):
        for name in set(names) - list_dataset_reports(home).keys():
            spec = CheckSpec(dataset=name, path=get_dataset(home, name).path, whole=False)
            wait_for_job(home, queue_job(home, name, spec).id, "A worker is reading a few scans")
    return list_dataset_reports(home)


def _render_scan_counts(kind: str, report: DatasetReport) -> None:
    rows = [
        {
            "split": split,
            "scans": sum(counts_by_weather.values()),
            "official": get_official_scan_count(kind, split) or None,
        }
        | {weather: count for weather, count in counts_by_weather.items() if weather}
        for split, counts_by_weather in report.scans.items()
    ]
    st.dataframe(pd.DataFrame(rows).dropna(axis=1, how="all"), hide_index=True, placeholder="")
    for note in report.notes:
        st.caption(escape_markdown(note))


def _render_validation_result(home: Home, dataset: Dataset, report: DatasetReport) -> None:
    coverage = f"all {report.read:,}" if report.read == report.labelled else f"{report.read} of {report.labelled:,}"
    if report.problems:
        st.error(
            f"{format_count(len(report.problems), 'scan')} with a problem, from reading {coverage} labelled scans."
        )
        st.code("\n".join(report.problems[:MAX_LISTED_ERRORS]), language=None, wrap_lines=True, height=200)
    else:
        st.success(f"No problem found, from reading {coverage} labelled scans.")
    if not can_change(home):
        return
    queue_full_check = partial(
        queue_job, home, dataset.name, CheckSpec(dataset=dataset.name, path=dataset.path, whole=True)
    )
    for job in render_action_button("Check every scan", "check", queue_full_check):
        wait_for_job(home, job.id, "A worker reads them once it is free. The Runs page shows how far it is")
        st.rerun()


def _build_intensity_chart(reports: dict[str, DatasetReport]) -> alt.Chart:
    bin_edges = np.linspace(0, 1, INTENSITY_BINS + 1)
    percentages = {
        name: 100 * np.divide(report.intensity, max(sum(report.intensity), 1)) for name, report in reports.items()
    }
    frame = pd.concat(
        pd.DataFrame({"dataset": name, "x": bin_edges, "y": [*y, y[-1]]}) for name, y in percentages.items()
    )
    colour = alt.Color(
        "dataset:N", title=None, scale={"domain": list(reports), "range": PALETTE}, legend={"orient": "top"}
    )
    chart = alt.Chart(frame, title="Intensity, as the network gets it", height=300).mark_line(interpolate="step-after")
    return chart.encode(alt.X("x:Q", title="intensity"), alt.Y("y:Q", title="% of points"), colour)


def _build_class_chart(report: DatasetReport, classes: ClassSet) -> alt.Chart:
    frame = pd.DataFrame({"class": [*classes.names, "not scored"], "points": report.class_points})
    frame["share"] = 100 * frame["points"] / max(sum(report.class_points), 1)
    x_axis = alt.X(
        "share:Q", title="% of points", scale={"type": "log"}, axis={"format": "~g", "tickCount": 5, "grid": True}
    )
    y_axis = alt.Y(
        "class:N", title=None, scale={"domain": list(frame["class"])}, axis={"labelOverlap": False, "grid": True}
    )
    chart = alt.Chart(frame[frame["points"] > 0], title="Class shares", height=130 + 19 * len(classes))
    return chart.mark_circle(size=80, opacity=1, color=BLUE).encode(x_axis, y_axis, tooltip=["class", "points"])
