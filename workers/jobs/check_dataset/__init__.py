"""The `check` job: read a dataset's scans and store its validation report."""

from typing import Literal

from db.repositories.jobs import RUNS_QUEUE, SCANS_QUEUE
from workers.job_definition import JobDefinition, JobSpec, Requirements


class CheckSpec(JobSpec):
    """A dataset to validate."""

    kind: Literal["check"] = "check"
    dataset: str
    path: str  # empty for a built-in dataset
    whole: bool  # True for every labelled scan, False for a sample


def _format_summary(spec: CheckSpec, _: object) -> str:
    return f"{'every labelled scan' if spec.whole else 'a sample'} of {spec.path or spec.dataset}"


DEFINITION = JobDefinition(
    spec_type=CheckSpec,
    runner_path="workers.jobs.check_dataset.runner:run_check_job",
    get_requirements=lambda spec: Requirements(dataset_directories={spec.path: spec.dataset} if spec.path else {}),
    format_summary=_format_summary,
    get_queue=lambda spec: RUNS_QUEUE if spec.whole else SCANS_QUEUE,
)
