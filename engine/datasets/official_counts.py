"""Comparing a split's scan counts with those of the official download."""

from collections import Counter

from engine.common.text import format_truncated_list
from engine.datasets.base import Frame
from engine.datasets.description import BUILT_IN_KINDS, load_built_in_kind

_ALL_SEQUENCES = "*"
_MAX_LISTED_SEQUENCES = 3


def get_official_scan_count(kind: str, split: str) -> int:
    """Return the number of scans in the official split, or 0 if `kind` has no such official split."""
    return sum(_get_counts_by_sequence(kind, split).values())


def describe_split_difference(kind: str, split: str, frames: list[Frame]) -> str | None:
    """Return how the scan counts differ from those of the official split, or None if they match or there is none."""
    expected = Counter(_get_counts_by_sequence(kind, split))
    actual = Counter(
        _ALL_SEQUENCES if _ALL_SEQUENCES in expected else frame.name.rpartition("/")[0] for frame in frames
    )
    if not expected or actual == expected:
        return None
    differences = [
        f"{sequence} has {actual[sequence]:,} of {expected[sequence]:,}"
        for sequence in sorted({*expected, *actual} - {_ALL_SEQUENCES})
        if actual[sequence] != expected[sequence]
    ]
    summary = f"{split} has {len(frames):,} scans, and the official split {expected.total():,}"
    return f"{summary} ({format_truncated_list(differences, _MAX_LISTED_SEQUENCES)})." if differences else f"{summary}."


def _get_counts_by_sequence(kind: str, split: str) -> dict[str, int]:
    return load_built_in_kind(kind).official.get(split, {}) if kind in BUILT_IN_KINDS else {}
