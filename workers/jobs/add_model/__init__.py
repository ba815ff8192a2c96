"""The `add` job: test a user's model file and register it. It runs the user's code, so only in the foreground."""

from typing import Any, Literal

from engine.models.model import ModelFile
from workers.job_definition import JobDefinition, JobSpec, Requirements


class AddSpec(JobSpec):
    """A model file and the classes that it predicts."""

    kind: Literal["add"] = "add"
    code: ModelFile
    classes: Any  # the result of ClassSet.serialize


DEFINITION = JobDefinition(
    spec_type=AddSpec,
    runner_path="workers.jobs.add_model.runner:run_add_job",
    get_requirements=lambda _: Requirements(is_foreground_only=True),
    format_summary=lambda spec, _: f"from {spec.code.paths[0]}",
    creates_model=True,
    can_share_name=lambda owner: owner.has_reference_output,  # the runner compares the outputs of the two models
)
