"""A ranking's main table and its table by class, and the labels and captions that all its tables share."""

from collections.abc import Iterable

from engine.common.column_names import rename_reserved_columns
from engine.common.text import format_count, format_truncated_list
from engine.ranking.board import Board
from engine.ranking.breakdown import average_things_and_stuff, load_row_results
from engine.ranking.entry import Entry
from engine.ranking.ranking import Ranking
from engine.ranking.result import average_class_ious, average_miou_supported
from engine.ranking.rows import Difference, Row, get_row_interval
from engine.scoring.bootstrap import MIN_BLOCKS
from engine.scoring.scores import MIN_SUPPORT_POINTS, find_low_support_classes
from engine.weather.condition import ALL, Condition
from engine.weather.suites import SUITES
from squall.reports.table import Cell, MultiValueText, Table, format_difference, format_interval

SUPPORTED_MIOU = "supported mIoU"
SUPPORTED_MIOU_NOTE = (
    f"Supported mIoU is the mean over the classes with at least {MIN_SUPPORT_POINTS:,} ground-truth points."
)


def build_captioned_table(
    ranking: Ranking,
    title: str,
    rows: list[dict[str, Cell]],
    notes: str = "",
    low_support_columns: Iterable[str] = (),
    condition: Condition | None = None,
) -> Table:
    """Return a table whose caption and metadata name `ranking`'s source, target and recipe.

    Pass `condition` if all the table's scores are from that one weather.
    """
    board = ranking.board
    source = ranking.first_entry.model.source or "outside models"
    recipe = ranking.first_entry.recipe
    metadata = {"target": board.target, "source": source, "recipe": recipe, "provenance": ranking.provenance}
    if board.weather_version or ranking.conditions:
        metadata["ranked_by"] = ranking.ranked_by
    if condition:
        metadata = {"weather": format_weather_name(board, condition)} | metadata
        title += "" if condition == ALL else f" in {condition}"
    setting = f"{source} to {board.target} ({format_count(board.scans, 'scan')}), recipe {recipe}"
    caption = f"{title}, {setting}; {ranking.provenance}"
    return Table(caption, rows, notes, list(low_support_columns), metadata=metadata)


def format_group_title(entry: Entry) -> str:
    """Return a short heading for `entry`'s group, such as "Trained on kitti:train"."""
    if entry.model.is_external:
        return "Outside models"
    if entry.model.is_standalone:
        return "The built-in model"
    return f"{'Oracle: trained' if entry.is_oracle else 'Trained'} on {entry.model.source}"


def format_group_description(entry: Entry) -> str:
    """Return the title of `entry`'s group with the source and recipe that distinguish it from other groups."""
    if entry.model.is_external:
        return "Outside models: Squall does not know their training data or budget"
    source_suffix = " (simulated)" if entry.model.simulated else ""
    if entry.model.is_standalone:
        return f"{format_group_title(entry)}, trained on {entry.model.source}{source_suffix}"
    return f"{format_group_title(entry)}{source_suffix}, recipe {entry.recipe}"


def format_weather_name(board: Board, condition: Condition) -> str:
    """Return `condition`. On a board of simulated weather, ALL is labelled as the unmodified scans."""
    return board.unmodified_label if condition == ALL and board.weather_version else condition


def format_ranking_metric(ranking: Ranking) -> str:
    """Return the score that `ranking` is sorted by, such as "mIoU" or "mean mIoU over fog (3 conditions)"."""
    condition_count = len(ranking.ranked_on)
    if condition_count > 1:
        return f"mean mIoU over {format_condition_set(ranking.ranked_by)} ({condition_count} conditions)"
    return "mIoU" if ranking.ranked_by == ALL else f"mIoU in {ranking.ranked_by}"


def format_condition_set(name: str) -> str:
    """Return the name of a suite, an effect or a condition as it reads in a sentence."""
    return f"the suite '{name}'" if name in SUITES else name


def format_rank(rank: int | None, tied: bool) -> str:
    """Return "2" or "2 (tied)", or "" for an unranked row."""
    if rank is None:
        return ""
    return f"{rank} (tied)" if tied else str(rank)


def build_row_header(row: Row) -> dict[str, Cell]:
    """Return the cells that identify `row` in a table: its rank, method and models."""
    return {
        "rank": format_rank(row.rank, row.is_tied),
        "method": row.seeds.name,
        "model": format_truncated_list(row.seeds.names, 3),
    }


