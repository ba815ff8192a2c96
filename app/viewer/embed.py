"""Embeds a PyVista view in a page. This is the only module that imports stpyvista, which is GPL-3.0."""

import multiprocessing
import threading

import streamlit as st

from app.viewer.image_export import export_pyvista_html
from app.viewer.plotter import build_plotter
from squall.home import Home
from squall.reports.escaping import escape_markdown
from squall.reports.scene import Scene

_fork_lock = threading.Lock()  # stpyvista forks the server for each image


def render_in_pyvista(home: Home, scene: Scene) -> None:
    """Render the panes of `scene` side by side in an interactive PyVista view."""
    for column, title in zip(st.columns(len(scene.panes)), scene.panes, strict=True):
        column.caption(escape_markdown(title))
    if multiprocessing.get_start_method() != "fork":  # macOS, where stpyvista cannot export
        st.iframe(export_pyvista_html(home, scene), height=620)
        return
    from stpyvista import stpyvista  # it raises outside a Streamlit server

    with _fork_lock:
        plotter = build_plotter(scene)
        stpyvista(plotter)
        plotter.close()
