"""Boards. A board is a split, label map and weather version that results were scored on."""

from collections.abc import Sequence

from sqlalchemy import Connection, Row, exists, func, select, update

from db.home import Home
from db.repositories.datasets import get_split_fingerprints, list_class_maps, list_datasets
from db.schema import boards, models, results, splits
from db.sql import acquire_advisory_lock
from engine.classes import ClassSet
from engine.common.errors import SquallError
from engine.datasets import BUILT_IN_DATASETS
from engine.datasets.built_in_fingerprints import get_built_in_fingerprint
from engine.datasets.description import FOLDER_KIND
from engine.datasets.split import ClassMap
from engine.ranking.board import Board


def list_boards(home: Home) -> dict[int, Board]:
    """Return the boards that have a current result, by id in ascending order."""
    is_name_registered = exists().where(splits.c.dataset == boards.c.dataset, splits.c.name == boards.c.split)
    is_fingerprint_registered = exists().where(splits.c.fingerprint == boards.c.fingerprint)
    has_result = exists().where(results.c.board_id == boards.c.id, results.c.current)
    has_changed_files = is_name_registered & ~is_fingerprint_registered
    query = select(boards, has_changed_files.label("has_changed_files")).where(has_result).order_by("id")
    with home.transaction() as connection:
        rows = connection.execute(query).all()
    redefined_ids = _find_redefined_board_ids(home, rows)
    has_classes_file = any(row.label_map.startswith(FOLDER_KIND) for row in rows)
    simulated_fingerprints = _find_simulated_fingerprints(home) if has_classes_file else set()
    return {
        row.id: Board(
            dataset=row.dataset,
            split=row.split,
            fingerprint=row.fingerprint,
            label_map=row.label_map,
            weather_version=row.weather_version,
            simulated=row.simulated or row.fingerprint in simulated_fingerprints,
            scans=row.scans,
            classes=ClassSet.deserialize(row.classes),
            adverse=row.adverse,
            class_map=row.class_map,
            outdated=row.id in redefined_ids or _has_changed_scans(row),
        )
        for row in rows
    }


def find_boards(home: Home, target: str | None) -> dict[int, Board]:
    """Return the boards of `target` (DATASET[:SPLIT][@MAP], or None for all) by id, with stale ones last.

    A board also matches if its scans were registered under another name. Raises SquallError if `target` is not
    registered and has no board.
    """
    all_boards = dict(sorted(list_boards(home).items(), key=lambda item: (item[1].is_superseded, item[1].outdated)))
    if target is None:
        return all_boards
    fingerprints = get_split_fingerprints(home, target)
    class_map = target.partition("@")[2]
    matching_boards = {}
    for board_id, board in all_boards.items():
        has_same_scans = target in (board.dataset, board.target) or board.fingerprint in fingerprints
        if has_same_scans and class_map in ("", board.class_map):
            matching_boards[board_id] = board
    if not matching_boards and not fingerprints:
        scored_targets = ", ".join(sorted({board.target for board in all_boards.values()})) or "none yet"
        raise SquallError(f"Nothing has been scored on '{target}'. Targets with results: {scored_targets}.")
    return matching_boards


def get_boards_version(home: Home) -> int:
    """Return a number that changes whenever any result does, for use as a cache key."""
    with home.transaction() as connection:
        return connection.scalar(select(func.sum(boards.c.version))) or 0


def increment_boards_version(connection: Connection) -> None:
    """Invalidate cached rankings, and block other writers of results until this transaction ends."""
    acquire_advisory_lock(connection, "boards")
    connection.execute(update(boards).values(version=boards.c.version + 1))


def store_simulated_flag(connection: Connection, split_fingerprints: set[str], simulated: bool) -> None:
    """Set `simulated` on the boards of these splits of a `folder` dataset, and on models trained on one alone."""
    for table, fingerprint_column in ((boards, boards.c.fingerprint), (models, models.c.source_fingerprint)):
        is_selected = fingerprint_column.in_(split_fingerprints) & table.c.label_map.startswith(FOLDER_KIND)
        connection.execute(update(table).where(is_selected).values(simulated=simulated))


def _has_changed_scans(row: Row) -> bool:
    if row.dataset in BUILT_IN_DATASETS:
        return row.fingerprint != get_built_in_fingerprint(row.dataset, row.split)
    return bool(row.has_changed_files)


def _find_simulated_fingerprints(home: Home) -> set[str]:
    """Return the fingerprints of the `folder` datasets marked `simulated`. A run queued before that stores False."""
    fingerprints = set()
    for dataset in list_datasets(home).values():
        if dataset.kind == FOLDER_KIND and dataset.format.simulated:
            fingerprints |= get_split_fingerprints(home, dataset.name)
    return fingerprints


def _find_redefined_board_ids(home: Home, rows: Sequence[Row]) -> set[int]:
    """Return the boards whose classes file has been edited, so that their name now stands for other classes."""
    rows = [row for row in rows if row.class_map or row.label_map.startswith(FOLDER_KIND)]
    if not rows:
        return set()
    datasets = list_datasets(home)
    class_map_keys = {
        name: ClassMap.from_class_set(name, classes).key for name, classes in list_class_maps(home).items()
    }
    current_label_maps = {dataset.label_map for dataset in datasets.values()}
    board_ids = set()
    for row in rows:
        label_map, _, class_map_key = row.label_map.partition("@")
        is_edited = (
            label_map.startswith(FOLDER_KIND) and row.dataset in datasets and label_map not in current_label_maps
        )
        if is_edited or class_map_keys.get(row.class_map, class_map_key) != class_map_key:
            board_ids.add(row.id)
    return board_ids
