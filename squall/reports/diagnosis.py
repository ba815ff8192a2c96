"""A ranking's diagnostic tables: range, recall of people, confusion, calibration and cost."""

from dataclasses import replace

import numpy as np

from engine.common.column_names import rename_reserved_columns
from engine.ranking.breakdown import (
    MAX_SEEDS_LOADED,
    compute_cost,
    compute_miou_by_band,
    compute_people_recall_by_band,
    load_row_accumulators,
    load_row_results,
)
from engine.ranking.ranking import Ranking
from engine.scoring.confusion import BAND_NAMES, ConfusionAccumulator
from engine.scoring.diagnosis import HIGH_CONFIDENCE, build_confusion_with_removed, compute_calibration
from engine.scoring.scores import MIN_SUPPORT_POINTS
from engine.weather.condition import Condition
from squall.reports.ranking import build_captioned_table, build_row_header, format_weather_name
from squall.reports.table import Cell, Table


def build_range_table(ranking: Ranking, condition: Condition) -> Table:
    """Return each row's mIoU in each range band, in `condition`."""
    rows = []
    low_support_bands: list[str] = []
    for row, accumulators in load_row_accumulators(ranking, condition):
        mious, point_counts = compute_miou_by_band(accumulators)
        low_support_bands = [
            name for name, count in zip(BAND_NAMES, point_counts, strict=True) if 0 < count < MIN_SUPPORT_POINTS
        ]
        rows.append(build_row_header(row) | dict(zip(BAND_NAMES, mious, strict=True)))
    notes = "Each band's mIoU is over the classes that it holds, so compare models within a band."
    if low_support_bands:
        notes += f" \N{DAGGER} Under {MIN_SUPPORT_POINTS:,} points."
    return build_captioned_table(ranking, "mIoU by range", rows, notes, low_support_bands, condition)


def build_people_recall_table(ranking: Ranking, conditions: list[Condition]) -> Table:
    """Return each row's recall of people in each range band, for those of `conditions` that have people."""
    rows = []
    has_low_support = False
    for condition in conditions:
        weather = format_weather_name(ranking.board, condition)
        for row, accumulators in load_row_accumulators(ranking, condition):
            recalls, point_counts = compute_people_recall_by_band(accumulators)
            if point_count := sum(point_counts):
                header: dict[str, Cell] = build_row_header(row) | {"weather": weather, "points": point_count}
                rows.append(header | dict(zip(BAND_NAMES, recalls, strict=True)))
                has_low_support |= point_count < MIN_SUPPORT_POINTS
    notes = "The share of the points of people and riders that were given any of those classes."
    if has_low_support:
        notes += f" Under {MIN_SUPPORT_POINTS:,} points, a few people decide it."
    return build_captioned_table(ranking, "Recall of people and riders", rows, notes)


def build_confusion_table(
    ranking: Ranking, condition: Condition, row_name: str, accumulators: list[ConfusionAccumulator]
) -> Table:
    """Return the confusion matrix summed over a row's seeds, in percent of each ground-truth class."""
    confusion = np.sum([build_confusion_with_removed(accumulator) for accumulator in accumulators], 0)
    names = [*accumulators[0].classes.names, "no class", "taken by weather"]
    true_counts = confusion.sum(1)
    # A class has a column if it is predicted or has ground truth. The slice is empty for the last two names.
    column_indices = [
        index for index in range(len(names)) if confusion[:, index].any() or true_counts[index : index + 1].any()
    ]
    rows = []
    for true_index in np.flatnonzero(true_counts):
        true_count = true_counts[true_index]
        header: dict[str, Cell] = {"ground truth": names[true_index], "points": int(true_count) // len(accumulators)}
        percentages = {names[index]: float(100 * confusion[true_index, index] / true_count) for index in column_indices}
        rows.append(header | rename_reserved_columns(percentages, header, "class"))
    notes = "Each row says where that class's points went, in percent."
    table = build_captioned_table(ranking, f"Confusion of {row_name}", rows, notes, condition=condition)
    return replace(table, is_ranked=False, metadata={"method": row_name} | table.metadata)


def build_calibration_table(ranking: Ranking, condition: Condition) -> Table:
    """Return the calibration error and the confident mistakes of the rows whose models report confidence."""
    rows = [
        build_row_header(row)
        | {"calibration error": calibration.error, "confident mistakes": calibration.confident_error_percent}
        for row, accumulators in load_row_accumulators(ranking, condition)
        if (calibration := compute_calibration(accumulators))
    ]
    notes = (
        "Calibration error is the mean gap between confidence and accuracy. Confident mistakes are the share of wrong "
        f"labels given with at least {HIGH_CONFIDENCE:.0%} confidence. Both are in percent, and lower is better."
    )
    return build_captioned_table(ranking, "Calibration", rows, notes, condition=condition)


def build_cost_table(ranking: Ranking, condition: Condition) -> Table:
    """Return each row's mIoU in `condition` beside its training time, size and throughput."""
    rows = []
    for row, results in load_row_results(ranking, condition, MAX_SEEDS_LOADED):
        cost = compute_cost(row, results)
        cells: dict[str, Cell] = {
            "mIoU": row.seeds.get_miou(condition),
            "training minutes": cost.training_minutes,
            "million parameters": cost.million_parameters,
            "scans a second": cost.scans_per_second,
            "scored on": "; ".join(cost.runtimes),
        }
        rows.append(build_row_header(row) | cells)
    notes = "Times depend on the machine and on what else it was doing. Scans a second include reading and counting."
    return build_captioned_table(ranking, "Cost", rows, notes, condition=condition)
