"""Scores that papers report. They are never ranked together with what Squall measures."""

import csv
from collections import defaultdict
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from engine.datasets.official_counts import get_official_scan_count
from engine.ranking.board import Board
from engine.ranking.entry import Entry

PUBLISHED_FOOTNOTE = (
    "DGUIL's printed 35.5 has class scores that average 34.8. The PointDR and DGUIL code picks its checkpoint on the "
    "target, which Squall never does. Backbones and budgets differ between rows. "
    "'run in Squall' gives what to add to `squall train --preset paper` for Squall's version of a row, whose schedule "
    "and details may differ (docs/methods.md)."
)
PUBLISHED_WEATHERS = ("dense_fog", "light_fog", "rain", "snow")
PAPER_BACKBONE = "MinkUNet cr0.5"
_SOURCE_TITLES = {"semantickitti": "SemanticKITTI", "synlidar": "SynLiDAR", "semanticstf": "SemanticSTF"}
_SCORE_NAMES = ("miou", "mce", "mrr", "clear", *PUBLISHED_WEATHERS)
_SCORE_TITLES = {"miou": "mIoU", "mce": "mCE", "mrr": "mRR"}
_EVIDENCE_LABELS = {
    "primary": "first-hand",
    "reprinted": "second-hand: another paper's table",
    "secondary": "second-hand: someone's notes",
}

PublishedRow = dict[str, str | float | None]
PublishedSource = Literal["semantickitti", "synlidar", "semanticstf"]


@cache
def load_published_boards() -> dict[str, list[PublishedRow]]:
    """Return the rows of published.csv by benchmark, best first, with the score columns that the benchmark uses."""
    records_by_benchmark = defaultdict(list)
    for record in csv.DictReader(files(__package__).joinpath("published.csv").read_text("utf-8").splitlines()):
        records_by_benchmark[f"{record['source']} to {record['target']}"].append(record)
    boards = {}
    for benchmark, records in records_by_benchmark.items():
        score_names = [name for name in _SCORE_NAMES if any(record[name] for record in records)]
        records.sort(key=lambda record: (float(record["mce"] or "inf"), -float(record["miou"] or 0)))
        boards[benchmark] = [_parse_record(record, score_names) for record in records]
    return boards


def _parse_record(record: dict[str, str], score_names: list[str]) -> PublishedRow:
    return {
        "method": record["method"],
        "evidence": _EVIDENCE_LABELS[record["evidence"]],
        **{_SCORE_TITLES.get(name, name): float(record[name]) if record[name] else None for name in score_names},
        "backbone": record["backbone"],
        "run in Squall": _format_train_options(record["squall"]),
        "reference": record["reference"],
    }


def get_published_source(is_simulated: bool, is_trained_on_target: bool) -> PublishedSource:
    """Return the papers' source dataset of the same kind: the target's own, simulated, or real."""
    if is_trained_on_target:
        return "semanticstf"
    return "synlidar" if is_simulated else "semantickitti"


def get_benchmark_name(source: PublishedSource) -> str:
    """Return the key of `load_published_boards` for models trained on `source` and scored on SemanticSTF."""
    return f"{_SOURCE_TITLES[source]} to SemanticSTF"


def is_published_target(board: Board) -> bool:
    """Return whether `board` scores SemanticSTF's whole `val` split as recorded, in its own classes."""
    official_split = ("semanticstf", "val", get_official_scan_count("semanticstf", "val"))
    return (board.label_map, board.split, board.scans) == official_split and not board.weather_version


def find_comparable_benchmark(board: Board, entry: Entry) -> str | None:
    """Return the benchmark with `board`'s target and `entry`'s kind of source. An outside model's source is unknown."""
    if entry.model.is_external or not is_published_target(board):
        return None
    is_trained_on_target = entry.is_oracle or entry.model.label_map == board.label_map
    return get_benchmark_name(get_published_source(entry.model.simulated, is_trained_on_target))


def find_published_row(source: PublishedSource, method: str, overrides: dict[str, Any]) -> PublishedRow | None:
    """Return the row for `method` with exactly `overrides` on the DGUIL paper's backbone, or None."""
    options = _format_train_options(" ".join([method, *(f"{key}={value}".lower() for key, value in overrides.items())]))
    rows = load_published_boards()[get_benchmark_name(source)]
    return next((row for row in rows if (row["run in Squall"], row["backbone"]) == (options, PAPER_BACKBONE)), None)


def _format_train_options(training: str) -> str:
    """Turn "METHOD KEY=VALUE ..." into `squall train` options. Both are empty if Squall cannot run the row."""
    return "--method " + " --set ".join(training.split()) if training else ""
