"""A summary of one model: its results on each board, its other seeds and its runs."""

from collections import defaultdict
from dataclasses import dataclass

from db.home import Home
from db.repositories.board_entries import list_board_entries
from db.repositories.boards import list_boards
from db.repositories.methods import list_stored_methods
from db.repositories.models import get_model, list_models_by_method
from db.repositories.results import list_model_results
from engine.models.model import Model
from engine.ranking.board import Board, find_clear_board
from engine.ranking.entry import format_method, get_recipe_and_group
from engine.ranking.groups import find_row
from engine.ranking.result import Result
from engine.ranking.rows import SeedGroup
from engine.scoring.scores import ScoreDrop, compute_drop
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key
from workers.queue.jobs import Job, list_runs_by_name


@dataclass(frozen=True)
class BoardResults:
    """One model's results on one board."""

    board_id: int
    board: Board
    results: dict[Condition, Result]  # the whole target first
    clear: Result | None  # on the same scans without simulated weather

    @property
    def clear_miou(self) -> float | None:
        return self.clear.scores.miou if self.clear else None

    def compute_drop(self, condition: Condition) -> ScoreDrop | None:
        """Return the drop from clear to `condition` over their shared classes, or None without a clear result."""
        return compute_drop(self.clear.scores.iou, self.results[condition].scores.iou) if self.clear else None


@dataclass(frozen=True)
class ModelSummary:
    """Everything that a home stores about one model."""

    model: Model
    method: str
    recipe: str
    boards: list[BoardResults]  # stale ones last
    other_seeds: list[str]  # the names of the models that differ only in their seed
    board_rows: dict[tuple[int, Condition], SeedGroup]  # the model's row, by board id and ranked condition
    runs: list[Job]


def load_model_summary(home: Home, name: str) -> ModelSummary:
    """Return the summary of the model `name`. Raise SquallError if there is no such model."""
    model = get_model(home, name)
    board_results = _load_board_results(home, model)
    return ModelSummary(
        model=model,
        method=format_method(model.method, model.options, list_stored_methods(home)),
        recipe=get_recipe_and_group(model)[0],
        boards=board_results,
        other_seeds=_list_other_seeds(home, model),
        board_rows=_find_board_rows(home, model, board_results),
        runs=[job for job in list_runs_by_name(home, name) if job.spec.kind != "check"],  # a check has a dataset's name
    )


def _load_board_results(home: Home, model: Model) -> list[BoardResults]:
    results = sorted(
        list_model_results(home, model.id),
        key=lambda result: (result.condition != ALL, get_condition_sort_key(result.condition)),
    )
    results_by_board: dict[int, dict[Condition, Result]] = defaultdict(dict)
    for result in results:
        results_by_board[result.board_id][result.condition] = result
    boards = {board_id: board for board_id, board in list_boards(home).items() if board_id in results_by_board}
    board_results = []
    for board_id, board in boards.items():
        clear_board_item = find_clear_board(board, boards)
        clear_result = results_by_board[clear_board_item[0]].get(ALL) if clear_board_item else None
        board_results.append(BoardResults(board_id, board, results_by_board[board_id], clear_result))
    return sorted(board_results, key=lambda item: item.board.is_stale)


def _find_board_rows(home: Home, model: Model, boards: list[BoardResults]) -> dict[tuple[int, Condition], SeedGroup]:
    rows: dict[tuple[int, Condition], SeedGroup] = {}
    for board_results in boards:
        entries = list_board_entries(home, board_results.board_id)
        if model_entry := next((entry for entry in entries if entry.model.id == model.id), None):
            for condition in board_results.results:
                rows[board_results.board_id, condition] = find_row(entries, model_entry, [condition])
    return rows


def _list_other_seeds(home: Home, model: Model) -> list[str]:
    if model.is_standalone:
        return []
    return sorted(
        other.name
        for other in list_models_by_method(home, model.method)
        if other.seed != model.seed and _get_training_key(other) == _get_training_key(model)
    )


def _get_training_key(model: Model) -> tuple[object, ...]:
    """Return the values that are equal for all seeds of one training."""
    return model.method_code, model.options, model.is_standalone, get_recipe_and_group(model)[1]
