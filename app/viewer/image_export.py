"""Renders images to bytes, each in a separate process.

Without a GL library PyVista crashes the rendering process, and with one it leaks memory.
"""

import pickle
import subprocess

from engine.common.errors import SquallError
from squall.home import Home
from squall.reports.scene import Scene
from squall.services import start_module


def export_pyvista_html(home: Home, scene: Scene) -> str:
    """Return `scene` as a standalone HTML page. Raises SquallError if rendering fails."""
    return _run_renderer(home, pickle.dumps(scene.subsample()), "app.viewer.plotter").decode()


def export_figure_png(home: Home, figure_name: str, npz_bytes: bytes) -> bytes:
    """Return the PNG of the figure `weather` or `features`, from a figure job's output.

    Raises SquallError if rendering fails.
    """
    return _run_renderer(home, npz_bytes, "app.viewer.figures", figure_name)


def _run_renderer(home: Home, stdin_bytes: bytes, module: str, *arguments: str) -> bytes:
    process = start_module(home.settings, module, *arguments, stdout=subprocess.PIPE)
    output = process.communicate(stdin_bytes)[0]
    if process.returncode:
        raise SquallError(
            "The image could not be rendered. PyVista needs EGL or OSMesa; on Debian, install libosmesa6."
        )
    return output
