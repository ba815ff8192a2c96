"""Draws a report's charts and scan images as data URIs, which need neither scripts nor a GL library.

Users' names are not drawn: the HTML holds the legends.
"""

import base64
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave

from engine.classes import IGNORE
from engine.export.inspection import Inspection
from engine.models.model import Model
from engine.scoring.limits import EFFECTS, Limit, LimitQuery
from engine.scoring.metrics import PEOPLE_RECALL, Metric
from engine.weather import WEATHER
from engine.weather.condition import ALL
from engine.weather.suites import CONDITION_SETS
from squall.reports.layers import AMBER, GREY, RED, build_class_layer
from squall.reports.palette import PALETTE
from squall.reports.report_data import TargetReport
from squall.reports.scene import BACKGROUND, RGB

HALF_WIDTH_METRES = 50  # from the sensor to an image's edge
RING_RADII_METRES = (20, 40)
IMAGE_PIXELS = 700  # both width and height
DARK_GREY = (80, 86, 95)
ERROR_LEGEND = {"right, or not labelled": DARK_GREY, "wrong": AMBER, "a person's point that is missed (enlarged)": RED}
_SEVERITY_METRICS = {"mIoU (%)": Metric(), "people recall (%)": PEOPLE_RECALL}


class ScanImages(NamedTuple):
    """Bird's-eye views of one scan, and the legend of its classes."""

    uris_by_title: dict[str, str]
    class_colors: dict[str, RGB]


class _PointLayer(NamedTuple):
    xyz: np.ndarray
    colors: np.ndarray | RGB
    size_pixels: int = 2


def assign_model_colors(models: list[Model]) -> dict[str, str]:
    """Return a hex colour by model name."""
    return {model.name: color for model, color in zip(models, PALETTE, strict=False)}


def draw_severity_curves(target: TargetReport, model_colors: dict[str, str]) -> str | None:
    """Return an SVG of mIoU and people recall against each effect's strength, or None without simulated results."""
    scored_conditions = {condition for model_report in target.model_reports for condition in model_report.results}
    effects = [effect for effect in WEATHER if not scored_conditions.isdisjoint(CONDITION_SETS[effect])]
    if not effects:
        return None
    clear_accumulator = target.model_reports[0].accumulators[ALL]
    metrics = {
        title: metric for title, metric in _SEVERITY_METRICS.items() if metric.compute(clear_accumulator).point_count
    }
    figure, axes_grid = _create_subplots(len(metrics), len(effects))
    for axes_row, (title, metric) in zip(axes_grid, metrics.items(), strict=True):
        for axes, effect in zip(axes_row, effects, strict=True):
            for model_report in target.model_reports:
                accumulators = model_report.accumulators
                values = [
                    metric.compute(accumulators[condition]).value if condition in accumulators else None
                    for condition in (ALL, *CONDITION_SETS[effect])
                ]
                axes.plot(np.array(values, float), "o-", color=model_colors[model_report.model.name], clip_on=False)
            tick_labels = ["before", *(f"{strength:g}" for strength in WEATHER[effect].strengths)]
            _label_axes(axes, effect, tick_labels, has_title=axes_row is axes_grid[0])
        axes_row[0].set(ylabel=title, ylim=(0, min(axes_row[0].get_ylim()[1] + 2, 100)))
    return _encode_svg(figure)


def draw_limit_curves(target: TargetReport, model_colors: dict[str, str]) -> str | None:
    """Return an SVG of the objects still detected, at any range, against strength. None if no model has enough."""

    def list_curves(query: LimitQuery) -> list[tuple[str, Limit]]:
        limits = ((model_colors[report.model.name], report.limits.get(query)) for report in target.model_reports)
        return [(color, limit) for color, limit in limits if limit and not limit.has_too_few_objects]

    queries = [query for model_report in target.model_reports for query in model_report.limits]
    groups = dict.fromkeys(query.group for query in queries if query.distance_range.is_unbounded and list_curves(query))
    if not groups:
        return None
    figure, axes_grid = _create_subplots(len(groups), len(EFFECTS))
    for axes_row, group in zip(axes_grid, groups, strict=True):
        for axes, effect in zip(axes_row, EFFECTS, strict=True):
            query = LimitQuery(effect, group)
            for color, limit in list_curves(query):
                _plot_limit(axes, limit, color)
            axes.axhline(100 * query.keep_fraction, color="black", linewidth=0.8, linestyle=":")
            tick_labels = [f"{strength:g}" for strength in WEATHER[effect].slider_strengths]
            _label_axes(axes, effect, tick_labels, has_title=axes_row is axes_grid[0])
        axes_row[0].set(ylabel=f"{group} kept (%)", ylim=(0, 100))
    return _encode_svg(figure)


