"""Reads and writes studies and the lists of their runs."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select, update

from db.home import Home
from db.schema import studies
from engine.common.errors import validate_utf8_names
from engine.studies import Study


@dataclass(frozen=True)
class StudyRecord:
    """A study that has been started."""

    id: int
    name: str
    study: Study
    job_ids: list[list[int]]  # by variant, then by seed


def list_studies(home: Home) -> list[StudyRecord]:
    """Return all studies, newest first."""
    with home.transaction() as connection:
        return _read_studies(connection)


def save_study(connection: Connection, name: str, study: Study, job_ids: list[list[int]]) -> StudyRecord:
    """Return the existing study with these values, or insert one. Raises SquallError if `name` is not UTF-8."""
    for record in _read_studies(connection):
        if (record.name, record.study, record.job_ids) == (name, study, job_ids):
            return record
    validate_utf8_names([name])
    statement = insert(studies).values(name=name, definition=study.model_dump(mode="json"), job_ids=job_ids)
    study_id = connection.execute(statement.returning(studies.c.id)).scalar_one()
    return StudyRecord(study_id, name, study, job_ids)


def remove_job_from_studies(connection: Connection, study_ids: list[int], job_id: int) -> None:
    """Remove run `job_id` from the studies `study_ids`, and delete each study that has no run left."""
    rows = connection.execute(select(*studies.c["id", "job_ids"]).where(studies.c.id.in_(study_ids))).all()
    for study_id, job_ids in rows:
        remaining_ids = [[run_id for run_id in variant_ids if run_id != job_id] for variant_ids in job_ids]
        statement = update(studies).values(job_ids=remaining_ids) if any(remaining_ids) else delete(studies)
        connection.execute(statement.where(studies.c.id == study_id))


def _read_studies(connection: Connection) -> list[StudyRecord]:
    rows = connection.execute(select(studies).order_by(studies.c.id.desc()))
    return [StudyRecord(row.id, row.name, Study(**row.definition), row.job_ids) for row in rows]
