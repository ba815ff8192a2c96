"""The overview's columns: a clear target, each adverse target with its weathers, and each simulated effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from engine.ranking.board import Board, find_clear_board
from engine.ranking.entry import Entry
from engine.ranking.groups import list_conditions, select_default_weather
from engine.ranking.ranking import resolve_conditions
from engine.ranking.rows import SeedGroup
from engine.weather.condition import ALL, CLEAR, Condition
from engine.weather.suites import CONDITION_SETS, SUITES

ColumnKind = Literal["clear", "real", "simulated", "other"]  # "other" is a clear target besides the base


@dataclass(frozen=True)
class BoardEntries:
    """A board with the entries of all the models that were scored on it."""

    board: Board
    entries: list[Entry]

    @cached_property
    def by_model(self) -> dict[int, Entry]:
        """The entries by model id."""
        return {entry.model.id: entry for entry in self.entries}

    @cached_property
    def weathers(self) -> list[str]:
        """The names of the simulated columns, starting with the default weather.

        An effect is one column if some model has all its severities. Otherwise each of its conditions is one.
        """
        scored_sets = {frozenset(entry.mious) for entry in self.entries}
        names = [select_default_weather(self.entries, self.board)]
        for condition in list_conditions(self.entries):
            is_complete = any(scored.issuperset(CONDITION_SETS[condition.effect]) for scored in scored_sets)
            names.append(condition.effect if is_complete else condition)
        return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Column:
    """One column of the overview: a board, in one weather or over all its scans."""

    kind: ColumnKind
    board_id: int
    board_entries: BoardEntries
    weather: str = ALL  # or a suite, an effect or a condition
    dataset_clear_column: "Column | None" = None  # the same dataset's clear scans, if `weather` is recorded in it

    @property
    def board(self) -> Board:
        return self.board_entries.board

    @property
    def key(self) -> str:
        """The identifier of the column within an overview. It appears in URLs."""
        return self.weather if self.kind == "simulated" else f"{self.board_id}{self._weather_suffix}"

    @property
    def title(self) -> str:
        if self.kind != "simulated":
            return self.board.target + self._weather_suffix
        return f"{self.weather} suite" if self.weather in SUITES else self.weather

    @property
    def _weather_suffix(self) -> str:
        return "" if self.weather == ALL else f" {self.weather}"

    @cached_property
    def conditions(self) -> Sequence[Condition]:
        """The conditions that this column's scores are the mean of."""
        return resolve_conditions(self.weather, self.board)

    @cached_property
    def scan_count(self) -> int | None:
        """The number of scans in the target, or in its recorded `weather`. None for a simulated column."""
        if self.kind == "simulated":
            return None
        if self.weather == ALL:
            return self.board.scans
        condition = Condition(self.weather)
        entry = next(entry for entry in self.board_entries.entries if condition in entry.result_ids)
        return next((result.scan_count for result in entry.reader.get_results([entry.result_ids[condition]])), None)

    def select_clear_column(self, base: "Column | None") -> "Column | None":
        """Return the column that this one's drop is measured from, or None if it has no drop."""
        if self.kind not in ("real", "simulated"):
            return None
        if self.dataset_clear_column or not base:
            return self.dataset_clear_column
        return None if base.board_id == self.board_id and base.board.adverse else base

    def select_seeds(self, model_ids: list[int]) -> SeedGroup | None:
        """Return those of `model_ids` that were scored in all of this column's conditions, or None if none was."""
        required_conditions = set(self.conditions)
        entries = (self.board_entries.by_model.get(model_id) for model_id in model_ids)
        complete_entries = [entry for entry in entries if entry and required_conditions <= entry.mious.keys()]
        return SeedGroup(complete_entries, self.conditions) if complete_entries else None


def find_base_boards(boards: dict[int, BoardEntries]) -> dict[int, int | None]:
    """Map the id of each board that a drop can be measured from to that of its simulated-weather board, or to None.

    The best base comes first: one with simulated weather, then clear, real, and with the most entries.
    A simulated-weather board that has no clear board is its own base.
    """
    boards_by_id = {board_id: board_entries.board for board_id, board_entries in boards.items()}
    simulated_ids: dict[int, int | None] = {
        board_id: None for board_id, board in boards_by_id.items() if not (board.adverse or board.weather_version)
    }
    for board_id, board in boards_by_id.items():
        if board.weather_version:
            base_id, _ = find_clear_board(board, boards_by_id) or (board_id, board)
            simulated_ids[base_id] = board_id

    def get_sort_key(base_id: int) -> tuple[bool, bool, bool, int]:
        board = boards_by_id[base_id]
        return simulated_ids[base_id] is None, board.adverse, board.simulated, -len(boards[base_id].entries)

    return {base_id: simulated_ids[base_id] for base_id in sorted(simulated_ids, key=get_sort_key)}


def _list_adverse_weathers(board_entries: BoardEntries) -> list[Condition]:
    """Return ALL, then the recorded weathers if there are several. SemanticKITTI-C's corruptions are not listed."""
    recorded_weathers = [] if board_entries.board.is_kitti_c else list_conditions(board_entries.entries)
    return [ALL, *recorded_weathers] if len(recorded_weathers) > 1 else [ALL]


def build_overview_columns(boards: dict[int, BoardEntries], base_id: int | None) -> list[Column]:
    """Return the columns in display order: board `base_id`, recorded weather, simulated weather, other clear scans."""
    base_columns = []
    adverse_columns = []
    mixed_weather_columns = []  # of datasets that record several weathers and are not adverse as a whole
    dataset_clear_columns = []
    other_clear_columns = []
    for board_id, board_entries in boards.items():
        if board_entries.board.weather_version:
            continue
        if board_entries.board.adverse:
            weathers = _list_adverse_weathers(board_entries)
            adverse_columns += [Column("real", board_id, board_entries, weather) for weather in weathers]
            continue
        if board_id == base_id:
            base_columns.append(Column("clear", board_id, board_entries))
        else:
            other_clear_columns.append(Column("other", board_id, board_entries))
        weathers = list_conditions(board_entries.entries)
        dataset_clear_column = Column("other", board_id, board_entries, CLEAR) if CLEAR in weathers else None
        mixed_weather_columns += [
            Column("real", board_id, board_entries, weather, dataset_clear_column)
            for weather in weathers
            if weather != CLEAR
        ]
        if dataset_clear_column and len(weathers) > 1:
            dataset_clear_columns.append(dataset_clear_column)
    return [
        *base_columns,
        *adverse_columns,
        *mixed_weather_columns,
        *_build_simulated_columns(boards, base_id),
        *dataset_clear_columns,
        *other_clear_columns,
    ]


def _build_simulated_columns(boards: dict[int, BoardEntries], base_id: int | None) -> list[Column]:
    board_id = None if base_id is None else find_base_boards(boards)[base_id]
    if board_id is None:
        return []
    return [Column("simulated", board_id, boards[board_id], weather) for weather in boards[board_id].weathers]
