"""The `help` job, which an idle worker creates for itself: score free shards of another worker's run."""

from typing import Literal

from db.repositories.jobs import SHARDS_QUEUE
from engine.datasets.split import SplitRef
from engine.networks.compute import Compute
from engine.weather.condition import Condition
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories


class StealShardsSpec(JobSpec):
    """The evaluation that the run with the id `run` is performing."""

    kind: Literal["help"] = "help"
    run: int
    model: str
    targets: tuple[SplitRef, ...]
    weather: tuple[Condition, ...]
    compute: Compute


DEFINITION = JobDefinition(
    spec_type=StealShardsSpec,
    runner_path="workers.jobs.steal_shards.runner:run_steal_shards_job",
    get_requirements=lambda spec: Requirements(
        models=(spec.model,), compute=spec.compute, dataset_directories=get_dataset_directories(spec.targets)
    ),
    get_queue=lambda _: SHARDS_QUEUE,
)
