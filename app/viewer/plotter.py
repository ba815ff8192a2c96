"""Builds a scene's PyVista plotter. Run as a module, it reads a pickled scene from stdin and writes HTML to stdout."""

import pickle
import sys
import warnings

from pyvista import PolyData, vtk_verbosity
from pyvista.plotting import Plotter

from squall.reports.scene import BACKGROUND, Scene

vtk_verbosity("error")  # it warns that there is no display, and none is needed
warnings.filterwarnings("ignore", "Plotter.export_html is deprecated")  # stpyvista calls it
# During an export this would try to download WebAssembly that the page does not need.
sys.modules["trame.widgets.vtklocal"] = None  # type: ignore[assignment]


def build_plotter(scene: Scene, size: tuple[int, int] = (1200, 620)) -> Plotter:
    """Return an off-screen plotter of `size` pixels, with a subplot for each pane and a shared camera."""
    scene = scene.subsample()
    plotter = Plotter(shape=(1, len(scene.panes)), window_size=list(size), off_screen=True, border=False)
    plotter.set_background(BACKGROUND)
    for index, title in enumerate(scene.panes):
        layer = scene.layers[title]
        plotter.subplot(0, index)
        colours = layer.build_palette()[layer.values]
        xyz = scene.clouds[layer.cloud][:, :3].copy()
        plotter.add_points(PolyData(xyz), scalars=colours, rgb=True, point_size=2, lighting=False)
    plotter.link_views()
    plotter.camera_position = [scene.camera.get_position(), scene.camera.target, (0, 0, 1)]
    plotter.camera.view_angle = 45
    return plotter


if __name__ == "__main__":
    html = build_plotter(pickle.load(sys.stdin.buffer)).export_html(filename=None).read()
    sys.stdout.buffer.write(html.encode())
