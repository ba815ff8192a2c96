"""The overview's summary sentence and its chart of drops from clear weather."""

from dataclasses import replace

import altair as alt
import pandas as pd

from engine.common.text import format_count
from engine.ranking.columns import Column
from engine.ranking.overview import Overview
from engine.ranking.rows import Difference, SeedGroup
from engine.scoring.bootstrap import MIN_BLOCKS
from squall.reports.charts import GREY, MAX_LINES, CompoundChart

ORANGE = "#d55e00"


def format_column_scope(column: Column) -> str:
    """Return a phrase for where `column`'s scores were measured, such as "in simulated fog on kitti:val"."""
    if column.kind != "simulated":
        return f"on {column.title} ({_describe_scans(column)})"
    weather = "weather" if column.weather in ("weather", "all") else column.title
    return f"in simulated {weather} on {column.board.target}"


def _describe_scans(column: Column) -> str:
    if column.board.is_kitti_c:
        return "corrupted scans"
    if column.kind != "real":
        return "clear weather"
    return "adverse weather in simulated scans" if column.board.simulated else "real adverse weather"


def format_verdict(overview: Overview) -> str:
    """Return one sentence that says which row leads, and whether the lead is significant."""
    scope = format_column_scope(overview.ranked_by)
    lead = overview.find_lead()
    if not lead:
        return f"No model is ranked {scope}, since each trained in that simulation."
    name = lead.leader.seeds.name
    leader_cell = overview.get_ranked_cell(lead.leader)
    if not (lead.runner_up and lead.difference):
        return f"{name} scores {leader_cell.score:.1f} mIoU {scope}, and has no rival there yet."
    verb = "leads its group" if lead.higher_row else "leads"
    relation = f"{lead.difference.value:.1f} ahead of" if lead.difference.value else "level with"
    sentence = f"{name} {verb} {scope} with {leader_cell.score:.1f} mIoU, {relation} {lead.runner_up.seeds.name}"
    sentence += format_significance(leader_cell.seeds, overview.get_ranked_cell(lead.runner_up).seeds, lead.difference)
    if lead.higher_row:
        higher_score = overview.get_ranked_cell(lead.higher_row).score
        sentence += f"; {lead.higher_row.seeds.name}, trained differently, scores {higher_score:.1f}"
    return f"{sentence}."


def format_significance(leader: SeedGroup, runner_up: SeedGroup, lead: Difference) -> str:
    """Return the clause that says whether the `lead` of one row over another is significant, or why that is unknown."""
    if not lead.value:
        return ""
    if lead.margin is None:
        single_seed_names = [seeds.name for seeds in (leader, runner_up) if seeds.is_single_seed]
        causes = ["one seed each"] if single_seed_names[1:] else [f"one seed of {name}" for name in single_seed_names]
        if leader.block_count < MIN_BLOCKS:
            causes.append(f"only {format_count(leader.block_count, 'independent block')} of scans")
        return f", but with {' and '.join(causes)} the lead may be chance"
    bounds = f"(95% interval {lead.value - lead.margin:+.1f} to {lead.value + lead.margin:+.1f})"
    if not lead.is_significant:
        return f", but the lead is within the noise {bounds}"
    is_same_group = leader.entries[0].group == runner_up.entries[0].group
    return f", and the lead is real {bounds}" + ("" if is_same_group else ", though they were trained differently")


def list_row_labels(overview: Overview) -> list[str]:
    """Return a label for each of `overview.rows`. A name that an earlier row has gets its model's name appended."""
    labels = []
    used_names = set()
    for row in overview.rows:
        seeds = replace(row.seeds, has_duplicate_title=True) if row.seeds.name in used_names else row.seeds
        labels.append(seeds.name)
        used_names.add(row.seeds.name)
    return labels


def build_drop_chart(overview: Overview) -> CompoundChart | None:
    """Return a dumbbell chart of each row's clear score and its score in `overview.ranked_by`, or None without scores.

    Both scores are over the classes that both columns have ground truth for.
    """
    column = overview.ranked_by
    labelled_rows = zip(list_row_labels(overview), overview.rows, strict=True)
    cells = [(label, row.cells[column.key]) for label, row in labelled_rows if column.key in row.cells]
    cells = cells[: 2 * MAX_LINES]
    if not cells:
        return None
    drops = [(label, cell.drop) for label, cell in cells if cell.drop]
    ranked_weather = f"simulated {column.title}" if column.kind == "simulated" else column.title
    weathers = [ranked_weather]
    axis_title = "mIoU"
    records = [(label, ranked_weather, cell.score) for label, cell in cells]
    if drops and overview.clear_column:
        clear_weather = "as recorded" if overview.clear_column.board.adverse else "clear"
        weathers.insert(0, clear_weather)
        if class_count := drops[0][1].shared_class_count:
            axis_title = f"mIoU over the classes that have ground truth on both sides ({class_count})"
            records = [(label, ranked_weather, drop.adverse) for label, drop in drops]
        records += [(label, clear_weather, drop.clear) for label, drop in drops]
    return _build_dumbbell_chart(pd.DataFrame(records, columns=["method", "weather", "mIoU"]), weathers, axis_title)


def _build_dumbbell_chart(points: pd.DataFrame, weathers: list[str], axis_title: str) -> CompoundChart:
    x_scale = alt.Scale(domain=[max(points["mIoU"].min() - 1, 0), points["mIoU"].max() + 1])
    base = alt.Chart(points).encode(
        alt.X("mIoU:Q", title=axis_title, scale=x_scale, axis=alt.Axis(grid=True)),
        alt.Y("method:N", sort=None, axis=alt.Axis(labelLimit=260, labelOverlap=False, title=None, grid=True)),
    )
    color_scale = alt.Scale(domain=weathers, range=[GREY, ORANGE][-len(weathers) :])
    dots = base.mark_circle(size=130, opacity=1).encode(
        alt.Color("weather:N", title=None, scale=color_scale, legend=alt.Legend(orient="top", labelLimit=300)),
        tooltip=["method:N", "weather:N", alt.Tooltip("mIoU:Q", format=".1f")],
    )
    lines = base.mark_line(color=GREY, strokeWidth=2).encode(detail="method:N")
    return alt.layer(lines, dots).properties(width=900, height=110 + 28 * points["method"].nunique())
