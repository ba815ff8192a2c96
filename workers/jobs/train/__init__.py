"""The `train` job: train a model, then evaluate it on the targets."""

from typing import Literal

from engine.datasets.split import SplitRef
from engine.methods import MethodInfo
from engine.networks.compute import Compute
from engine.ranking.entry import format_method, format_recipe
from engine.recipe import Training
from engine.sparse import BACKENDS
from engine.weather.condition import Condition
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories
from workers.jobs.evaluate import EvaluateSpec, build_steal_spec
from workers.target_summary import format_targets

MAX_CPU_PAPER_STEPS = 1000  # a `paper` run with more steps waits for a GPU worker
_GPU_HINT = "To train `paper` on a CPU, which can take days, start it with --device cpu"


class TrainSpec(JobSpec):
    """A training configuration with its sources and targets."""

    kind: Literal["train"] = "train"
    training: Training
    source: SplitRef
    targets: tuple[SplitRef, ...]
    weather: tuple[Condition, ...] = ()  # simulated conditions that each target is also scored under
    compute: Compute = Compute()
    source_scans: int  # the scan count of all sources at submission
    more_sources: tuple[SplitRef, ...] = ()
    parent: str | None = None  # the model to fine-tune

    @property
    def sources(self) -> tuple[SplitRef, ...]:
        """`source` followed by `more_sources`."""
        return self.source, *self.more_sources

    @property
    def source_text(self) -> str:
        """The names of the sources and of any parent model, for display."""
        return " + ".join(map(str, self.sources)) + (f", from {self.parent}" if self.parent else "")

    def to_evaluate_spec(self, model: str) -> EvaluateSpec:
        """Return the evaluation that follows the training of `model`."""
        return EvaluateSpec(model=model, targets=self.targets, weather=self.weather, compute=self.compute)


def _get_requirements(spec: TrainSpec) -> Requirements:
    return Requirements(
        method=spec.training.method,
        backbone=spec.training.recipe.backbone,
        parent_model=spec.parent,
        compute=spec.compute,
        gpu_hint=_GPU_HINT if _needs_gpu(spec) else None,
        dataset_directories=get_dataset_directories([spec.source, *spec.targets, *spec.more_sources]),
    )


def _needs_gpu(spec: TrainSpec) -> bool:
    if spec.compute.device != "auto":
        return False
    supports_gpu = spec.compute.backend == "auto" or "cuda" in BACKENDS[spec.compute.backend].devices
    return supports_gpu and spec.training.preset == "paper" and spec.training.recipe.steps > MAX_CPU_PAPER_STEPS


def _format_summary(spec: TrainSpec, methods: dict[str, MethodInfo]) -> str:
    training = spec.training
    method = format_method(training.method, training.options, methods)
    recipe = format_recipe(training.preset, training.recipe.model_dump())
    targets = format_targets(spec.targets, spec.weather)
    return f"{method} on {spec.source_text}, {recipe}, seed {training.seed}; scored {targets}"


DEFINITION = JobDefinition(
    spec_type=TrainSpec,
    runner_path="workers.jobs.train.runner:run_train_job",
    get_requirements=_get_requirements,
    format_summary=_format_summary,
    creates_model=True,
    get_name_prefix=lambda spec: spec.training.method,
    build_steal_spec=lambda spec, run_id, model: build_steal_spec(spec.to_evaluate_spec(model), run_id, model),
)
