"""Reads the rows of a run for an export, and inserts imported runs.

Rows cross this boundary as dicts keyed by the stored column names, which are also the export's JSON keys.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, insert, select, update
from sqlalchemy.exc import IntegrityError

from db.errors import ConstraintViolationError
from db.home import Home
from db.repositories.boards import increment_boards_version
from db.repositories.jobs import RUNS_QUEUE, JobState
from db.repositories.result_writer import BOARD_KEY_COLUMNS, PreparedResult, update_current_results, write_result
from db.schema import boards, curve_points, jobs, log_lines, models, results

type Values = dict[str, Any]


class RunRows(NamedTuple):
    """The stored rows of one run."""

    job: Values
    model: Values | None  # the model that the run scored, or else the one that it created
    results: list[Values]  # oldest first, each with its board's row under the key "board"


class RowReference(NamedTuple):
    """The id and name that an exported run or model has in this home."""

    id: int
    name: str


@dataclass(frozen=True)
class ImportedRun:
    """A finished run whose files are already in the artifact store."""

    job: Values
    model_uid: str
    results: list[tuple[Values, PreparedResult]]  # each with its board's row
    log: list[tuple[float, str]]  # (time, text)
    curves: list[tuple[str, int, float]]  # (curve, step, value)


def read_run_rows(home: Home, job_id: int) -> RunRows:
    """Return the rows of the existing run `job_id`, read in one transaction."""
    with home.transaction() as connection:
        job = connection.execute(select(jobs).filter_by(id=job_id)).one()
        run_results = connection.execute(select(results).filter_by(job_id=job_id).order_by("id")).all()
        boards_by_id = {row.id: _to_values(boards, row) for row in connection.execute(select(boards))}
        is_run_model = models.c.id == run_results[0].model_id if run_results else models.c.job_id == job_id
        model = connection.execute(select(models).where(is_run_model)).first()
    return RunRows(
        job=_to_values(jobs, job),
        model=_to_values(models, model) if model else None,
        results=[_to_values(results, row) | {"board": boards_by_id[row.board_id]} for row in run_results],
    )


def find_runs_by_uid(home: Home, uids: list[str]) -> dict[str, RowReference]:
    """Return, by uid, those of the runs `uids` that this home has."""
    with home.transaction() as connection:
        return _find_by_uid(connection, jobs, uids)


def find_model_by_uid(home: Home, uid: str) -> RowReference | None:
    """Return the model `uid`, or None if this home does not have it."""
    with home.transaction() as connection:
        return _find_by_uid(connection, models, [uid]).get(uid)


def insert_imported_runs(
    home: Home, runs: list[ImportedRun], existing_models: dict[str, RowReference], new_model_rows: dict[str, Values]
) -> dict[str, RowReference]:
    """Insert all of `runs` or none, and return them by uid. The two model arguments are keyed by `model_uid`.

    A new model belongs to the first run that uses it. Raises ConstraintViolationError if the rows are inconsistent.
    """
    model_ids = {uid: model.id for uid, model in existing_models.items()}
    inserted_runs = {}
    try:
        with home.transaction() as connection:
            increment_boards_version(connection)
            for run in runs:
                job_id = _insert_row(connection, jobs, run.job | {"queue": RUNS_QUEUE, "state": JobState.DONE})
                if run.model_uid not in model_ids:
                    model_row = new_model_rows[run.model_uid] | {"job_id": job_id}
                    model_ids[run.model_uid] = _insert_row(connection, models, model_row)
                _insert_results(connection, run, job_id, model_ids[run.model_uid])
                _insert_log_and_curves(connection, run, job_id)
                inserted_runs[run.job["uid"]] = RowReference(job_id, run.job["name"])
    except IntegrityError as error:
        raise ConstraintViolationError(str(error.orig)) from error
    return inserted_runs


def _insert_results(connection: Connection, run: ImportedRun, job_id: int, model_id: int) -> None:
    result_ids = []
    for board, result in run.results:
        board_key = {column: board[column] for column in BOARD_KEY_COLUMNS}
        board_id = connection.scalar(select(boards.c.id).filter_by(**board_key))
        if board_id is None:
            board_id = _insert_row(connection, boards, board)
        result_ids.append(write_result(connection, job_id, model_id, board_id, result))
    update_current_results(connection, model_id)
    outcome = {"model": run.job["name"], "results": result_ids}
    connection.execute(update(jobs).filter_by(id=job_id).values(outcome=outcome))


def _insert_log_and_curves(connection: Connection, run: ImportedRun, job_id: int) -> None:
    if run.log:
        rows = [{"job_id": job_id, "at": logged_at, "text": text} for logged_at, text in run.log]
        connection.execute(insert(log_lines), rows)
    if run.curves:
        rows = [{"job_id": job_id, "curve": curve, "step": step, "value": value} for curve, step, value in run.curves]
        connection.execute(insert(curve_points), rows)


def _find_by_uid(connection: Connection, table: Table, uids: list[str]) -> dict[str, RowReference]:
    rows = connection.execute(select(*table.c["uid", "id", "name"]).where(table.c.uid.in_(uids)))
    return {row.uid: RowReference(row.id, row.name) for row in rows}


def _insert_row(connection: Connection, table: Table, values: Values) -> int:
    columns = {column.name: column for column in table.c}
    statement = insert(table).values({columns[name]: value for name, value in values.items()})
    return connection.execute(statement.returning(table.c.id)).scalar_one()


def _to_values(table: Table, row: Row) -> Values:
    return {column.name: row._mapping[column] for column in table.c}
