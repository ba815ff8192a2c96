"""One table for a paper from any selection of rows, with published scores kept apart from measured ones."""

from dataclasses import replace
from typing import NamedTuple

from engine.common.column_names import rename_reserved_columns
from engine.datasets.official_counts import get_official_scan_count
from engine.ranking.breakdown import average_things_and_stuff
from engine.ranking.columns import Column
from engine.ranking.groups import list_conditions
from engine.ranking.overview import Overview, OverviewRow
from engine.ranking.published import PUBLISHED_FOOTNOTE, PublishedRow, load_published_boards
from engine.ranking.result import average_class_ious
from engine.weather.condition import ALL
from squall.reports.ranking import format_group_description
from squall.reports.table import Cell, MultiValueText, Table

PUBLISHED = "published, not measured by Squall"


class _PaperRow(NamedTuple):
    group: str  # describes how the row's models were trained
    cells: dict[str, Cell]


def build_published_table(benchmark: str) -> Table:
    """Return the published scores of `benchmark`, which is a key of `load_published_boards`."""
    rows = [dict[str, Cell](method="", backbone="") | row for row in load_published_boards()[benchmark]]
    metadata = {"benchmark": benchmark, "provenance": PUBLISHED}
    return Table(f"{benchmark}: {PUBLISHED}", rows, PUBLISHED_FOOTNOTE, metadata=metadata)


def index_published_rows() -> dict[str, tuple[str, PublishedRow]]:
    """Return the benchmark and the row of each published mIoU, by the label "METHOD, BACKBONE (BENCHMARK)"."""
    return {
        f"{row['method']}, {row['backbone']} ({benchmark})": (benchmark, row)
        for benchmark, rows in load_published_boards().items()
        for row in rows
        if row["mIoU"] is not None
    }


def build_paper_table(
    overview: Overview, rows: list[OverviewRow], published_labels: list[str], detail: Column | None
) -> Table:
    """Return the measured `rows` and the published rows `published_labels`, grouped by how they were trained.

    The table has the overview's columns, or the classes and recorded weathers of the column `detail`.
    """
    scored_columns = [column for column in overview.columns if any(column.key in row.cells for row in rows)]
    columns = [detail] if detail else scored_columns
    paper_rows = [_build_measured_row(row, columns, detail) for row in rows]
    paper_rows += [_build_published_row(*index_published_rows()[label], columns, detail) for label in published_labels]
    groups = list(dict.fromkeys(row.group for row in paper_rows))
    paper_rows.sort(key=lambda row: groups.index(row.group))
    column_names = dict.fromkeys(name for row in paper_rows for name, cell in row.cells.items() if cell is not None)
    letters = {group: _format_group_letter(index) for index, group in enumerate(groups)}
    group_cells = {
        group: MultiValueText(letter, {"": letter, "description": group}) for group, letter in letters.items()
    }

    scan_notes = _describe_scans(columns)
    notes = list(scan_notes)
    if "spread" in column_names:
        notes.append("Spread is the largest standard deviation over seeds among a row's mIoUs.")
    notes += [f"({letter}) {group}." for group, letter in letters.items()]
    if len(groups) > 1:
        notes.append("Only the rows of one group were trained alike.")
    return Table(
        f"IoU on {detail.board.target}, in percent" if detail else "mIoU by target and weather, in percent",
        [
            {"group": group_cells[group]} | {name: cells.get(name) for name in column_names}
            for group, cells in paper_rows
        ],
        " ".join(notes),
        metadata={"scans": " ".join(scan_notes)},
        groups=[groups.index(row.group) for row in paper_rows],
    )


def _describe_scans(columns: list[Column]) -> list[str]:
    boards_by_target = {column.board.target: replace(column.board, weather_version=0) for column in columns}
    notes = [f"{target} is {board.scans:,} {board.scan_description}." for target, board in boards_by_target.items()]
    notes += {f"Weather is simulated on {column.board.target}." for column in columns if column.kind == "simulated"}
    return notes


def _format_group_letter(index: int) -> str:
    """Return "a" to "z", then "aa" to "zz", and so on."""
    return chr(ord("a") + index % 26) * (1 + index // 26)


def _format_heading(column: Column, detail: Column | None) -> str:
    if detail:
        return "mIoU"
    return f"simulated {column.title}" if column.kind == "simulated" else column.title


def _build_measured_row(row: OverviewRow, columns: list[Column], detail: Column | None) -> _PaperRow:
    cells_by_heading = {_format_heading(column, detail): row.cells.get(column.key) for column in columns}
    scored_seeds = [cell.seeds for cell in cells_by_heading.values() if cell]
    seed_counts = sorted({len(seeds.entries) for seeds in scored_seeds})
    first_entry = row.seeds.entries[0]
    cells: dict[str, Cell] = {"method": row.seeds.name, "figures": "measured"}
    cells["seeds"] = "" if first_entry.model.is_external else " or ".join(map(str, seed_counts))
    cells |= {heading: cell.score if cell else None for heading, cell in cells_by_heading.items()}
    cells["spread"] = max((seeds.std or 0 for seeds in scored_seeds), default=0) or None
    if detail and scored_seeds:
        (seeds,) = scored_seeds
        ious = average_class_ious(seeds.entries[0].reader.get_results(seeds.get_result_ids(ALL)))
        cells |= average_things_and_stuff(ious, detail.board.classes)
        mious: dict[str, Cell] = {condition: seeds.get_miou(condition) for condition in list_conditions(seeds.entries)}
        mious = rename_reserved_columns(mious, ["group", *cells], "weather")
        cells |= rename_reserved_columns(ious, ["group", *cells, *mious], "class") | mious
    return _PaperRow(format_group_description(first_entry), cells)


def _build_published_row(benchmark: str, row: PublishedRow, columns: list[Column], detail: Column | None) -> _PaperRow:
    """Return the table row of a published result.

    Its scores share a column with measured ones only if that column is of the whole official split.
    """
    source, _, target = benchmark.partition(" to ")
    evidence = "published" if row["evidence"] == "first-hand" else "published, second-hand"
    cells: dict[str, Cell] = {"method": f"{row['method']} ({row['backbone']})", "figures": evidence, "seeds": ""}
    official_columns = [column for column in columns if _is_official_split(column, target.lower())]
    for column in official_columns:
        cells[_format_heading(column, detail)] = row.get("mIoU" if column.weather == ALL else column.weather)
        if detail:
            cells |= {condition: row.get(condition) for condition in list_conditions(column.board_entries.entries)}
    if not official_columns:
        cells[f"all of {target}"] = row["mIoU"]
    return _PaperRow(f"Trained on {source} with differing networks and budgets; {PUBLISHED}", cells)


def _is_official_split(column: Column, dataset_kind: str) -> bool:
    board = column.board
    is_same_dataset = column.kind == "real" and board.label_map == dataset_kind
    is_whole_split = board.scans == get_official_scan_count(dataset_kind, board.split)
    return is_same_dataset and board.split in ("val", "all") and is_whole_split
