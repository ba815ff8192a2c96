"""Stores results, and selects the current result for each model, board and condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from db.artifacts import ArtifactStore
from db.repositories.boards import increment_boards_version
from db.repositories.leases import Lease
from db.schema import boards, class_counts, jobs, models, resamples, results
from db.sql import acquire_advisory_lock, upsert
from engine.models.model import ModelKind
from engine.ranking.board import Board
from engine.scoring.bootstrap import Resampled, resample_blocks
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.damage import compute_damage
from engine.weather.condition import ALL, Condition

BOARD_KEY_COLUMNS = ["fingerprint", "split", "label_map", "weather_version"]


@dataclass(frozen=True)
class RunInfo:
    """How the predictions behind a result were made."""

    runtime: str
    scans_per_second: float | None = None
    # By condition, the artifact directory with the predictions, if Squall cannot reproduce them.
    prediction_directories: dict[Condition, str] = field(default_factory=dict)
    code_version: str = field(default_factory=lambda: version("squall"))


class PreparedResult(NamedTuple):
    """A result whose artifact is stored and whose scores are computed, so that its transaction is short."""

    row: dict[str, Any]
    class_counts: list[list[int]]  # (class, [TP, FP, FN])
    bootstrap_samples: Resampled


def save_results(
    lease: Lease,
    model_id: int,
    board: Board,
    accumulators: dict[Condition, ConfusionAccumulator],
    block_names: dict[str, str],
    info: RunInfo,
) -> list[int]:
    """Store a result for each condition in one transaction, and return their ids in that order.

    `block_names` maps each scan's name to its bootstrap block.
    """
    prepared_results = []
    for condition, accumulator in accumulators.items():
        bootstrap_samples = resample_blocks(
            [block_names[name] for name in accumulator.scan_names], accumulator.scan_counts
        )
        prepared_results.append(prepare_result(lease.artifacts, condition, accumulator, bootstrap_samples, info))
    artifact_keys = [result.row["arrays"] for result in prepared_results]
    with lease.artifacts.remove_on_failure(artifact_keys), lease.transaction() as connection:
        acquire_advisory_lock(connection, "boards")
        board_id = upsert(connection, boards, BOARD_KEY_COLUMNS, **build_board_row(board))
        result_ids = [write_result(connection, lease.job_id, model_id, board_id, result) for result in prepared_results]
        update_current_results(connection, model_id)
    return result_ids


def prepare_result(
    artifacts: ArtifactStore,
    condition: Condition,
    accumulator: ConfusionAccumulator,
    bootstrap_samples: Resampled,
    info: RunInfo,
) -> PreparedResult:
    """Store `accumulator` as an artifact, and return the values that `write_result` inserts."""
    damage = compute_damage(accumulator)
    row = {
        "runtime": info.runtime,
        "scans_per_second": info.scans_per_second,
        "code_version": info.code_version,
        "condition": condition,
        "predictions": info.prediction_directories.get(condition),
        "scans": len(accumulator.scan_names),
        "miou": accumulator.compute_scores().miou,
        "damage": damage and damage.to_dict(),
        "arrays": artifacts.add("results", ".npz", accumulator.to_bytes()),
    }
    return PreparedResult(row, accumulator.compute_totals().tolist(), bootstrap_samples)


def write_result(connection: Connection, job_id: int, model_id: int, board_id: int, result: PreparedResult) -> int:
    """Insert `result` and return its id. It replaces only what an earlier attempt of the same run stored."""
    row = result.row | {"job_id": job_id, "model_id": model_id, "board_id": board_id}
    result_id = upsert(connection, results, ["job_id", "board_id", "condition"], **row)
    count_rows = [(result_id, class_id, *counts) for class_id, counts in enumerate(result.class_counts)]
    connection.execute(delete(class_counts).filter_by(result_id=result_id))
    connection.execute(insert(class_counts).values(count_rows))
    block_count, deviations = result.bootstrap_samples
    sample_row = {"result_id": result_id, "blocks": block_count, "deviations": deviations.astype("<f2").tobytes()}
    upsert(connection, resamples, ["result_id"], **sample_row)
    return result_id


def update_current_results(connection: Connection, model_id: int) -> None:
    """For each board and condition of the model, mark the result of the most recently created run as current."""
    increment_boards_version(connection)
    query = (
        select(*results.c["id", "board_id", "condition", "job_id", "miou"], *boards.c["fingerprint", "label_map"])
        .select_from(results.join(boards).outerjoin(jobs))
        .where(results.c.model_id == model_id)
        .order_by(func.coalesce(jobs.c.created_at, 0), results.c.id)
    )
    rows = connection.execute(query).all()
    if connection.scalar(select(models.c.kind).filter_by(id=model_id)) == ModelKind.PREDICTIONS:
        rows = _exclude_replaced_predictions(rows)
    current_ids = {(row.board_id, row.condition): row.id for row in rows}.values()
    connection.execute(update(results).filter_by(model_id=model_id).values(current=results.c.id.in_(current_ids)))


def _exclude_replaced_predictions(rows: Sequence[Row]) -> list[Row]:
    """Drop the results of runs whose clear mIoU differs from the latest one on the same scans. `rows` is oldest first.

    Different predictions for the clear scans come from a different model, so its weather results no longer apply.
    """
    clear_rows = [row for row in rows if row.condition == ALL]
    run_mious = {(row.job_id, row.fingerprint, row.label_map): row.miou for row in clear_rows}
    latest_mious = {(row.fingerprint, row.label_map): row.miou for row in clear_rows}
    valid_rows = []
    for row in rows:
        latest_miou = latest_mious.get((row.fingerprint, row.label_map))
        if run_mious.get((row.job_id, row.fingerprint, row.label_map), latest_miou) == latest_miou:
            valid_rows.append(row)
    return valid_rows


def build_board_row(board: Board) -> dict[str, Any]:
    """Return the row of the table `boards` that stores `board`."""
    return {
        "dataset": board.dataset,
        "split": board.split,
        "fingerprint": board.fingerprint,
        "label_map": board.label_map,
        "weather_version": board.weather_version,
        "simulated": board.simulated,
        "scans": board.scans,
        "classes": board.classes.serialize(),
        "adverse": board.adverse,
        "class_map": board.class_map,
    }
