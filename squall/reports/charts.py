"""Altair charts of a ranking. Users' names reach them only as data, never as field names or expressions."""

from collections.abc import Iterable
from typing import Any

import altair as alt
import pandas as pd

from engine.ranking.ranking import Ranking
from engine.ranking.rows import Row, get_row_interval
from engine.scoring.confusion import BAND_NAMES, ConfusionAccumulator
from engine.scoring.diagnosis import compute_calibration
from engine.weather.condition import SEVERITIES
from squall.reports.palette import PALETTE
from squall.reports.ranking import format_ranking_metric
from squall.reports.table import Table

BLUE = "#2f7fc4"
GREY = "#8a8f98"
MAX_LINES = len(PALETTE)  # one colour for each method
MAX_SEED_TICKS = 10
FACET_COLUMN_COUNT = 3  # fits a window of 800 pixels
CompoundChart = alt.LayerChart | alt.FacetChart
_METHOD_AXIS = alt.Axis(labelLimit=280, labelOverlap=False, title=None)

alt.utils.schemapi.disable_debug_mode()  # debug mode validates each component, and then the whole chart again


def encode_method_color(method_names: Iterable[str]) -> alt.Color:
    """Return a colour encoding of the field "method", with colours assigned in alphabetical order."""
    scale = alt.Scale(domain=sorted(set(method_names)), range=PALETTE)
    return alt.Color("method:N", title=None, scale=scale, legend=alt.Legend(orient="top", columns=3, labelLimit=220))


def build_interval_chart(ranking: Ranking) -> CompoundChart:
    """Return a chart of each row's mean score, its 95% interval and its seeds' scores."""
    records = [
        (row.seeds.name, row.seeds.score, *(get_row_interval(row) or (None, None)), seed_score)
        for row in ranking.rows
        for seed_score in row.seeds.scores[:MAX_SEED_TICKS]
    ]
    points = pd.DataFrame(records, columns=["method", "mIoU", "low", "high", "seed"])
    base = alt.Chart(points.astype({"low": float, "high": float}))
    base = base.encode(alt.Y("method:N", sort=None, axis=_METHOD_AXIS))
    x_options: dict[str, Any] = {
        "title": f"{format_ranking_metric(ranking)}: mean (dot), 95% interval (line) and each seed (tick)",
        "scale": alt.Scale(zero=False, padding=20),
        "axis": alt.Axis(grid=True),
    }
    intervals = base.mark_rule(color=BLUE, strokeWidth=2).encode(alt.X("low:Q", **x_options), x2="high:Q")
    seed_ticks = base.mark_tick(color=GREY, thickness=2, size=14).encode(alt.X("seed:Q", **x_options))
    means = base.mark_circle(color=BLUE, size=90, opacity=1).encode(
        alt.X("mIoU:Q", **x_options), tooltip=["method:N", alt.Tooltip("mIoU:Q", format=".1f")]
    )
    return alt.layer(intervals, seed_ticks, means).properties(width=900, height=70 + 30 * len(ranking.rows))


def build_severity_chart(table: Table) -> CompoundChart:
    """Return mIoU against severity, with a facet for each effect. `table` has rows of `build_severity_rows`."""
    levels = ["clear", *SEVERITIES]
    points = _select_top_methods(table).melt(["method", "effect"], levels, "severity", "mIoU")
    points = points.dropna().astype({"mIoU": float})
    present_levels = [level for level in levels if level in set(points["severity"])]
    x = alt.X("severity:O", sort=present_levels, title=None, axis={"labelAngle": 0})
    # Padded by 1 point, so that a negligible change does not fill the chart's height.
    scale = alt.Scale(domain=[max(points["mIoU"].min() - 1, 0), points["mIoU"].max() + 1])
    return _build_faceted_lines(points, x, alt.Y("mIoU:Q", scale=scale), "effect")


def build_range_chart(table: Table) -> alt.Chart:
    """Return mIoU against range band, from the table of `build_range_table`."""
    points = _convert_bands_to_rows(table, "mIoU")
    lines = alt.Chart(points, width=720, height=380).mark_line(point=True)
    color = encode_method_color(points["method"])
    return lines.encode(_encode_range_axis(), alt.Y("mIoU:Q"), color, tooltip=["method:N", "mIoU:Q"])


def build_people_recall_chart(table: Table) -> CompoundChart:
    """Return recall against range band, with a facet for each weather, from `build_people_recall_table`'s table."""
    y = alt.Y("recall:Q", title="recall (%)", scale={"domain": [0, 100]})
    return _build_faceted_lines(_convert_bands_to_rows(table, "recall"), _encode_range_axis(), y, "weather")


