"""A ranking's tables by weather, and the full list of tables that a leaderboard prints or exports."""

from dataclasses import replace
from itertools import groupby

from engine.common.column_names import rename_reserved_columns
from engine.common.text import format_count
from engine.ranking.board import Board
from engine.ranking.breakdown import load_row_damage
from engine.ranking.entry import Entry
from engine.ranking.ranking import Ranking
from engine.ranking.robustness import KITTI_C_SCAN_COUNT
from engine.ranking.rows import Row, compute_row_drop
from engine.weather.condition import ALL, SEVERITIES, Condition
from engine.weather.suites import CONDITION_SETS, get_condition_sort_key
from squall.reports.ranking import (
    build_captioned_table,
    build_class_table,
    build_ranking_table,
    build_row_header,
    format_condition_set,
    format_ranking_metric,
)
from squall.reports.table import Cell, Table

DAMAGE_COLUMNS = {  # titles by field of Damage
    "sensor_loss": "sensor loss",
    "model_loss": "model loss",
    "miou_surviving": "surviving mIoU",
    "lost": "% lost",
    "false_returns": "% false returns",
    "phantoms": "phantoms",
}


def build_condition_sets_table(rankings: list[Ranking]) -> Table:
    """Return the mean mIoU over each suite and effect that some row has all of, for the `rankings` of one board.

    Several rankings share one unranked table, which also has the simulated condition that they are ranked by, if any.
    """
    first_ranking = rankings[0]
    is_combined = len(rankings) > 1
    ranking_rows = [(ranking, row) for ranking in rankings for row in ranking.rows]
    complete_sets = {name for ranking, row in ranking_rows for name in ranking.list_complete_sets(row.seeds)}
    set_names = [name for name in CONDITION_SETS if name in complete_sets]
    condition = first_ranking.ranked_on[0]
    has_condition_column = is_combined and condition.simulated and condition == first_ranking.ranked_by
    rows = []
    if set_names or has_condition_column:
        for ranking, row in ranking_rows:
            cells = _build_unranked_header(ranking, row) if is_combined else build_row_header(row)
            cells[ranking.board.unmodified_label] = row.seeds.average_by_model(ranking.clear_mious)
            cells |= {name: ranking.summarize_robustness(row.seeds, name).mean for name in set_names}
            if has_condition_column:
                cells[condition] = row.seeds.get_miou(condition)
            rows.append(cells)
    title = "Mean mIoU by suite and effect"
    notes = "A suite or effect is over its three severities, and has no figure if one is lacking." if set_names else ""
    if not is_combined:
        return build_captioned_table(first_ranking, title, rows, notes)
    board = first_ranking.board
    provenance = f"measured on {board.scan_description}"
    return Table(
        f"{title}, all models on {board.target} ({format_count(board.scans, 'scan')}); {provenance}",
        rows,
        f"{notes} These were trained differently, so they are not ranked against each other.".strip(),
        is_ranked=False,
        metadata={"target": board.target, "provenance": provenance},
    )


def _build_unranked_header(ranking: Ranking, row: Row) -> dict[str, Cell]:
    cells = build_row_header(row)
    del cells["rank"]
    return cells | {"recipe": ranking.first_entry.recipe}


def build_weather_table(ranking: Ranking) -> Table:
    """Return each row's mIoU in each condition and their mean, with mCE and mRR on a board of corrupted scans."""
    board = ranking.board
    conditions = [
        condition
        for condition in ranking.conditions
        if any(row.seeds.get_result_ids(condition) for row in ranking.rows)
    ]
    rows = []
    for row in ranking.rows:
        cells = build_row_header(row)
        summary = ranking.summarize_robustness(row.seeds, ranking.ranked_by)
        if board.weather_version or board.is_kitti_c:
            cells |= {"mean": summary.mean, "mCE": summary.mce, "mRR": summary.mrr}
            cells[board.unmodified_label] = row.seeds.average_by_model(ranking.clear_mious)
        else:
            cells |= {ALL: row.seeds.get_miou(ALL), "mean": summary.mean}
        mious: dict[str, Cell] = {condition: row.seeds.get_miou(condition) for condition in conditions}
        rows.append(cells | rename_reserved_columns(mious, cells, "weather"))
    notes = _list_simulated_weather_notes(ranking) if board.weather_version else _list_recorded_weather_notes(ranking)
    return build_captioned_table(ranking, "mIoU by weather", rows, " ".join(notes))


def _list_simulated_weather_notes(ranking: Ranking) -> list[str]:
    baseline_name = ranking.reference_name
    notes = [f"The mean, mCE and mRR are over {format_condition_set(ranking.ranked_by)}."]
    if ranking.baseline and not ranking.baseline.get_mious(ranking.ranked_on):
        notes.append(f"There is no mCE, since the baseline, {baseline_name}, was not scored in all of that.")
    else:
        notes.append(f"mCE is against the row {baseline_name}." if baseline_name else "mCE needs a baseline.")
    if ranking.board.is_superseded:
        notes.append("That version left out the points that the weather took, so blindness could raise a score.")
    else:
        notes.append("A point that the weather takes is a miss.")
    for row in ranking.rows:
        trained_conditions = filter(row.seeds.entries[0].model.was_trained_on, ranking.conditions)
        if trained_effects := dict.fromkeys(condition.effect for condition in trained_conditions):
            suffix = ", so it is not ranked" if row.rank is None else ""
            notes.append(f"{row.seeds.name} trained on the simulation of {', '.join(trained_effects)}{suffix}.")
    return notes


