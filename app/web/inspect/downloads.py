"""Download buttons for the displayed scan, in the formats that `squall segment` and `squall weather` write."""

import re
from functools import partial

import streamlit as st

from app.web.common import render_download_button
from engine.classes import ClassSet
from engine.export.inspection import Inspection
from engine.export.weathered_copies import get_condition_directory
from engine.export.writers import encode_labelled_scan, encode_weathered_scan
from engine.models.segmenter import Prediction
from engine.scans.standalone import StandaloneScan
from engine.weather.condition import Condition
from squall.reports.escaping import escape_markdown

POINT_FORMAT_LABELS = {"ply": "PLY", "las": "LAS", "csv": "CSV"}  # by file suffix


def sanitize_file_stem(name: str) -> str:
    """Return `name` with each character that is unsafe in a file name replaced by `_`, or "scan" if it is empty."""
    return re.sub(r"[^\w. -]", "_", name) or "scan"


def render_label_downloads(
    title: str, stem: str, scan: StandaloneScan, prediction: Prediction, classes: ClassSet
) -> None:
    """Render buttons that download `prediction`, alone or with the points of `scan`, as files named `stem`."""
    with st.container(horizontal=True, vertical_alignment="center", key="labelled-files"):
        st.caption(escape_markdown(f"{title}, with its predicted labels:"), width="content")
        for suffix, label in ({"label": ".label"} | POINT_FORMAT_LABELS).items():
            encode_file = partial(encode_labelled_scan, suffix, scan, prediction, classes)
            render_download_button(label, f"{stem}.{suffix}", encode_file, suffix)


def render_weathered_downloads(stem: str, weather: Condition, scan: StandaloneScan, inspection: Inspection) -> None:
    """Render buttons that download `scan` under the simulated `weather`, and the labels predicted for it."""
    stem = f"{stem}-{get_condition_directory(weather)}"
    raw_format = {} if scan.transform.origin.any() else {"bin": ".bin"}  # float32 would round map coordinates

    def encode_file(suffix: str) -> bytes:
        return encode_weathered_scan(suffix, scan, inspection.to_weathered())

    with st.container(horizontal=True, vertical_alignment="center", key="weathered-files"):
        st.caption(f"The scan in `{weather}`:", width="content")
        for suffix, label in (raw_format | POINT_FORMAT_LABELS).items():
            render_download_button(label, f"{stem}.{suffix}", partial(encode_file, suffix), f"weathered-{suffix}")
        label_ids = inspection.classes.export_ids.take(inspection.labels)
        render_download_button("Predicted .label", f"{stem}.label", label_ids.tobytes)
