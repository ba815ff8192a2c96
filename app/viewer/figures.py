"""Plots the paper's figures. Run as a module, it reads a figure's .npz from stdin and writes a PNG to stdout."""

import json
import sys
from typing import Any

import numpy as np

from engine.classes import ClassSet
from engine.common.npz import decode_npz
from squall.reports.layers import build_class_layer
from squall.reports.scene import BACKGROUND, Camera, Scene

PANE_SIZE = (560, 380)  # width and height in pixels


def _render_panes(xyz: np.ndarray, labels: np.ndarray, classes: ClassSet) -> list[np.ndarray]:
    """Return one image of the points `xyz` for each row of `labels`, coloured by class."""
    from app.viewer.plotter import build_plotter

    layers = {str(index): build_class_layer(row, classes) for index, row in enumerate(labels)}
    scene = Scene([xyz], layers, list(layers), Camera(distance=32))
    return np.hsplit(build_plotter(scene, (PANE_SIZE[0] * len(labels), PANE_SIZE[1])).screenshot(), len(labels))


def _plot_weather_figure(figure: Any, arrays: Any, classes: ClassSet) -> None:
    """Plot a grid of scans, with a row for each weather and a column for each model."""
    titles = [*arrays["titles"], "Ground truth"]
    row_labels = arrays["rows"]
    figure.set_size_inches(3.6 * len(titles), 2.5 * len(row_labels) + 0.9)
    for row, axes in enumerate(figure.subplots(len(row_labels), len(titles), squeeze=False)):
        images = _render_panes(arrays[f"xyz{row}"], arrays[f"labels{row}"], classes)
        for axis, image, title in zip(axes, images, titles, strict=True):
            axis.imshow(image)
            axis.set(xticks=[], yticks=[], title=title if row == 0 else "")
        axes[0].set_ylabel(row_labels[row])


def _plot_feature_figure(figure: Any, arrays: Any, classes: ClassSet) -> None:
    """Plot each model's t-SNE embedding of point features."""
    titles = arrays["titles"]
    figure.set_size_inches(max(5.5 * len(titles), 11), 6)
    (axes,) = figure.subplots(1, len(titles), squeeze=False)
    for axis, embedding, title in zip(axes, arrays["places"], titles, strict=True):
        axis.scatter(
            *embedding.T, c=classes.colours[arrays["labels"]] / 255, s=12, linewidths=0.2, edgecolors=BACKGROUND
        )
        axis.set(xticks=[], yticks=[], title=title)


def main() -> None:
    """Plot the figure that the first argument names: `weather` or `features`."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    matplotlib.rcParams["text.parse_math"] = False  # titles are users' text
    figure = Figure(layout="constrained", dpi=130)
    arrays = decode_npz(sys.stdin.buffer.read())
    classes = ClassSet.deserialize(json.loads(arrays["classes"].item()))
    plot_figure = {"weather": _plot_weather_figure, "features": _plot_feature_figure}[sys.argv[1]]
    plot_figure(figure, arrays, classes)
    legend_handles = [Patch(color=classes.colours[index] / 255, label=name) for name, index in classes.indices.items()]
    figure.legend(
        handles=legend_handles,
        loc="outside lower center",
        ncols=7 if figure.get_figwidth() < 12 else 10,
        frameon=False,
        fontsize=8,
    )
    figure.savefig(sys.stdout.buffer, format="png")


if __name__ == "__main__":
    main()