def format_row_difference(difference: Difference | None) -> str:
    """Return `difference` with its interval, or with a note if one side has a single seed. None gives ""."""
    if difference is None:
        return ""
    if difference.is_single_seed:
        cell = format_difference(difference.value, None)
        return MultiValueText(f"{cell} (one side has one seed)", cell.values | {"note": "one side has one seed"})
    return format_difference(difference.value, difference.margin)


def build_ranking_table(ranking: Ranking) -> Table:
    """Return each row's rank, mIoU, standard deviation, interval and difference from the baseline."""
    rows = []
    for row in ranking.rows:
        interval = get_row_interval(row)
        cells = build_row_header(row) | {
            "seeds": _format_seed_count(row),
            "mIoU": row.seeds.score,
            SUPPORTED_MIOU: row.seeds.miou_supported,
            "spread": row.seeds.std,
            "95% interval": format_interval(*interval) if interval else "",
        }
        if ranking.baseline:
            is_baseline = row.seeds is ranking.baseline
            cells["against baseline"] = "baseline" if is_baseline else format_row_difference(row.difference)
        rows.append(cells)
    title = f"Ranked by {format_ranking_metric(ranking)}"
    return build_captioned_table(ranking, title, rows, _format_ranking_notes(ranking))


def _format_seed_count(row: Row) -> str:
    entries = row.seeds.entries
    if entries[0].model.is_external:
        return "unknown"
    return "one only" if len(entries) == 1 else str(len(entries))


def _format_ranking_notes(ranking: Ranking) -> str:
    notes = [SUPPORTED_MIOU_NOTE, "Spread is the standard deviation of mIoU over seeds."]
    scored_rows = [row for row in ranking.rows if row.seeds.scores]
    if any(row.margin is not None for row in scored_rows):
        notes.append("A tied row cannot be told from the first row of its rank, though it may be from another.")
    elif scored_rows:
        notes.append(
            f"These scans make {format_count(scored_rows[0].seeds.block_count, 'independent block')} and an interval "
            f"needs {MIN_BLOCKS}, so the order may be chance."
        )
    if any(row.seeds.is_single_seed for row in scored_rows):
        notes.append("One seed cannot show that a method is ahead or behind, so such a row is always tied.")
    if any(row.seeds.is_single_seed and row.margin is not None for row in scored_rows):
        notes.append("Its interval is that of the one model.")
    if ranking.baseline:
        suffix = "" if ranking.baseline.scores else ", which lacks what is ranked by"
        notes.append(f"The baseline is the row {ranking.baseline.name}{suffix}.")
    if not all(row.seeds.scores for row in ranking.rows):
        notes.append(
            f"A row without a score was not scored in all of {format_condition_set(ranking.ranked_by)}. "
            f"Evaluate its models with --weather {ranking.ranked_by}, or rank by a weather that it has."
        )
    if any(row.rank is None and row.seeds.scores for row in ranking.rows):
        notes.append("A row with a score and no rank trained on this simulation.")
    return " ".join(notes)


def build_class_table(ranking: Ranking, condition: Condition = ALL, include_absent_classes: bool = True) -> Table:
    """Return each row's IoU by class in `condition`, averaged over its seeds.

    With `include_absent_classes`, classes without ground truth keep their empty columns.
    """
    rows = []
    # These two depend on the ground truth alone, so every row gives the same values.
    low_support: dict[str, int] = {}
    absent_classes: list[str] = []
    for row, results in load_row_results(ranking, condition):
        ious = average_class_ious(results)
        low_support = find_low_support_classes(results[0].counts, ranking.board.classes)
        absent_classes = [name for name, iou in ious.items() if iou is None]
        cells = build_row_header(row)
        cells |= {"mIoU": row.seeds.get_miou(condition), SUPPORTED_MIOU: average_miou_supported(results)}
        cells |= average_things_and_stuff(ious, ranking.board.classes)
        cells["classes"] = len(ious) - len(absent_classes)
        ious = rename_reserved_columns(ious, cells, "class")
        rows.append(cells | {name: iou for name, iou in ious.items() if include_absent_classes or iou is not None})
    notes = []
    if low_support:
        point_counts = ", ".join(f"{name} {count:,}" for name, count in low_support.items())
        notes.append(f"\N{DAGGER} Few points: {point_counts}.")
    if absent_classes:
        notes.append(f"No ground truth, so left out of mIoU: {', '.join(absent_classes)}.")
    return build_captioned_table(ranking, "IoU by class", rows, " ".join(notes), low_support, condition)
