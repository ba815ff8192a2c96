"""Reads every model's mIoUs on a board, and caches them until a result changes."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Concatenate, NamedTuple

from sqlalchemy import select

from db import schema
from db.home import Home
from db.repositories.boards import get_boards_version, list_boards
from db.repositories.datasets import get_split_fingerprints
from db.repositories.methods import list_stored_methods
from db.repositories.models import count_code_versions, list_models
from db.repositories.results import StoredResults
from db.sql import fetch_raw_rows
from engine.models.model import Model
from engine.ranking.entry import Entry, format_method, get_recipe_and_group
from engine.recipe import DEFAULT_BACKBONE
from engine.weather.condition import Condition


class _ModelDescription(NamedTuple):
    model: Model
    method: str
    recipe: str
    group: tuple[str, ...]


def cache_until_results_change[**P, R](
    function: Callable[Concatenate[Home, P], R],
) -> Callable[Concatenate[Home, P], R]:
    """Return `function` with an LRU cache, which is dropped when the home or its boards' version changes."""

    @lru_cache(1)
    def get_cached_function(home: Home, _boards_version: int) -> Callable[..., R]:
        return lru_cache(32)(partial(function, home))

    @wraps(function)
    def call_cached(home: Home, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return get_cached_function(home, get_boards_version(home))(*args, **kwargs)

    return call_cached


@cache_until_results_change
def list_board_entries(home: Home, board_id: int) -> list[Entry]:
    """Return an entry for each model with a current result on the board, oldest model first."""
    results = schema.results
    mious: dict[int, dict[Condition, float]] = defaultdict(dict)  # by model id
    result_ids: dict[int, dict[Condition, int]] = defaultdict(dict)
    board_query = select(results.c.model_id).filter_by(board_id=board_id, current=True)
    with home.transaction() as connection:
        condition_names = connection.scalars(board_query.with_only_columns(results.c.condition).distinct()).all()
        for condition in map(Condition, condition_names):
            query = board_query.add_columns(results.c.miou, results.c.id).filter_by(condition=condition)
            for model_id, miou, result_id in fetch_raw_rows(connection, query):
                result_ids[model_id][condition] = result_id
                if miou is not None:
                    mious[model_id][condition] = miou
    reader = StoredResults(home)
    board = list_boards(home).get(board_id)
    dataset_fingerprints = get_split_fingerprints(home, board.dataset) if board and board.has_oracles else set()
    entries = []
    for model, method, recipe, group in _describe_models(home):
        if model.id in result_ids:
            is_oracle = any(fingerprint in model.source_fingerprint for fingerprint in dataset_fingerprints)
            entries.append(
                Entry(model, method, recipe, group, mious[model.id], result_ids[model.id], reader, is_oracle=is_oracle)
            )
    return entries


@cache_until_results_change
def _describe_models(home: Home) -> list[_ModelDescription]:
    """Return a description of every model, oldest first."""
    methods = list_stored_methods(home)
    version_counts = count_code_versions(home)
    recipe_cache = {}  # most models share a recipe, and formatting one is slow
    descriptions = []
    for model in reversed(list_models(home).values()):
        cache_key = repr((model.preset, model.recipe, model.source_fingerprint, model.label_map, model.is_external))
        if cache_key not in recipe_cache:
            recipe_cache[cache_key] = get_recipe_and_group(model)
        recipe, group = recipe_cache[cache_key]
        method = format_method(model.method, model.options, methods)
        backbone = model.recipe.get("backbone", DEFAULT_BACKBONE)
        # Seeds that different versions of the code trained are not pooled.
        if not model.is_external and version_counts[model.method, backbone] > 1:
            method += f" [code {model.method_code[:7] or 'unknown'}]"
        descriptions.append(_ModelDescription(model, method, recipe, group))
    return descriptions
