"""Renders the overview as an HTML table, whose cells can be links and which a report can embed."""

from collections.abc import Callable, Mapping
from html import escape
from itertools import groupby
from pathlib import Path

from engine.common.text import format_count
from engine.ranking.columns import Column
from engine.ranking.groups import list_conditions
from engine.ranking.overview import Overview, OverviewGroup, OverviewRow
from engine.scoring.scores import ScoreDrop
from engine.weather.condition import ALL
from squall.reports.ranking import format_group_description, format_rank

MATRIX_STYLESHEET = Path(__file__).with_name("matrix.css")

DROP_AT_MAX_OPACITY = 25  # mIoU points
MAX_OPACITY = 0.5  # text keeps a contrast ratio of 4.5 on it in both themes
MAX_GROUPS = 12
UrlBuilder = Callable[[str, Mapping[str, str | None]], str] | None  # (page, query parameters) to URL


def render_matrix_html(overview: Overview, build_url: UrlBuilder = None) -> str:
    """Return the table and its legend as escaped HTML. Without `build_url`, it has neither links nor ranks."""
    columns = overview.columns
    kind_headings = "".join(
        f'<th colspan="{len(list(kind_columns))}">{escape(kind)}</th>'
        for kind, kind_columns in groupby(columns, _format_column_kind)
    )
    headings = '<th>rank</th><th class="name">method</th>' if build_url else '<td></td><th class="name">name</th>'
    headings += "".join(_render_heading(column, column is overview.ranked_by, build_url) for column in columns)
    head = f'<tr class="kinds"><td colspan="2"></td>{kind_headings}</tr><tr>{headings}</tr>'
    body = "".join(_render_group(group, columns, build_url) for group in overview.groups[:MAX_GROUPS])
    table = f"<table><thead>{head}</thead>{body}</table>"
    legend = escape(_format_legend(overview, has_links=bool(build_url)))
    return f'<div class="matrix">{table}</div><p class="matrix-key">{legend}</p>'


def _format_column_kind(column: Column) -> str:
    board = column.board
    if column.kind == "simulated":
        return f"Simulated, on {board.target}"
    if column.kind == "real":
        if board.is_kitti_c:
            return "Corrupted scans"
        return "Adverse, simulated scans" if board.simulated else "Real weather"
    if column.weather == ALL and list_conditions(column.board_entries.entries):
        return "Every weather"
    return ("Clear" if column.kind == "clear" else "Also clear") + (", simulated scans" if board.simulated else "")


def _render_heading(column: Column, is_ranked_by: bool, build_url: UrlBuilder) -> str:
    title = column.title
    details = [] if column.scan_count is None else [format_count(column.scan_count, "scan")]
    if column.kind != "simulated" and column.weather != ALL:
        title = column.weather.replace("_", " ")
        details.insert(0, column.board.target)
    subtitle = "".join(f"<br><small>{escape(detail)}</small>" for detail in details)
    arrow = " \N{BLACK DOWN-POINTING SMALL TRIANGLE}" if is_ranked_by and build_url else ""
    return f'<th scope="col">{_render_board_link(escape(title) + arrow, column, build_url)}{subtitle}</th>'


def _render_board_link(content_html: str, column: Column, build_url: UrlBuilder) -> str:
    if not build_url:
        return content_html
    query_params = {"board": str(column.board_id), "weather": None if column.weather == ALL else column.weather}
    return f'<a href="{escape(build_url("leaderboard", query_params))}">{content_html}</a>'


def _render_group(group: OverviewGroup, columns: list[Column], build_url: UrlBuilder) -> str:
    description = format_group_description(group.first_entry)
    if group.row_count > len(group.rows):
        description += f". The best {len(group.rows)} of {group.row_count:,} rows"
    title_row = f'<tr class="group"><th colspan="{len(columns) + 2}">{escape(description)}</th></tr>'
    show_rank = bool(build_url) and len(group.ranked_rows) > 1
    rows = "".join(_render_row(row, columns, show_rank, build_url) for row in group.rows)
    return f"<tbody>{title_row}{rows}</tbody>"


