"""The `triage` job: label a drive, and compute the indicators of unreliable predictions for each sweep."""

from typing import Literal

from engine.drives.drive import DriveRef
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from workers.job_definition import JobDefinition, JobSpec, Requirements


class TriageSpec(JobSpec):
    """A drive and the one or two models to label it with."""

    kind: Literal["triage"] = "triage"
    model: str
    drive: DriveRef
    second: str | None = None  # a model whose disagreement with `model` is an indicator too
    reading: ReadOptions = ReadOptions()
    compute: Compute = Compute()

    @property
    def models(self) -> list[str]:
        """`model`, followed by `second` if it is set."""
        return [self.model, self.second] if self.second else [self.model]


DEFINITION = JobDefinition(
    spec_type=TriageSpec,
    runner_path="workers.jobs.triage.runner:run_triage_job",
    get_requirements=lambda spec: Requirements(models=tuple(spec.models), compute=spec.compute),
    format_summary=lambda spec, _: spec.drive.name + (f", beside {spec.second}" if spec.second else ""),
)
