"""Formatting of counts and lists for messages, and natural sorting of names."""

import re
from collections.abc import Sequence


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun`, pluralised by adding "s": "1 scan", "2,000 scans"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_truncated_list(items: Sequence[str], max_items: int = 5) -> str:
    """Return the first `max_items` items and the number of those omitted: "a, b and 3 more"."""
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix


def get_natural_sort_key(name: str) -> str:
    """Return `name` with its numbers zero-padded, so that scan_9 sorts before scan_10."""
    return re.sub(r"\d+", lambda match: match[0].zfill(24), name)
