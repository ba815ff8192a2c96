"""Splits a board's entries into rankings. Only models with the same source and recipe are ranked together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from engine.ranking.board import Board
from engine.ranking.entry import Entry
from engine.ranking.ranking import Ranking, resolve_conditions
from engine.ranking.rows import SeedGroup, rank_rows
from engine.weather.condition import ALL, Condition
from engine.weather.suites import CONDITION_SETS, DEFAULT_SUITE, get_condition_sort_key

DEFAULT_BASELINE = "source-only"


@dataclass(frozen=True)
class RankingQuery:
    """The user's choice of baseline, weather, filters and size limits for a board's rankings."""

    baseline: str | None = None  # the name of a model in the baseline row; None for each ranking's source-only row
    weather: str | None = None  # the suite, effect or condition to rank by
    methods: frozenset[str] = frozenset()  # empty for all methods
    search: str = ""  # a substring of a model's name
    max_rows: int | None = None  # the maximum number of rows in each ranking
    max_rankings: int | None = None  # the maximum number of rankings, not counting that of external models


@dataclass(frozen=True)
class RankingGroup:
    """The models of one source and recipe, grouped into rows that are sorted but not yet ranked."""

    rows: list[SeedGroup]  # best first
    conditions: list[Condition]
    ranked_by: str
    default_baseline: SeedGroup | None
    is_external: bool


def group_entries(entries: list[Entry], board: Board, weather: str | None) -> list[RankingGroup]:
    """Return a group for each source and recipe, largest first, and then one for external models."""
    entries_by_group = defaultdict(list)
    for entry in entries:
        entries_by_group[entry.group].append(entry)
    groups = sorted(entries_by_group.values(), key=lambda members: (members[0].model.is_external, -len(members)))
    ranked_by = weather or select_default_weather(entries, board)
    return [_build_group(members, board, ranked_by) for members in groups]


def rank_groups(
    groups: list[RankingGroup], board: Board, query: RankingQuery, clear_board: Board | None, clear_entries: list[Entry]
) -> list[Ranking]:
    """Return a ranking for each of `groups` that has a row matching `query`, within the query's size limits."""
    all_rows = (seeds for group in groups for seeds in group.rows)
    requested_baseline = None
    if query.baseline:
        requested_baseline = next((seeds for seeds in all_rows if query.baseline in seeds.names), None)
    rankings: list[Ranking] = []
    for group in groups:
        if len(rankings) == query.max_rankings and not group.is_external:
            continue
        matching_rows = [seeds for seeds in group.rows if _matches_query(seeds, query)]
        if not matching_rows:
            continue
        baseline = requested_baseline if query.baseline else group.default_baseline
        rankings.append(
            Ranking(
                board=board,
                rows=rank_rows(matching_rows[: query.max_rows], baseline),
                row_count=len(matching_rows),
                conditions=group.conditions,
                ranked_by=group.ranked_by,
                requested_weather=query.weather,
                baseline=baseline,
                clear_board=clear_board,
                clear_entries=clear_entries,
            )
        )
    return rankings


def _build_group(entries: list[Entry], board: Board, ranked_by: str) -> RankingGroup:
    is_external = entries[0].model.is_external
    rows = group_seeds(entries, resolve_conditions(ranked_by, board))
    baseline_rows = [seeds for seeds in rows if seeds.entries[0].method == DEFAULT_BASELINE and not is_external]
    default_baseline = min(baseline_rows, key=lambda seeds: not seeds.scores, default=None)
    rows.sort(key=lambda seeds: (not seeds.is_rankable, -(seeds.score or 0)))
    return RankingGroup(rows, list_conditions(entries), ranked_by, default_baseline, is_external)


def group_seeds(entries: list[Entry], ranked_on: Sequence[Condition]) -> list[SeedGroup]:
    """Return the rows of one group's `entries`, in order of first appearance. A row holds each seed at most once."""
    required_conditions = set(ranked_on)
    seed_run_counts = Counter[tuple]()
    entries_by_row = defaultdict(list)
    for entry in entries:
        # Seeds that lack a required condition share a row only with those that have the same conditions.
        row_key = entry.title, required_conditions <= entry.mious.keys() or frozenset(entry.mious)
        # A repeated seed is no independent sample, so it starts a new row.
        seed_run_counts[row_key, entry.model.seed] += 1
        entries_by_row[row_key, seed_run_counts[row_key, entry.model.seed]].append(entry)
    rows = []
    used_titles = set()
    for row_entries in entries_by_row.values():
        title = row_entries[0].title
        rows.append(SeedGroup(row_entries, ranked_on, has_duplicate_title=title in used_titles))
        used_titles.add(title)
    return rows


def find_row(entries: Sequence[Entry], entry: Entry, ranked_on: Sequence[Condition]) -> SeedGroup:
    """Return the row that holds `entry` when the board of `entries` is ranked on the conditions `ranked_on`."""
    candidates = [other for other in entries if other.group == entry.group and other.title == entry.title]
    rows = (row for row in group_seeds(candidates, ranked_on) if entry.model.name in row.names)
    return next(rows, SeedGroup([entry], ranked_on))  # its results may have been deleted since it was read


def list_conditions(entries: list[Entry]) -> list[Condition]:
    """Return the conditions other than ALL in which any of `entries` has a result, in display order."""
    return sorted(set(chain.from_iterable(entry.result_ids for entry in entries)) - {ALL}, key=get_condition_sort_key)


def select_default_weather(entries: list[Entry], board: Board) -> str:
    """Return the name that `board` is ranked by when the user chooses none.

    That is ALL without simulated weather. Otherwise it is the default suite or, until some model has all of that,
    the first suite, effect or condition that some model has all of.
    """
    if not board.weather_version:
        return ALL
    scored_sets = {frozenset(entry.mious) for entry in entries}
    for name in (*CONDITION_SETS, *list_conditions(entries)):
        if any(scored.issuperset(resolve_conditions(name, board)) for scored in scored_sets):
            return name
    return DEFAULT_SUITE


def _matches_query(seeds: SeedGroup, query: RankingQuery) -> bool:
    if query.methods and seeds.entries[0].model.method not in query.methods:
        return False
    return not query.search or any(query.search.casefold() in name.casefold() for name in seeds.names)