def _plot_limit(axes: Axes, limit: Limit, color: str) -> None:
    curve = limit.model_curve
    strength_indices = range(len(limit.strengths))
    axes.fill_between(
        strength_indices, 100 * curve.lower_bound, 100 * curve.upper_bound, color=color, alpha=0.13, linewidth=0
    )
    axes.plot(100 * curve.retained_fraction, "o-", color=color, markersize=4, clip_on=False)
    axes.plot(100 * limit.sensor_curve.retained_fraction, "--", color=color, linewidth=1, clip_on=False)


def _create_subplots(row_count: int, column_count: int) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure((10.5, 2.7 * row_count))
    figure.subplots_adjust(0.065, 0.19 / row_count, 0.985, 1 - 0.13 / row_count, wspace=0.1, hspace=0.36)
    return figure, figure.subplots(row_count, column_count, sharey="row", squeeze=False).tolist()


def _label_axes(axes: Axes, effect: str, tick_labels: list[str], has_title: bool) -> None:
    axes.set_xticks(range(len(tick_labels)), tick_labels, fontsize=8.5)
    axes.set(xlabel=WEATHER[effect].unit, title=f"simulated {effect.replace('_', ' ')}" if has_title else "")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)


def _encode_svg(figure: Figure) -> str:
    return _encode_data_uri("svg+xml", lambda buffer: figure.savefig(buffer, format="svg"))


def _encode_data_uri(image_subtype: str, save_image: Callable[[io.BytesIO], None]) -> str:
    buffer = io.BytesIO()
    save_image(buffer)
    return f"data:image/{image_subtype};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def draw_scan_images(inspection: Inspection) -> ScanImages:
    """Return bird's-eye views of the ground truth, the prediction and the errors, with missed people enlarged."""
    xyz = inspection.xyz
    truth_layer = build_class_layer(inspection.truth, inspection.classes)
    prediction_layer = build_class_layer(inspection.labels, inspection.classes)
    height_order = np.argsort(xyz[:, 2])  # so that higher points are drawn over lower ones
    uris_by_title = {}
    for title, layer in (("Ground truth", truth_layer), ("The model's labels", prediction_layer)):
        colors = layer.build_palette()[layer.values[height_order]]
        uris_by_title[title] = _draw_birds_eye_view([_PointLayer(xyz[height_order], colors)])
    people_ids = inspection.classes.get_group_indices("people")
    is_wrong = (inspection.labels != inspection.truth) & (inspection.truth != IGNORE)
    is_missed_person = np.isin(inspection.truth, people_ids) & ~np.isin(inspection.labels, people_ids)
    uris_by_title["Errors"] = _draw_birds_eye_view(
        [
            _PointLayer(xyz[~is_wrong], DARK_GREY),
            _PointLayer(xyz[is_wrong], AMBER),
            _PointLayer(xyz[is_missed_person], RED, size_pixels=9),
        ]
    )
    swatches = sorted({*truth_layer.swatches, *prediction_layer.swatches})
    return ScanImages(uris_by_title, {swatch.name: swatch.rgb for swatch in swatches})


def _draw_birds_eye_view(layers: list[_PointLayer]) -> str:
    """Return a PNG in which +x is up, with range rings below `layers`, and later layers over earlier ones."""
    image = np.full((IMAGE_PIXELS, IMAGE_PIXELS, 3), list(bytes.fromhex(BACKGROUND[1:])), np.uint8)
    angles = np.linspace(0, 2 * np.pi, 3000)
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = [_PointLayer(radius * unit_circle, GREY, size_pixels=1) for radius in RING_RADII_METRES]
    pixels_per_metre = IMAGE_PIXELS / (2 * HALF_WIDTH_METRES)
    for xyz, colors, size in (*rings, *layers):
        corners = np.floor((HALF_WIDTH_METRES - xyz[:, :2]) * pixels_per_metre).astype(int) - size // 2
        is_inside = ((corners >= 0) & (corners <= IMAGE_PIXELS - size)).all(1)
        rows, columns = corners[is_inside].T
        visible_colors = np.broadcast_to(colors, (len(xyz), 3))[is_inside]
        for row_offset, column_offset in np.ndindex(size, size):
            image[rows + row_offset, columns + column_offset] = visible_colors
    return _encode_data_uri("png", lambda buffer: imsave(buffer, image, format="png"))
