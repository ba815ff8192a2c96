"""The ranked rows of one group on one board, and their robustness metrics over suites of weather."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from engine.ranking import robustness
from engine.ranking.board import Board
from engine.ranking.entry import Entry, get_whole_target_mious
from engine.ranking.result import ResultReader, average_class_ious
from engine.ranking.rows import Row, SeedGroup
from engine.scoring.scores import average_shared_classes
from engine.weather.condition import ALL, Condition
from engine.weather.suites import CONDITION_SETS, DEFAULT_SUITE, SUITES


@dataclass(frozen=True)
class RobustnessSummary:
    """The mean mIoU, mCE and mRR over a set of conditions. The field names are JSON keys."""

    mean: float | None
    mce: float | None
    mrr: float | None


@dataclass(frozen=True)
class Ranking:
    """The rows of one source and recipe, or of the external models, ranked on one board."""

    board: Board
    rows: list[Row]  # best first
    row_count: int  # before truncation to `RankingQuery.max_rows`
    conditions: list[Condition]  # those that any model has, except ALL
    ranked_by: str  # a suite, an effect or a condition
    requested_weather: str | None  # equal to `ranked_by` if the user chose it
    baseline: SeedGroup | None
    clear_board: Board | None  # scores the same scans before corruption
    clear_entries: list[Entry] = field(repr=False)  # on `clear_board`

    @cached_property
    def clear_mious(self) -> dict[int, float]:
        """The mIoU on `clear_board`, by model id."""
        return get_whole_target_mious(self.clear_entries)

    def get_result_ids(self, seeds: SeedGroup, condition: Condition) -> list[int]:
        """Return each seed's result id in `condition`, or an empty list if one is missing.

        On a board of simulated weather, ALL selects the results on `clear_board`.
        """
        if condition != ALL or not self.board.weather_version:
            return seeds.get_result_ids(condition)
        result_ids = [self._clear_result_ids.get(model_id, 0) for model_id in seeds.model_ids]
        return result_ids if all(result_ids) else []

    @cached_property
    def _clear_result_ids(self) -> dict[int, int]:
        return {entry.model.id: entry.result_ids.get(ALL, 0) for entry in self.clear_entries}

    @property
    def first_entry(self) -> Entry:
        return self.rows[0].seeds.entries[0]

    @property
    def reader(self) -> ResultReader:
        return self.first_entry.reader

    @property
    def ranked_on(self) -> Sequence[Condition]:
        """The conditions that `ranked_by` stands for."""
        return self.rows[0].seeds.ranked_on

    @property
    def example_condition(self) -> Condition:
        """The default for a view of one condition: the highest severity of the first effect in `ranked_on`."""
        return self.ranked_on[:3][-1]

    @property
    def provenance(self) -> str:
        """A phrase that says on what kind of scans the rows were measured and trained."""
        text = f"measured on {self.board.scan_description}"
        if self.first_entry.model.simulated and not self.board.simulated:
            text += ", trained on simulated scans"
        if self.first_entry.is_oracle:
            text += ", by an oracle that trained on this dataset"
        return text

    @property
    def reference_name(self) -> str | None:
        """The name of the baseline that mCE is measured against, or None if there is no mCE."""
        if self.board.weather_version:
            return self.baseline.name if self.baseline else None
        is_complete = self.board.is_kitti_c and len(self.conditions) == len(robustness.KITTI_C_REFERENCE)
        return robustness.KITTI_C_BASELINE if is_complete else None

    def summarize_robustness(self, seeds: SeedGroup, weather: str) -> RobustnessSummary:
        """Return the metrics of `seeds` over the suite, effect or condition `weather`.

        A board of recorded weather ignores `weather` and uses all of its conditions.
        """
        if self.board.weather_version:
            conditions = resolve_conditions(weather, self.board)
            reference_mious = self.baseline.get_mious(conditions) if self.baseline else {}
        else:
            conditions = self.conditions
            reference_mious = robustness.KITTI_C_REFERENCE if self.reference_name else {}
        mious = seeds.get_mious(conditions)
        return RobustnessSummary(
            mean=fmean(mious.values()) if mious else None,
            mce=robustness.compute_mean_corruption_error(mious, reference_mious),
            mrr=self._compute_resilience_rate(seeds, mious),
        )

    def _compute_resilience_rate(self, seeds: SeedGroup, mious: dict[Condition, float]) -> float | None:
        """Return mRR. Recorded corruptions and the clear scans are compared over the classes that all of them have."""
        if self.board.weather_version:  # scored against the clear scans' labels, so on the same classes
            return robustness.compute_mean_resilience_rate(mious, seeds.average_by_model(self.clear_mious))
        clear_seeds = seeds.find_among(self.clear_entries, [ALL])
        if not (clear_seeds and mious):
            return None
        results = [clear_seeds.load_results([ALL]), *(seeds.load_results([condition]) for condition in mious)]
        if not all(results):
            return None
        shared_mious, _ = average_shared_classes([average_class_ious(side) for side in results])
        if not shared_mious:
            return None
        clear_miou, *corrupted_mious = shared_mious
        return robustness.compute_mean_resilience_rate(dict(zip(mious, corrupted_mious, strict=True)), clear_miou)

    def list_complete_sets(self, seeds: SeedGroup) -> list[str]:
        """Return the names of the suites and effects in all of whose conditions `seeds` were scored."""
        if not self.board.weather_version:
            return []
        return [name for name, conditions in CONDITION_SETS.items() if seeds.get_mious(conditions)]

    def find_missing_conditions(self) -> tuple[str, dict[str, list[Condition]]]:
        """Return the weather to complete, and the conditions of it that each model lacks, by model name.

        The weather is `ranked_by`, or the default suite if the user chose none and every row has `ranked_by`.
        """
        is_every_row_scored = all(row.seeds.scores for row in self.rows)
        weather = DEFAULT_SUITE if is_every_row_scored and not self.requested_weather else self.ranked_by
        conditions = resolve_conditions(weather, self.board)
        missing_by_model = {}
        for row in self.rows:
            for entry in row.seeds.entries:
                if missing_conditions := [condition for condition in conditions if condition not in entry.result_ids]:
                    missing_by_model[entry.model.name] = missing_conditions
        return weather, missing_by_model


def resolve_conditions(name: str, board: Board) -> Sequence[Condition]:
    """Return the conditions that the suite, effect or condition `name` stands for on `board`."""
    return CONDITION_SETS[name] if board.weather_version and name in CONDITION_SETS else [Condition(name)]


def list_weather_choices(board: Board, conditions: list[Condition]) -> list[str]:
    """Return the suites, effects and conditions by which `board` can be ranked, if it has `conditions`."""
    if not board.weather_version:
        return list(conditions)
    effects = dict.fromkeys(condition.effect for condition in conditions)
    return [*SUITES, *effects, *conditions]
