"""The types with which a module of `workers.jobs` describes its job kind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from db.repositories.jobs import RUNS_QUEUE
from db.repositories.model_names import NameOwner
from engine.common.frozen import FrozenModel
from engine.datasets.split import SplitRef
from engine.methods import MethodInfo
from engine.networks.compute import Compute


class JobSpec(FrozenModel):
    """The complete input of a job. It is stored as JSON, so renaming a field makes stored jobs unreadable."""

    kind: str  # each subclass narrows it to one literal


class InputFile(FrozenModel):
    """A user's file or directory that a job reads."""

    name: str  # for messages only
    location: str  # an artifact key if `uploaded`, and otherwise a path on the submitting machine
    uploaded: bool = False

    @property
    def artifact_key(self) -> str | None:
        """The key of an uploaded file, or None for a path."""
        return self.location if self.uploaded else None


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """What a job needs. It decides which workers can run the job, and what must not be deleted before it has run."""

    is_foreground_only: bool = False  # the spec holds paths of the submitting machine, so no worker claims the job
    method: str | None = None
    backbone: str | None = None
    models: tuple[str, ...] = ()  # the models that the job runs or adds results to
    parent_model: str | None = None  # a model whose weights it reads but whose code it does not run
    compute: Compute | None = None  # if set, it is the spec's field `compute`
    gpu_hint: str | None = None  # if set, CPU workers skip the job, and users are shown this sentence
    dataset_directories: dict[str, str] = field(default_factory=dict)  # the dataset's name by directory
    uploaded_input_key: str | None = None  # an artifact that is deleted once the job is done


@dataclass(frozen=True, kw_only=True)
class JobDefinition[SpecT: JobSpec]:
    """Everything that the rest of Squall knows about one job kind. Its module must not import torch."""

    spec_type: type[SpecT]
    # "MODULE:FUNCTION" of `(lease, job, spec) -> JSON outcome`. Only the job process imports it.
    runner_path: str
    get_requirements: Callable[[SpecT], Requirements]
    # One line for the run's card and the terminal. The second argument has the methods' default options.
    format_summary: Callable[[SpecT, dict[str, MethodInfo]], str] = lambda spec, _: spec.kind
    get_queue: Callable[[SpecT], str] = lambda _: RUNS_QUEUE
    # Whether the job's name becomes a model's name, and so is reserved while the job is active.
    creates_model: bool = False
    can_share_name: Callable[[NameOwner], bool] = lambda _: False
    # The prefix of the generated name of a job that is submitted without one.
    get_name_prefix: Callable[[SpecT], str] = lambda spec: spec.kind
    # For a kind that scores in shards: from its spec, id and name, the spec of a job that steals some of them.
    build_steal_spec: Callable[[SpecT, int, str], JobSpec] | None = None

    @property
    def kind(self) -> str:
        """The stored value of the spec's field `kind`."""
        return self.spec_type.model_fields["kind"].default


def get_dataset_directories(splits: Iterable[SplitRef]) -> dict[str, str]:
    """Return the dataset's name by directory, for `Requirements`. Built-in datasets have no directory."""
    return {split.path: split.dataset for split in splits if split.path}
