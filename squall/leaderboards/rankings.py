"""Ranking the boards that are stored in a home."""

from dataclasses import replace
from itertools import chain

from db.home import Home
from db.repositories.board_entries import cache_until_results_change, list_board_entries
from db.repositories.boards import find_boards, list_boards
from db.repositories.models import get_model
from engine.common.errors import get_choice
from engine.ranking.board import Board, find_clear_board
from engine.ranking.columns import BoardEntries
from engine.ranking.entry import get_whole_target_mious
from engine.ranking.groups import RankingGroup, RankingQuery, group_entries, rank_groups
from engine.ranking.overview import Overview, build_overview
from engine.ranking.ranking import Ranking, list_weather_choices
from engine.weather.suites import parse_single_condition


def rank_board(home: Home, board_id: int, query: RankingQuery | None = None) -> list[Ranking]:
    """Return one ranking for each group of comparable entries on the board."""
    query = query or RankingQuery()
    boards = list_boards(home)
    clear_board_id, clear_board = find_clear_board(boards[board_id], boards) or (None, None)
    clear_entries = list_board_entries(home, clear_board_id) if clear_board_id else []
    groups = _load_ranking_groups(home, board_id, query.weather)
    return rank_groups(groups, boards[board_id], query, clear_board, clear_entries)


def find_rankings(home: Home, target: str | None, query: RankingQuery) -> list[Ranking]:
    """Return the rankings of `target`, which is DATASET, DATASET:SPLIT, or None for every target.

    Raise SquallError if the query's baseline is unknown, or no board has the query's weather.
    """
    if query.weather and ":" in query.weather:
        query = replace(query, weather=parse_single_condition(query.weather))
    if query.baseline:
        get_model(home, query.baseline)  # raises for an unknown name
    rankings = [ranking for board_id in find_boards(home, target) for ranking in rank_board(home, board_id, query)]
    if not query.weather:
        return rankings
    weather_choices = [list_weather_choices(ranking.board, ranking.conditions) for ranking in rankings]
    get_choice("weather on these boards named", query.weather, dict.fromkeys(chain(*weather_choices)))
    return [ranking for ranking, choices in zip(rankings, weather_choices, strict=True) if query.weather in choices]


def find_counterpart_boards(home: Home, ranking: Ranking) -> dict[int, Board]:
    """Return the boards to compare `ranking` with, by id, most relevant first.

    They are the clear boards for a ranking in adverse or simulated weather, and the adverse boards for a clear one.
    Each has the same classes as `ranking`, and a result of at least one of its models.
    """
    model_ids = {entry.model.id for row in ranking.rows for entry in row.seeds.entries}
    is_adverse = bool(ranking.board.adverse or ranking.board.weather_version)
    source_dataset = ranking.first_entry.model.source.partition(":")[0]

    def is_counterpart(board_id: int, board: Board) -> bool:
        if board.classes != ranking.board.classes or board.weather_version or board.adverse == is_adverse:
            return False
        return not model_ids.isdisjoint(get_whole_target_mious(list_board_entries(home, board_id)))

    def get_sort_key(item: tuple[int, Board]) -> tuple[bool, bool, bool]:
        _, board = item
        return board != ranking.clear_board, board.is_stale, board.dataset != source_dataset

    counterparts = [
        (board_id, board) for board_id, board in list_boards(home).items() if is_counterpart(board_id, board)
    ]
    return dict(sorted(counterparts, key=get_sort_key))


@cache_until_results_change
def get_overview(
    home: Home, clear_board_id: int | None = None, ranked_by: str | None = None, max_row_count: int = 10
) -> Overview:
    """Return the overview of all boards that are not stale."""
    return build_overview(load_current_boards(home), clear_board_id, ranked_by, max_row_count)


@cache_until_results_change
def load_current_boards(home: Home) -> dict[int, BoardEntries]:
    """Return each board that is not stale with its entries, by board id."""
    return {
        board_id: BoardEntries(board, list_board_entries(home, board_id))
        for board_id, board in list_boards(home).items()
        if not board.is_stale
    }


@cache_until_results_change
def _load_ranking_groups(home: Home, board_id: int, weather: str | None) -> list[RankingGroup]:
    return group_entries(list_board_entries(home, board_id), list_boards(home)[board_id], weather)
