"""The `limit` job: count the objects that a model detects at each strength of simulated effects."""

from typing import Literal

from engine.datasets.split import SplitRef
from engine.networks.compute import Compute
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories


class LimitSpec(JobSpec):
    """A model, a target and the effects to simulate on it."""

    kind: Literal["limit"] = "limit"
    model: str
    target: SplitRef
    effects: tuple[str, ...]
    scans: int  # the maximum number of scans to sample
    compute: Compute = Compute()


DEFINITION = JobDefinition(
    spec_type=LimitSpec,
    runner_path="workers.jobs.limit.runner:run_limit_job",
    get_requirements=lambda spec: Requirements(
        models=(spec.model,), compute=spec.compute, dataset_directories=get_dataset_directories([spec.target])
    ),
    format_summary=lambda spec, _: f"objects of {spec.target} in simulated {', '.join(spec.effects)}",
)