def _render_row(row: OverviewRow, columns: list[Column], show_rank: bool, build_url: UrlBuilder) -> str:
    seed_count = "" if row.seeds.entries[0].model.is_standalone else format_count(len(row.seeds.entries), "seed")
    name = escape(row.seeds.name)
    if build_url:
        url = escape(build_url("models", {"model": row.seeds.names[0]}))
        name = f'<a href="{url}" title="{escape(", ".join(row.seeds.names))}">{name}</a>'
    rank = format_rank(row.rank, row.is_tied) if show_rank else ""
    cells = "".join(_render_cell(row, column, build_url) for column in columns)
    return f'<tr><td>{rank}</td><th scope="row" class="name">{name} <small>{seed_count}</small></th>{cells}</tr>'


def _render_cell(row: OverviewRow, column: Column, build_url: UrlBuilder) -> str:
    cell = row.cells.get(column.key)
    if not cell:
        return "<td></td>"
    opacity = MAX_OPACITY * min(max(cell.drop.value, 0) / DROP_AT_MAX_OPACITY, 1) if cell.drop else 0
    annotations = [_format_drop(cell.drop)] if cell.drop else []
    if len(cell.seeds.entries) < len(row.seeds.entries):
        annotations.append(format_count(len(cell.seeds.entries), "seed"))
    if cell.seeds.entries[0].is_oracle:
        annotations.append("oracle")
    if not cell.seeds.is_rankable:
        annotations.append("trained on it")
    tooltip = "" if cell.seeds.std is None else f' title="\N{PLUS-MINUS SIGN} {cell.seeds.std:.1f} over seeds"'
    content = f"<b{tooltip}>{cell.score:.1f}</b> <small>{', '.join(annotations)}</small>"
    link = _render_board_link(content, column, build_url)
    return f'<td class="score" style="background: rgba(213, 94, 0, {opacity:.2f})">{link}</td>'


def _format_drop(drop: ScoreDrop) -> str:
    change = f"{-drop.value:+z.1f}".replace("+0.0", "0.0").replace("-", "\N{MINUS SIGN}")
    return f"{change}*" if drop.shared_class_count else change


def _describe_shared_classes(overview: Overview) -> list[str]:
    """Return a note that names the columns whose change leaves out a class, or no note if there is none."""
    shown_rows = [row for group in overview.groups[:MAX_GROUPS] for row in group.rows]
    class_counts = {
        column.title: cell.drop.shared_class_count
        for column in overview.columns
        for row in shown_rows
        if (cell := row.cells.get(column.key)) and cell.drop and cell.drop.shared_class_count
    }
    listing = ", ".join(f"{count} for {title}" for title, count in class_counts.items())
    return [f"* This change is over the classes that have ground truth on both sides: {listing}."] if listing else []


def _format_legend(overview: Overview, has_links: bool) -> str:
    notes = ["mIoU in percent, measured by Squall."]
    base = overview.base
    if base and any(column.select_clear_column(base) for column in overview.columns):
        notes.append(f"The small figure is the change from {base.board.target}; a deeper colour is a greater fall.")
    if any(column.dataset_clear_column for column in overview.columns):
        notes.append("For one weather of a dataset, it is the change from that dataset's clear scans.")
    notes += _describe_shared_classes(overview)
    if base and any(column.board.adverse and column.board.target != base.board.target for column in overview.columns):
        notes.append("Another target also has other scenes and sensors.")
    if has_links:
        notes.append("Ranks hold within a group. Click a figure for its board, and a name for its model.")
    elif any(column.kind == "simulated" for column in overview.columns):
        notes.append("A simulated effect is the mean of its three strengths, and a suite the mean of its effects.")
    if len(overview.groups) > MAX_GROUPS:
        notes.append(f"{len(overview.groups) - MAX_GROUPS:,} more groups are on the Leaderboard page.")
    return " ".join(notes)
