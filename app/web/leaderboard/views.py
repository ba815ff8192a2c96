"""The tables and charts of each view of a ranking."""

from dataclasses import replace

import streamlit as st

from app.web.score_table import render_chart, render_table, render_table_downloads, render_table_with_downloads
from app.web.state import URL_STATE
from engine.common.text import format_truncated_list
from engine.datasets.description import FOLDER_KIND
from engine.ranking.board import Board
from engine.ranking.breakdown import load_row_accumulators
from engine.ranking.ranking import Ranking
from engine.weather.condition import ALL, Condition
from squall.home import Home
from squall.leaderboards.queries import list_board_entries
from squall.leaderboards.rankings import find_counterpart_boards
from squall.reports import charts, diagnosis
from squall.reports.ranking import build_class_table, build_ranking_table
from squall.reports.table import Table
from squall.reports.weather import (
    build_clear_vs_adverse_table,
    build_damage_table,
    build_severity_table,
    build_weather_table,
)

MAX_PEOPLE_PANELS = 8
LABEL_MAPS_WITH_FALSE_RETURNS = ("wads", "semantickitti-c", FOLDER_KIND)
COLUMN_DESCRIPTIONS = {
    ALL: "*all* scores every scan together.",
    "mean": "*mean* averages the mIoU of the weathers.",
    "mCE": "*mCE* is the error relative to a baseline's, so lower is better.",
    "mRR": "*mRR* is the share of its clear score that a model keeps.",
}


def list_available_views(board: Board, conditions: list[Condition]) -> list[str]:
    """Return the names of the views that `board` has data for, given the `conditions` of its results."""
    has_false_returns = board.weather_version or board.label_map.startswith(LABEL_MAPS_WITH_FALSE_RETURNS)
    is_available = {
        "Weather": conditions,
        "Severity": board.weather_version or board.is_kitti_c,
        "Damage": has_false_returns and not board.is_superseded,
    }
    return [view for view in VIEW_RENDERERS if is_available.get(view, True)]


def render_clickable_table(table: Table, rankings: list[Ranking], default_condition: Condition, key: str) -> None:
    """Render `table` so that a click on a cell selects the model, condition and class of the list of worst scans.

    An effect's column selects its heavy severity, and a column that is no weather selects `default_condition`.
    """
    board = rankings[0].board
    conditions = [condition for ranking in rankings for condition in ranking.conditions]
    condition_by_column: dict[str, Condition] = {
        condition.effect: condition for condition in conditions if condition.level == "heavy"
    }
    condition_by_column |= {condition: condition for condition in (ALL, *conditions)} | {board.unmodified_label: ALL}
    seed_groups = [row.seeds for ranking in rankings for row in ranking.rows]
    model_by_cell_text = {format_truncated_list(seeds.names, 3): seeds.names[0] for seeds in seed_groups}

    def select_cell(row_index: int, column: str) -> None:
        query_params = {
            "model": model_by_cell_text[str(table.rows[row_index]["model"])],
            "in": condition_by_column.get(column, default_condition),
            "class": column if column in board.classes.names else None,
        }
        URL_STATE.set(**query_params)

    render_table(table, key, select_cell)
    render_table_downloads(table, key)


def _render_ranking_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    render_clickable_table(build_ranking_table(ranking), [ranking], condition, key)
    if any(row.margin is not None or row.seeds.std for row in ranking.rows):
        render_chart(charts.build_interval_chart(ranking))


def _render_classes_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    table = build_class_table(ranking, condition, include_absent_classes=False)
    render_clickable_table(table, [ranking], condition, key)


def _render_weather_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    table = build_weather_table(ranking)
    render_clickable_table(table, [ranking], condition, key)
    st.caption(" ".join(text for column, text in COLUMN_DESCRIPTIONS.items() if column in table.columns))


def _render_damage_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    table = build_damage_table(ranking)
    if table.rows:
        render_table_with_downloads(table, key)
    else:
        st.caption(
            "None of these has the figures. They need labels that mark false returns, and a run of 0.4 or later."
        )


def _render_severity_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    table = build_severity_table(ranking)
    if table.rows:
        render_chart(charts.build_severity_chart(table))
        render_table_with_downloads(table, key)
    else:
        st.caption("These were not scored at light, moderate or heavy severity.")


def _render_clear_and_adverse_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    other_boards = find_counterpart_boards(home, ranking)
    board = ranking.board
    target_kind = "clear" if board.adverse or board.weather_version else "adverse"
    if not other_boards:
        st.caption(
            f"Score these models on a target in {target_kind} weather with the same class set, "
            "and they are compared here."
        )
        return
    labels = {str(board_id): other_board.target for board_id, other_board in other_boards.items()}
    other_board_id = int(URL_STATE.select(f"The {target_kind} target", key, labels, width=300, dependent=True))
    table = build_clear_vs_adverse_table(
        ranking, other_boards[other_board_id], list_board_entries(home, other_board_id)
    )
    if table.rows:
        render_chart(charts.build_clear_vs_adverse_chart(table))
        render_table_with_downloads(table, key)


def _render_confusion_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    accumulators_by_row = {
        row.seeds.name: accumulators for row, accumulators in load_row_accumulators(ranking, condition)
    }
    row_name = URL_STATE.select("Row", key, accumulators_by_row.keys(), width=300, dependent=True)
    table = diagnosis.build_confusion_table(ranking, condition, row_name, accumulators_by_row[row_name])
    render_chart(charts.build_confusion_chart(table))
    render_table_with_downloads(table, key)


def _render_range_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    table = diagnosis.build_range_table(ranking, condition)
    render_table_with_downloads(table, key)
    render_chart(charts.build_range_chart(table))


def _render_people_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    conditions = [ALL, *ranking.conditions]
    if len(conditions) > MAX_PEOPLE_PANELS:
        heavy_conditions = [candidate for candidate in conditions if candidate.level == "heavy"]
        conditions = list(dict.fromkeys([ALL, condition, *heavy_conditions]))
    table = diagnosis.build_people_recall_table(ranking, conditions[:MAX_PEOPLE_PANELS])
    if table.rows:
        render_chart(charts.build_people_recall_chart(table))
        render_table_with_downloads(replace(table, is_ranked=False), key)
    else:
        st.caption("These scans hold no person or rider.")


def _render_calibration_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    table = diagnosis.build_calibration_table(ranking, condition)
    if table.rows:
        render_table_with_downloads(table, key)
        render_chart(charts.build_reliability_chart(load_row_accumulators(ranking, condition)))
    else:
        st.caption("These give labels and no scores, so they have no calibration.")


def _render_cost_view(home: Home, ranking: Ranking, condition: Condition, key: str) -> None:
    render_table_with_downloads(diagnosis.build_cost_table(ranking, condition), key)


# Each renderer takes the home, the ranking, the condition for single-condition views and a unique widget key.
VIEW_RENDERERS = {
    "Ranking": _render_ranking_view,
    "Classes": _render_classes_view,
    "Weather": _render_weather_view,
    "Damage": _render_damage_view,
    "Severity": _render_severity_view,
    "Clear and adverse": _render_clear_and_adverse_view,
    "Confusion": _render_confusion_view,
    "Range": _render_range_view,
    "People": _render_people_view,
    "Calibration": _render_calibration_view,
    "Cost": _render_cost_view,
}
SINGLE_CONDITION_VIEWS = ("Classes", "Confusion", "Range", "Calibration", "Cost")
CLICKABLE_VIEWS = ("Ranking", "Classes", "Weather")
