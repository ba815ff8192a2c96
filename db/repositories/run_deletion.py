"""Deletes the rows of a run. `squall.runs.deletion` decides whether its model is deleted with it."""

from sqlalchemy import Connection, delete

from db.repositories.boards import increment_boards_version
from db.repositories.jobs import ACTIVE_STATES
from db.repositories.result_writer import update_current_results
from db.repositories.studies import remove_job_from_studies
from db.schema import jobs, models, results
from engine.common.errors import SquallError
from engine.models.model import Model


def delete_run_rows(connection: Connection, job_id: int, model: Model | None, study_ids: list[int]) -> set[str]:
    """Delete run `job_id` and its results, or `model` and all of that model's results, and update the studies.

    Returns the artifact keys that the deleted rows referenced, which the caller removes after the commit.
    Raises SquallError if the run is active or no longer exists.
    """
    increment_boards_version(connection)
    is_deleted = results.c.model_id == model.id if model else results.c.job_id == job_id
    statement = delete(results).where(is_deleted).returning(*results.c["model_id", "arrays", "predictions"])
    deleted_results = connection.execute(statement).all()
    if not connection.execute(delete(jobs).where(jobs.c.id == job_id, jobs.c.state.not_in(ACTIVE_STATES))).rowcount:
        raise SquallError(f"Run {job_id} has just been retried or deleted.")
    remove_job_from_studies(connection, study_ids, job_id)
    artifact_keys = {key for row in deleted_results for key in (row.arrays, row.predictions)}
    if model:
        connection.execute(delete(models).filter_by(id=model.id))
        artifact_keys |= {model.checkpoint, model.probe}
    for model_id in {row.model_id for row in deleted_results}:
        update_current_results(connection, model_id)
    return set(filter(None, artifact_keys))
