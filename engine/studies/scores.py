"""A study's table: each variant's mean over its seeds, and its paired differences from its baseline."""

from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from engine.ranking.board import Board
from engine.recipe import Training
from engine.scoring.bootstrap import compute_t_quantile
from engine.studies import Variant

MIOU = "mIoU"  # over all scans
MIOU_SUPPORTED = "miou_supported"
WEATHER_MEAN = "mean"  # of the weathers' mIoUs

ScoresBySeed = dict[int, dict[str, float | None]]  # then by score name


@dataclass(frozen=True)
class SeedStatistics:
    """A score's mean and standard deviation over seeds. The field names are JSON keys."""

    mean: float
    std: float | None  # None with one seed


@dataclass(frozen=True)
class Gain:
    """The mean of the differences from the baseline's run of the same seed."""

    mean: float
    margin: float  # half the width of its 95% interval, which covers seeds and not scans
    seed_count: int


@dataclass(frozen=True)
class StudyRow:
    """One variant's scores on one board. The field names are JSON keys."""

    variant: Variant
    training: Training
    seeds: int
    scores: dict[str, SeedStatistics]  # the primary score first
    trained_on: list[str]  # the board's simulated conditions that it also trained on
    baseline: str | None  # a variant's name
    gains: dict[str, Gain]  # overall, then by weather
    published_scores: dict[str, float]
    published_evidence: str

    @property
    def gain(self) -> Gain | None:
        """The gain in the primary score: mIoU, or the mean over weathers on a board of simulated weather."""
        return self.gains.get(MIOU) or self.gains.get(WEATHER_MEAN)


@dataclass(frozen=True)
class StudyTable:
    """A study's rows on one board, and how its setting differs from the paper's."""

    board: Board
    source_text: str
    rows: list[StudyRow]
    published_benchmark: str  # the one with the same kind of source
    differences_from_published: list[str]

    @property
    def score_names(self) -> list[str]:
        """The names of the scores that any row has, starting with the row that has the most."""
        rows = sorted(self.rows, key=lambda row: -len(row.scores))
        return list(dict.fromkeys(name for row in rows for name in row.scores))


def compute_seed_statistics(scores_by_seed: ScoresBySeed, names: list[str]) -> dict[str, SeedStatistics]:
    """Return the mean and standard deviation of each score in `names` that every seed has."""
    statistics_by_name = {}
    for name in names:
        values = [value for scores in scores_by_seed.values() if (value := scores.get(name)) is not None]
        if len(values) == len(scores_by_seed):
            statistics_by_name[name] = SeedStatistics(fmean(values), stdev(values) if len(values) > 1 else None)
    return statistics_by_name


def compute_gains(candidate: ScoresBySeed, baseline: ScoresBySeed, names: list[str]) -> dict[str, Gain]:
    """Return the paired difference in each score in `names` that both sides have for at least two shared seeds."""
    gains = {}
    for name in names:
        pairs = [(candidate[seed].get(name), baseline[seed].get(name)) for seed in candidate if seed in baseline]
        differences = [score - other for score, other in pairs if score is not None and other is not None]
        if (count := len(differences)) > 1:
            gains[name] = Gain(
                fmean(differences), compute_t_quantile(count - 1) * stdev(differences) / sqrt(count), count
            )
    return gains
