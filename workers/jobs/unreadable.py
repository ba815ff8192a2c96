"""The kind that a job with an invalid stored spec is read as, so that it can be listed, failed and deleted."""

from typing import Literal, NoReturn

from engine.common.errors import SquallError
from workers.job_definition import JobDefinition, JobSpec, Requirements


class UnreadableSpec(JobSpec):
    """The placeholder for a spec that cannot be parsed."""

    kind: Literal["unreadable"] = "unreadable"


def reject_job(*_: object) -> NoReturn:
    """Raise SquallError, which fails the job."""
    raise SquallError("This run's settings cannot be read from the database. Delete it, and queue it again.")


DEFINITION = JobDefinition(
    spec_type=UnreadableSpec,
    runner_path="workers.jobs.unreadable:reject_job",
    get_requirements=lambda _: Requirements(),
    format_summary=lambda *_: "its settings cannot be read",
)
