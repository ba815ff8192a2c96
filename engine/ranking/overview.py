"""The overview: a matrix of every method and model against every target and weather, with the leading row."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from engine.ranking.columns import BoardEntries, Column, build_overview_columns, find_base_boards
from engine.ranking.entry import Entry
from engine.ranking.groups import group_seeds
from engine.ranking.rows import Difference, SeedGroup, compute_row_difference, compute_row_drop, rank_rows
from engine.scoring.scores import ScoreDrop
from engine.weather.suites import SUITES


@dataclass(frozen=True)
class OverviewCell:
    """One row's score in one column."""

    seeds: SeedGroup  # those of the row's seeds that were scored in the column
    score: float
    clear_seeds: SeedGroup | None  # the same models in the column that the drop is measured from

    @cached_property
    def drop(self) -> ScoreDrop | None:
        """The drop from the clear score, over the classes that both columns have. It loads results on first use."""
        if not self.clear_seeds or self.clear_seeds.score is None:
            return None
        if self.seeds.ranked_on[0].simulated:  # scored against the clear scans' labels, so on the same classes
            return ScoreDrop(self.clear_seeds.score, self.score)
        return compute_row_drop(self.clear_seeds, self.seeds)


@dataclass(frozen=True)
class OverviewRow:
    """A method's seeds, their rank in the column that is ranked by, and their cells."""

    seeds: SeedGroup  # all of the row's seeds, from any board
    rank: int | None
    is_tied: bool
    cells: dict[str, OverviewCell]  # by `Column.key`


@dataclass(frozen=True)
class OverviewGroup:
    """The rows of one source and recipe, or of the external models."""

    rows: list[OverviewRow]  # best first
    row_count: int  # before truncation

    @property
    def first_entry(self) -> Entry:
        return self.rows[0].seeds.entries[0]

    @property
    def ranked_rows(self) -> list[OverviewRow]:
        return [row for row in self.rows if row.rank]


class Lead(NamedTuple):
    """The leading row and how far it is ahead."""

    leader: OverviewRow
    runner_up: OverviewRow | None  # the best row that the leader is not significantly ahead of, or else the second
    difference: Difference | None  # leader minus runner-up
    higher_row: OverviewRow | None  # the best row of another group, if it outscores the leader


@dataclass(frozen=True)
class Overview:
    """The columns and the grouped rows of the matrix."""

    columns: list[Column]
    base: Column | None  # the column that drops are measured from
    ranked_by: Column
    groups: list[OverviewGroup]  # those with the most rows to compare first

    @property
    def rows(self) -> list[OverviewRow]:
        return [row for group in self.groups for row in group.rows]

    @property
    def clear_column(self) -> Column | None:
        """The column that the drops in `ranked_by` are measured from."""
        return self.ranked_by.select_clear_column(self.base)

    def get_ranked_cell(self, row: OverviewRow) -> OverviewCell:
        """Return `row`'s cell in the column `ranked_by`. Raises KeyError if it has no score there."""
        return row.cells[self.ranked_by.key]

    def find_lead(self) -> Lead | None:
        """Return the lead within the first group, or between the two best rows if that group ranks only one.

        Oracles count only if no other row is ranked. Returns None if no row is ranked.
        """
        groups = [
            group for group in self.groups if group.ranked_rows and not group.first_entry.is_oracle
        ] or self.groups
        ranked_rows = [row for group in groups for row in group.ranked_rows]
        if not ranked_rows:
            return None
        ranked_rows.sort(key=lambda row: -self.get_ranked_cell(row).score)
        leader, *other_rows = groups[0].ranked_rows if len(groups[0].ranked_rows) > 1 else ranked_rows[:2]
        leader_cell = self.get_ranked_cell(leader)
        differences = [
            (row, compute_row_difference(leader_cell.seeds, self.get_ranked_cell(row).seeds)) for row in other_rows
        ]
        runner_up, difference = min(
            differences, key=lambda pair: bool(pair[1] and pair[1].is_significant), default=(None, None)
        )
        best_row = ranked_rows[0]
        higher_row = best_row if self.get_ranked_cell(best_row).score > leader_cell.score else None
        return Lead(leader, runner_up, difference, higher_row)


