"""Finding a model's stored results on a target, for the target's current files."""

from collections.abc import Sequence
from dataclasses import dataclass

from db.home import Home
from db.repositories.board_entries import list_board_entries
from db.repositories.boards import list_boards
from db.repositories.object_counts import ObjectCountsKey
from db.repositories.results import StoredResults
from db.repositories.split_identities import get_current_fingerprint
from engine import weather
from engine.datasets.split import SplitRef
from engine.models.model import Model
from engine.ranking.board import Board
from engine.ranking.entry import Entry
from engine.ranking.groups import find_row
from engine.ranking.result import Result
from engine.ranking.rows import SeedGroup
from engine.scoring.confusion import ConfusionAccumulator
from engine.weather.condition import Condition
from squall.datasets.targets import resolve_target


@dataclass(frozen=True)
class CurrentTarget:
    """A split and the fingerprint of its current files. Results on earlier versions of those files are not found.

    With `simulated`, a method reads the board of simulated weather instead of that of the scans as recorded.
    """

    home: Home
    split: SplitRef
    fingerprint: str

    @classmethod
    def resolve(cls, home: Home, target: str, models: Sequence[Model]) -> CurrentTarget:
        """Return the split that `target` names, in classes that suit all `models`. Raise SquallError if none do."""
        split = resolve_target(home, target, *(model.classes for model in models))
        return cls(home, split, get_current_fingerprint(home, split))

    def __str__(self) -> str:
        return str(self.split)

    def find_board(self, simulated: bool = False) -> tuple[int, Board] | None:
        """Return the id and the board, or None if no model has been scored on it."""
        weather_version = weather.VERSION if simulated else 0
        key = self.fingerprint, self.split.split, self.split.label_map_key, weather_version
        boards = list_boards(self.home)
        return next(((board_id, board) for board_id, board in boards.items() if board.key == key), None)

    def find_entry(self, model: Model, simulated: bool = False) -> Entry | None:
        """Return the board's entry for `model`, or None if the model has no result there."""
        return next((entry for entry in self._list_entries(simulated) if entry.model.id == model.id), None)

    def find_row(self, model: Model, ranked_on: Sequence[Condition]) -> SeedGroup | None:
        """Return the board's row that holds `model`, or None if the model lacks one of the conditions `ranked_on`."""
        simulated = ranked_on[0].simulated
        entry = self.find_entry(model, simulated)
        if not (entry and entry.mious.keys() >= set(ranked_on)):
            return None
        return find_row(self._list_entries(simulated), entry, ranked_on)

    def load_results(self, model: Model, simulated: bool = False) -> dict[Condition, Result]:
        """Return the model's results on the board, by condition."""
        entry = self.find_entry(model, simulated)
        result_ids = entry.result_ids.values() if entry else []
        return {result.condition: result for result in StoredResults(self.home).get_results(result_ids)}

    def load_accumulator(self, result: Result, by_scan: bool = False) -> ConfusionAccumulator:
        """Return the confusion counts of `result`. Raise SquallError if its artifact is missing."""
        return StoredResults(self.home).load_accumulators([result], by_scan)[0]

    def build_object_counts_key(self, model: Model, scan_count: int) -> ObjectCountsKey:
        """Return the key of the model's object counts on `scan_count` scans of this target."""
        return ObjectCountsKey(model.id, self.fingerprint, self.split.split, self.split.label_map_key, scan_count)

    def _list_entries(self, simulated: bool) -> Sequence[Entry]:
        board_item = self.find_board(simulated)
        return list_board_entries(self.home, board_item[0]) if board_item else []


def list_bias_warnings(entry: Entry, conditions: Sequence[Condition]) -> list[str]:
    """Return a warning for each reason why the entry's scores in `conditions` may be too high."""
    warnings = []
    if entry.is_oracle:
        warnings.append(f"{entry.model.name} is an oracle here: it trained on another split of this dataset.")
    return warnings + list_simulation_warnings(entry.model, conditions)


def list_simulation_warnings(model: Model, conditions: Sequence[Condition]) -> list[str]:
    """Return one warning if `model` was trained on any of the simulated `conditions`, and otherwise none."""
    if not any(map(model.was_trained_on, conditions)):
        return []
    return [f"{model.name} trained on this simulation, so its scores there are inflated and no leaderboard ranks them."]