def build_clear_vs_adverse_chart(table: Table) -> CompoundChart:
    """Return a scatter plot of adverse against clear mIoU, from the table of `build_clear_vs_adverse_table`."""
    points = _select_top_methods(table).rename(columns={"clear": "x", "adverse": "y"})
    x_scale, y_scale = (alt.Scale(domain=[points[axis].min() - 1, points[axis].max() + 1], nice=False) for axis in "xy")
    dots = alt.Chart(points).mark_point(size=130, filled=True, opacity=0.9)
    dots = dots.encode(
        alt.X("x:Q", title="clear mIoU", scale=x_scale, axis={"grid": True}),
        alt.Y("y:Q", title="adverse mIoU", scale=y_scale),
        encode_method_color(points["method"]),
        tooltip=[
            "method:N",
            alt.Tooltip("x:Q", title="clear", format=".1f"),
            alt.Tooltip("y:Q", title="adverse", format=".1f"),
        ],
    )
    return alt.layer(dots, _build_diagonal()).properties(width=620, height=480)


def build_reliability_chart(rows: list[tuple[Row, list[ConfusionAccumulator]]]) -> CompoundChart:
    """Return a reliability diagram: accuracy against confidence, for the rows whose models report confidence."""
    frames = []
    for row, accumulators in rows[:MAX_LINES]:
        if calibration := compute_calibration(accumulators):
            columns = {"x": calibration.confidence, "y": calibration.accuracy, "share": calibration.point_percent}
            frames.append(pd.DataFrame({"method": row.seeds.name, **columns}))
    points = pd.concat(frames)
    base = alt.Chart(points[points["share"] > 0.05]).encode(  # percent of the points; emptier bins are noise
        alt.X("x:Q", title="confidence (%)", axis={"grid": True}),
        alt.Y("y:Q", title="accuracy (%)"),
        encode_method_color(points["method"]),
    )
    dots = base.mark_circle(opacity=0.8).encode(alt.Size("share:Q", title="% of points", scale={"range": [8, 300]}))
    return alt.layer(base.mark_line(strokeWidth=1.5), dots, _build_diagonal()).properties(width=680, height=540)


def build_confusion_chart(table: Table) -> CompoundChart:
    """Return a heat map of the table of `build_confusion_table`."""
    class_names = table.columns[2:]  # after "ground truth" and "points"
    cells = pd.DataFrame(
        [(row["ground truth"], name, row[name]) for row in table.rows for name in class_names],
        columns=["truth", "prediction", "share"],
    )
    base = alt.Chart(cells).encode(
        alt.X("prediction:N", sort=class_names, axis={"labelAngle": -45, "labelOverlap": False}),
        alt.Y("truth:N", sort=class_names, title="ground truth", axis={"labelOverlap": False}),
        tooltip=["truth:N", "prediction:N", alt.Tooltip("share:Q", format=".2f")],
    )
    fill = alt.Color("share:Q", title="% of the class", scale={"range": ["#f4f8fc", "#0b4a85"], "domain": [0, 100]})
    text_color = alt.when(alt.datum.share > 50).then(alt.value("white")).otherwise(alt.value("#1b2430"))
    labels = base.transform_filter(alt.datum.share >= 0.5).mark_text(fontSize=11)
    chart = alt.layer(base.mark_rect().encode(fill), labels.encode(alt.Text("share:Q", format=".0f"), color=text_color))
    return chart.properties(width=260 + 34 * len(class_names), height=130 + 28 * len(table.rows))


def _select_top_methods(table: Table) -> pd.DataFrame:
    """Return the rows of the first MAX_LINES methods."""
    method_names = list(dict.fromkeys(row["method"] for row in table.rows))[:MAX_LINES]
    return pd.DataFrame([row for row in table.rows if row["method"] in method_names])


def _convert_bands_to_rows(table: Table, value_name: str) -> pd.DataFrame:
    """Turn the table's column for each range band into the two columns "range" and `value_name`."""
    frame = _select_top_methods(table)
    id_columns = [name for name in ("method", "weather") if name in frame]
    points = frame.melt(id_columns, list(BAND_NAMES), "range", value_name).dropna().astype({value_name: float})
    points["range"] = points["range"].str.removesuffix(" m")
    return points


def _encode_range_axis() -> alt.X:
    band_labels = [name.removesuffix(" m") for name in BAND_NAMES]
    return alt.X("range:O", sort=band_labels, title="range (m)", axis={"labelAngle": 0, "labelFontSize": 11})


def _build_faceted_lines(points: pd.DataFrame, x: alt.X, y: alt.Y, facet_field: str) -> CompoundChart:
    tooltip = ["method:N", alt.Tooltip(y.shorthand, format=".1f")]
    lines = alt.Chart(points, width=195, height=190).mark_line(point=True)
    lines = lines.encode(x, y, encode_method_color(points["method"]), tooltip=tooltip)
    facet_order = list(dict.fromkeys(points[facet_field]))
    facet = alt.Facet(f"{facet_field}:N", sort=facet_order, title=None, header={"labelFontSize": 13})
    return lines.facet(facet, columns=FACET_COLUMN_COUNT).resolve_axis(x="independent")


def _build_diagonal() -> alt.Chart:
    endpoints = pd.DataFrame({"x": [0, 100], "y": [0, 100]})
    line = alt.Chart(endpoints).mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1, clip=True)
    return line.encode(x="x:Q", y="y:Q")