def build_overview(
    boards: dict[int, BoardEntries], base_id: int | None, ranked_by: str | None, max_rows: int
) -> Overview:
    """Return the overview of `boards`, with at most `max_rows` rows in each group.

    Drops are measured from board `base_id`, and `ranked_by` is a `Column.key`. None selects a default for either.
    """
    base_id = base_id or next(iter(find_base_boards(boards)), None)
    columns = build_overview_columns(boards, base_id)
    base = next((column for column in columns if column.board_id == base_id and column.kind != "simulated"), None)
    ranked_column = next((column for column in columns if column.key == ranked_by), None)
    ranked_column = ranked_column or select_default_column(columns)
    groups = [
        _build_group(entries, columns, base, ranked_column, max_rows)
        for entries in _split_entries_by_group(columns, ranked_column)
    ]
    groups.sort(key=_get_group_sort_key)
    return Overview(columns, base, ranked_column, groups)


def select_default_column(columns: list[Column]) -> Column:
    """Return the weather column that ranks the most models. Real precedes simulated, and a suite an effect."""
    weather_columns = [column for column in columns if column.kind in ("real", "simulated")]
    first_column_by_board = {column.board_id: column for column in reversed(weather_columns or columns)}
    best_column = max(reversed(first_column_by_board.values()), key=lambda column: len(column.board_entries.entries))
    if best_column.kind != "simulated" or best_column.weather in SUITES:
        return best_column
    same_board_columns = (column for column in weather_columns if column.board_id == best_column.board_id)
    return max(same_board_columns, key=_count_rankable_models)


def _count_rankable_models(column: Column) -> int:
    rows = (column.select_seeds([model_id]) for model_id in column.board_entries.by_model)
    return sum(bool(seeds and seeds.is_rankable) for seeds in rows)


def _split_entries_by_group(columns: list[Column], ranked_column: Column) -> list[list[Entry]]:
    """Return one entry for each model in `columns`, in a list for each source and recipe."""
    boards = {column.board_id: column.board_entries for column in columns}
    entries_by_model: dict[int, Entry] = {}
    # The ranked board comes last and overrides the others, so that a row has the same name as on that board.
    for board_entries in (*boards.values(), ranked_column.board_entries):
        entries_by_model |= board_entries.by_model
    entries_by_group = defaultdict(list)
    # Of two models with the same seed, the one scored in the ranked column joins the method's row, as on that board.
    for model_id in sorted(entries_by_model, key=lambda key: (not ranked_column.select_seeds([key]), key)):
        entry = entries_by_model[model_id]
        entries_by_group[entry.group].append(entry)
    return list(entries_by_group.values())


def _get_group_sort_key(group: OverviewGroup) -> tuple[bool, bool, bool, int]:
    entry = group.first_entry
    return entry.is_oracle, len(group.ranked_rows) < 2, entry.model.simulated, -group.row_count


def _build_group(
    entries: list[Entry], columns: list[Column], base: Column | None, ranked_column: Column, max_rows: int
) -> OverviewGroup:
    # Each pair is all of a row's seeds, and those of them that were scored in `ranked_column`.
    pairs = [(seeds, ranked_column.select_seeds(seeds.model_ids)) for seeds in group_seeds(entries, ())]
    pairs.sort(key=lambda pair: (not pair[1].is_rankable, -(pair[1].score or 0)) if pair[1] else (True, 1))
    shown_pairs = pairs[:max_rows]
    ranked_rows = iter(rank_rows([scored_seeds for _, scored_seeds in shown_pairs if scored_seeds], None))
    rows = []
    for seeds, scored_seeds in shown_pairs:
        model_ids = seeds.model_ids
        cells = {column.key: cell for column in columns if (cell := _build_cell(column, base, model_ids))}
        if scored_seeds:
            ranked_row = next(ranked_rows)
            rows.append(OverviewRow(seeds, ranked_row.rank, ranked_row.is_tied, cells))
        else:
            rows.append(OverviewRow(seeds, rank=None, is_tied=False, cells=cells))
    return OverviewGroup(rows, len(pairs))


def _build_cell(column: Column, base: Column | None, model_ids: list[int]) -> OverviewCell | None:
    seeds = column.select_seeds(model_ids)
    if not seeds or seeds.score is None:
        return None
    clear_column = column.select_clear_column(base)
    clear_seeds = clear_column.select_seeds(seeds.model_ids) if clear_column else None
    is_paired = clear_seeds is not None and len(clear_seeds.entries) == len(seeds.entries)
    return OverviewCell(seeds, seeds.score, clear_seeds if is_paired else None)
