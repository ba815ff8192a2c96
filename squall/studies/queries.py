"""Reading stored studies: the operations that `app` may call."""

# ruff: noqa: F401

from db.repositories.studies import StudyRecord, list_studies
from squall.studies.jobs import get_study_spec, list_study_jobs
