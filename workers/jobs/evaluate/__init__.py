"""The `evaluate` job: score a stored model on targets, in shards."""

from typing import Literal

from engine.datasets.split import SplitRef
from engine.networks.compute import Compute
from engine.weather.condition import Condition
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories
from workers.jobs.steal_shards import StealShardsSpec
from workers.target_summary import format_targets


class EvaluateSpec(JobSpec):
    """A model and the targets to score it on."""

    kind: Literal["evaluate"] = "evaluate"
    model: str
    targets: tuple[SplitRef, ...]
    weather: tuple[Condition, ...] = ()  # simulated conditions that each target is also scored under
    compute: Compute = Compute()


def build_steal_spec(spec: EvaluateSpec, run_id: int, model: str) -> StealShardsSpec:
    """Return the spec of a job that scores free shards of run `run_id`."""
    return StealShardsSpec(run=run_id, model=model, targets=spec.targets, weather=spec.weather, compute=spec.compute)


DEFINITION = JobDefinition(
    spec_type=EvaluateSpec,
    runner_path="workers.jobs.evaluate.runner:run_evaluate_job",
    get_requirements=lambda spec: Requirements(
        models=(spec.model,), compute=spec.compute, dataset_directories=get_dataset_directories(spec.targets)
    ),
    format_summary=lambda spec, _: format_targets(spec.targets, spec.weather),
    build_steal_spec=build_steal_spec,
)
