"""Migrates the fingerprints of releases before 0.4, which hashed only a sample of a split's bytes.

It needs the dataset's files, so it runs when a split is read, and not as a schema migration.
"""

import hashlib
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, select, update

from db.home import Home
from db.schema import boards, class_counts, models, results
from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.datasets.base import Frame
from engine.datasets.file_frame import FileFrame
from engine.datasets.hashing import extract_file_sample
from engine.datasets.identity import SplitIdentity
from engine.weather.condition import ALL


def migrate_legacy_fingerprint(home: Home, frames: list[Frame], identity: SplitIdentity) -> None:
    """Replace the legacy fingerprint of `frames` with `identity.fingerprint` in models and boards.

    A board is updated only if its results counted as many points of each class as the labels now have.
    """
    with home.transaction() as connection:
        if not connection.scalar(select(models.c.id).where(models.c.code_version < "0.4").limit(1)):
            return
    file_frames = [frame for frame in frames if isinstance(frame, FileFrame)]
    if len(file_frames) < len(frames):
        return
    legacy_fingerprint = _compute_legacy_fingerprint(file_frames, identity)
    with home.transaction() as connection:
        legacy_boards = connection.execute(select(boards).filter_by(fingerprint=legacy_fingerprint)).all()
        stored_totals = {
            board.label_map: _read_class_totals(connection, board.id)
            for board in legacy_boards
            if not board.weather_version
        }
    unchanged_label_maps = [
        label_map
        for label_map, totals in stored_totals.items()
        if totals == {_count_labelled_points(file_frames, label_map, class_count=len(min(totals)))}
    ]
    with home.transaction() as connection:
        statement = update(models).filter_by(source_fingerprint=legacy_fingerprint)
        connection.execute(statement.values(source_fingerprint=identity.fingerprint))
        for board in legacy_boards:
            conflict_query = select(boards.c.id).filter_by(
                fingerprint=identity.fingerprint,
                split=board.split,
                label_map=board.label_map,
                weather_version=board.weather_version,
            )
            if board.label_map in unchanged_label_maps and not connection.scalar(conflict_query):
                connection.execute(update(boards).filter_by(id=board.id).values(fingerprint=identity.fingerprint))


def _compute_legacy_fingerprint(frames: list[FileFrame], identity: SplitIdentity) -> str:
    fingerprint = hashlib.sha256()
    for frame, scan_id in zip(frames, identity.sampled_ids, strict=True):
        labels = extract_file_sample(frame.label_path.read_bytes()) if frame.has_labels else b""
        fingerprint.update(f"{frame.name},{frame.condition}".encode() + scan_id.tobytes() + labels)
    return fingerprint.hexdigest()[:16]


def _read_class_totals(connection: Connection, board_id: int) -> set[tuple[int, ...]]:
    """Return the distinct tuples of ground-truth points per class among the board's results, or {()} if it has none."""
    query = select(class_counts).join(results).filter_by(board_id=board_id, condition=ALL).order_by("class_id")
    totals_by_result: dict[int, list[int]] = {}
    for row in connection.execute(query):
        totals_by_result.setdefault(row.result_id, []).append(row.tp + row.fn)
    return set(map(tuple, totals_by_result.values())) or {()}


def _count_labelled_points(frames: list[FileFrame], label_map: str, class_count: int) -> tuple[int, ...] | None:
    """Return the points per class in the label files under `label_map`, or None if they cannot be read."""
    frame_counts = []
    try:
        for frame in frames:
            labels = replace(frame, label_map=frame.kind.build_label_map(label_map)).read_ground_truth()[1]
            frame_counts.append(np.bincount(labels, minlength=IGNORE + 1))
    except SquallError, OSError:
        return None
    return tuple(np.sum(frame_counts, 0)[:class_count].tolist())
