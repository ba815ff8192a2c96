"""Displays in 3D how a model segments an uploaded scan, a dataset's scan or a whole drive."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import streamlit as st

from app.viewer.webgl import render_scene
from app.web.account import can_change, render_access_notice
from app.web.common import display_user_errors
from app.web.inspect.caption import format_caption
from app.web.inspect.controls import InspectionRequest, render_controls
from app.web.inspect.downloads import render_label_downloads, render_weathered_downloads, sanitize_file_stem
from app.web.inspect.drive import close_drive, render_drive, select_drive
from app.web.inspect.inspections import discard_inspections, inspect_scans
from app.web.inspect.scan_selector import SAMPLE_SPLIT, sync_scan_position
from app.web.inspect.upload import render_alignment_warnings
from app.web.inspect.weather import render_stability_table
from app.web.state import URL_STATE
from engine.export.inspection import Inspection
from engine.models.header import STARTER
from engine.models.segmenter import Prediction
from engine.scans.standalone import StandaloneScan
from squall.home import Home
from squall.reports.escaping import escape_markdown
from squall.reports.layers import build_inspection_scene, merge_weather_scenes
from squall.reports.scene import Scene
from squall.runs.queue import ViewSpec

STARTER_NOTE = "The starter learned from simulated streets alone. Expect the main classes right and rare ones wrong."


def render_page(home: Home) -> None:
    """Render the controls beside the viewer. It needs full access, since it displays scans."""
    st.header("Inspect", anchor=False)
    if not can_change(home):
        render_access_notice(home)
        return
    st.html(Path(__file__).with_name("inspect.css"))
    controls_column, viewer_column = st.columns([1, 3], gap="medium")
    with viewer_column, display_user_errors():
        with controls_column, st.container(key="inspect-controls"):
            source = URL_STATE.select_tab("Source", "source", ["Upload", "Dataset", "Drive"])
            if source == "Drive":
                triage_run = select_drive(home)
            else:
                request = render_controls(home, from_dataset=source == "Dataset")
                if URL_STATE.get("model") == STARTER:
                    st.caption(STARTER_NOTE)
        if source == "Drive":
            discard_inspections(home)
            render_drive(home, triage_run)
            return
        close_drive()
        if request:
            _render_inspection(home, request)
        else:
            discard_inspections(home)
            _render_upload_prompt()


def _render_upload_prompt() -> None:
    st.info(
        "Upload a scan as `.bin`, PCD, PLY, LAS, LAZ, `.npy`, Parquet, Feather or text, and see it segmented in 3D."
    )
    sample_params = {"source": "Dataset", "split": SAMPLE_SPLIT, "scan": "#1"}
    st.button("Try a simulated sample", on_click=URL_STATE.set, kwargs=sample_params)


def _render_inspection(home: Home, request: InspectionRequest) -> None:
    specs_by_weather, upload, _ = request
    specs = list(chain(*specs_by_weather.values()))
    with st.container(gap=None):  # a single element, so that the viewer's position does not depend on the warnings
        read_notes = render_alignment_warnings(home, upload, specs[0].model) if upload else ""
        inspections = inspect_scans(home, specs, upload.load_scan() if upload else None)
        primary = inspections[specs[0]]
        if not upload:
            sync_scan_position(home, primary)
        for weather, (spec, *_) in specs_by_weather.items():
            if skip_reason := inspections[spec].skip_reason:
                st.warning(escape_markdown(f"{weather} leaves this scan as it is: {skip_reason}."))

    scan = upload.load_scan() if upload else primary.to_standalone_scan()
    stem = sanitize_file_stem(upload.stem if upload else primary.name)
    caption = format_caption(inspections, upload.file.name if upload else "")
    scene = replace(_build_scene(request, inspections, scan), name=stem, caption=caption)
    open_panes = render_scene(scene, "viewer")
    st.caption(escape_markdown(f"{caption} {read_notes}".strip()))

    for weather, (spec, *_) in specs_by_weather.items():
        inspection = inspections[spec]
        if weather:
            render_weathered_downloads(stem, weather, scan, inspection)
        else:
            prediction = Prediction(inspection.labels, inspection.confidence)
            render_label_downloads("The scan as given", stem, scan, prediction, primary.classes)
    if len(specs_by_weather) == 2:
        for clear_spec, weathered_spec in zip(*specs_by_weather.values(), strict=True):
            render_stability_table(clear_spec.model, inspections[clear_spec], inspections[weathered_spec])
    if URL_STATE.render_toggle("Draw it in PyVista too", "pyvista"):
        from app.viewer.embed import render_in_pyvista  # slow to import

        render_in_pyvista(home, replace(scene, panes=open_panes))


def _build_scene(request: InspectionRequest, inspections: dict[ViewSpec, Inspection], scan: StandaloneScan) -> Scene:
    """Build a scene for each displayed weather, and merge them if there are two."""
    scenes = []
    for spec, *other_specs in request.specs_by_weather.values():
        inspection = inspections[spec]
        versus = (other_specs[0].model, inspections[other_specs[0]]) if other_specs else None
        subject = f"{spec.split} {inspection.name or spec.scan}"
        scenes.append(build_inspection_scene(inspection, versus, request.class_name, scan, subject))
    if len(scenes) == 1:
        return scenes[0]
    return merge_weather_scenes(scenes[0], scenes[1], inspection, request.class_name)