def _list_recorded_weather_notes(ranking: Ranking) -> list[str]:
    board = ranking.board
    # Scan counts and present classes are the same for every model, so one model's results give them.
    results = ranking.reader.get_results(ranking.first_entry.result_ids.values())
    notes = []
    if board.is_kitti_c:
        baseline_name = ranking.reference_name
        notes.append(f"mCE is against {baseline_name}." if baseline_name else "mCE needs all 24 conditions.")
        if baseline_name and board.scans != KITTI_C_SCAN_COUNT:
            notes.append(f"That was scored on all {KITTI_C_SCAN_COUNT:,} scans, so this mCE is not the benchmark's.")
        if clear_board := ranking.clear_board:
            notes.append(f"Clear is {clear_board.target} ({format_count(clear_board.scans, 'scan')}).")
    else:
        scan_counts = ", ".join(f"{result.condition} {result.scan_count:,}" for result in results)
        notes.append(f"Scans: {scan_counts}.")
    max_class_count = max(result.scores.classes for result in results)
    if conditions := [result.condition for result in results if result.scores.classes < max_class_count]:
        notes.append(f"Fewer classes have points in {', '.join(conditions)}, so compare models there and not weathers.")
    return notes


def build_severity_table(ranking: Ranking) -> Table:
    """Return a row for each of `ranking`'s rows and each effect, with a column for each severity."""
    rows: list[dict[str, Cell]] = []
    for row in ranking.rows:
        mious = {
            condition: miou for condition in ranking.conditions if (miou := row.seeds.get_miou(condition)) is not None
        }
        clear_miou = row.seeds.average_by_model(ranking.clear_mious)
        rows += [build_row_header(row) | cells for cells in build_severity_rows(mious, clear_miou)]
    return replace(build_captioned_table(ranking, "mIoU by severity", rows), is_ranked=False)


def build_severity_rows(mious: dict[Condition, float], clear_miou: float | None) -> list[dict[str, Cell]]:
    """Return a row for each effect in `mious`, with the columns "effect", "clear" and one for each severity."""
    rows_by_effect: dict[str, dict[str, Cell]] = {}
    for condition in sorted(mious, key=get_condition_sort_key):
        if condition.level in SEVERITIES:
            empty_row: dict[str, Cell] = {"effect": condition.effect, "clear": clear_miou, **dict.fromkeys(SEVERITIES)}
            rows_by_effect.setdefault(condition.effect, empty_row)[condition.level] = mious[condition]
    return list(rows_by_effect.values())


def build_clear_vs_adverse_table(ranking: Ranking, other: Board, other_entries: list[Entry]) -> Table:
    """Return each row's score beside its mIoU on `other`, over the classes that both have ground truth for."""
    rows = []
    for row in ranking.rows:
        other_seeds = row.seeds.find_among(other_entries, [ALL])
        if not other_seeds:
            continue
        drop = compute_row_drop(row.seeds, other_seeds) if other.adverse else compute_row_drop(other_seeds, row.seeds)
        if drop:
            rows.append(build_row_header(row) | {"clear": drop.clear, "adverse": drop.adverse})
    ranking_side, other_side = ("clear", "adverse") if other.adverse else ("adverse", "clear")
    notes = (
        f"{ranking_side.capitalize()} is the {format_ranking_metric(ranking)} on {ranking.board.target}, and "
        f"{other_side} the mIoU on {other.target}. Both are over the classes that have ground truth in both."
    )
    table = build_captioned_table(ranking, "Clear and adverse", rows, notes)
    return replace(table, metadata=table.metadata | {f"{other_side} target": other.target})


def build_damage_table(ranking: Ranking) -> Table:
    """Return the components of each row's drop from clear weather, or only its phantoms if the weather is recorded."""
    board = ranking.board
    rows = []
    has_skipped_scans = False
    for row, damage in load_row_damage(ranking):
        cells = build_row_header(row)
        if board.weather_version:
            cells[board.unmodified_label] = row.seeds.average_by_model(ranking.clear_mious)
            cells["mIoU"] = row.seeds.score
            cells |= {title: getattr(damage, name) for name, title in DAMAGE_COLUMNS.items()}
        else:
            cells |= {"mIoU": row.seeds.score, "phantoms": damage.phantoms}
        rows.append(cells)
        has_skipped_scans |= bool(damage.skipped_scans)
    notes = "Phantoms are the false returns in a scan that are called a person or a vehicle."
    if not board.weather_version:
        return build_captioned_table(ranking, "Phantoms", rows, notes)
    notes = (
        "The fall from clear is the sum of two parts: the sensor loss, from points that the weather took, and the "
        f"model loss, from labels that changed on the others. Surviving mIoU leaves the taken points out. {notes}"
    )
    if has_skipped_scans:
        notes += " An effect could not apply to some scans, which count as clear; the runs' logs say why."
    title = f"The fall from clear in {format_condition_set(ranking.ranked_by)}"
    return build_captioned_table(ranking, title, rows, notes)


def build_paper_tables(rankings: list[Ranking], include_absent_classes: bool = True) -> list[Table]:
    """Return the non-empty tables of `rankings`, board by board.

    With `include_absent_classes`, classes without ground truth keep their empty columns.
    """
    tables = []
    for _, same_board in groupby(rankings, lambda ranking: ranking.board):
        board_rankings = list(same_board)
        tables.append(build_condition_sets_table(board_rankings))
        for ranking in board_rankings:
            tables.append(build_ranking_table(ranking))
            if len(ranking.ranked_on) == 1:
                tables.append(build_class_table(ranking, ranking.ranked_on[0], include_absent_classes))
            if ranking.conditions:
                tables.append(build_weather_table(ranking))
            tables.append(build_damage_table(ranking))
    return [table for table in tables if table.rows]
