"""The runs of a stored study."""

from itertools import chain

from db.home import Home
from db.repositories.studies import StudyRecord
from workers.jobs.train import TrainSpec
from workers.queue.jobs import Job, get_job, get_jobs


def list_study_jobs(home: Home, record: StudyRecord) -> list[list[Job]]:
    """Return the study's runs that still exist, by variant and then by seed."""
    jobs_by_id = get_jobs(home, list(chain(*record.job_ids)))
    return [[jobs_by_id[job_id] for job_id in job_ids if job_id in jobs_by_id] for job_ids in record.job_ids]


def get_study_spec(home: Home, record: StudyRecord) -> TrainSpec:
    """Return the spec of the study's first run, for the fields that all of its runs share."""
    spec = get_job(home, next(chain(*record.job_ids))).spec
    assert isinstance(spec, TrainSpec)
    return spec
