"""A worker's capabilities, and whether they meet a job's requirements."""

from engine.common.frozen import FrozenModel
from engine.networks import BUILT_IN_BACKBONES
from workers.job_definition import Requirements


class Device(FrozenModel):
    """A CPU or GPU, with the sparse convolution backends that work on it."""

    device: str  # "cpu" or "cuda:N"
    name: str
    backends: tuple[str, ...]

    @property
    def type(self) -> str:
        """The device without its index: "cpu" or "cuda"."""
        return self.device.partition(":")[0]


class Capabilities(FrozenModel):
    """What a worker has. It is stored as JSON with the worker's heartbeat."""

    device: Device
    methods: tuple[str, ...]
    backbones: tuple[str, ...] = tuple(BUILT_IN_BACKBONES)
    folders: tuple[str, ...]  # the dataset directories that it can read
    missing_models: dict[str, str]  # for each model that it cannot run, the missing path or plug-in

    def find_unmet_requirement(self, requirements: Requirements) -> str | None:
        """Return the first unmet requirement as a phrase that completes "It needs ...", or None if all are met."""
        if requirements.is_foreground_only:
            return "the command that started it, which has stopped. Cancel it, and run that command again"
        if requirements.method is not None and requirements.method not in self.methods:
            return f"a worker that has the method {requirements.method}"
        if requirements.backbone is not None and requirements.backbone not in self.backbones:
            return f"a worker that has the backbone {requirements.backbone}"
        for model in requirements.models:
            if missing_dependency := self.missing_models.get(model):
                return f"a worker that has {missing_dependency}"
        if compute := requirements.compute:
            if compute.device not in ("auto", "cpu", self.device.device, self.device.type):
                return f"a worker on {compute.device}"
            if compute.backend not in ("auto", *self.device.backends):
                return f"a worker with the {compute.backend} backend"
        if requirements.gpu_hint and self.device.device == "cpu":
            return f"a worker on a GPU. {requirements.gpu_hint}"
        for directory, dataset in requirements.dataset_directories.items():
            if directory not in self.folders:
                return f"a worker that can read {dataset} at {directory}"
        return None
