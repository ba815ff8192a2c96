"""The training loop. It owns the optimiser, schedule, precision and seeds, so every method gets the same budget."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.errors import SquallError
from engine.datasets.base import Frame
from engine.methods import build_missing_levels_error
from engine.methods.loading import load_method
from engine.models.checkpoint import Checkpoint, build_network
from engine.models.header import Header, Lineage
from engine.models.method_predictor import MethodPredictor, describe_structure
from engine.networks import is_plugin_backbone
from engine.networks.inputs import Voxels
from engine.networks.runtime import Runtime, get_loader_count
from engine.recipe import Recipe, Training
from engine.training.dataloader import load_steps
from engine.training.fine_tuning import pad_feature_weights, transfer_weights, validate_parent
from engine.training.first_step_checks import check_first_step, check_round_trip
from engine.training.muon import Muon
from engine.training.uncertainty_parity import check_runtime_uncertainty


def compute_learning_rate(recipe: Recipe, step: int) -> float:
    """Return the rate at `step`, counted from 0: a linear warm-up, a hold at the peak, then a cosine decay."""
    warmup_steps = int(recipe.warmup * recipe.steps)
    if step < warmup_steps:
        return recipe.learning_rate * (step + 1) / warmup_steps
    decay_start = max(warmup_steps, int(recipe.hold * recipe.steps))
    angle = math.pi * max(step - decay_start, 0) / (recipe.steps - decay_start)
    return recipe.learning_rate * (1 + math.cos(angle)) / 2


def build_optimiser(recipe: Recipe, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    """Return the recipe's optimiser for `parameters`."""
    if recipe.optimiser == "muon":
        return Muon(parameters, recipe.learning_rate, recipe.weight_decay)
    options: dict[str, Any] = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimiser == "sgd":
        optimiser = torch.optim.SGD(parameters, momentum=0.9, nesterov=True, **options)
        # Fused SGD would leave its momentum uninitialised if float16's gradient scaler skipped the first step.
        for parameter in parameters:
            optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimiser
    return torch.optim.AdamW(parameters, **options)


class Trainer:
    """Trains one network with one method, from a random initialisation or from the weights of `parent`.

    The constructor raises SquallError if the method, the backbone and `parent` are incompatible.
    """

    def __init__(
        self, training: Training, runtime: Runtime, classes: ClassSet = SEMANTIC_KITTI, parent: Checkpoint | None = None
    ) -> None:
        method_class = load_method(training.method)
        options = method_class.Options(**training.options)
        # Every default is made explicit, since prediction reads the options from the checkpoint.
        self.training = training.model_copy(update={"options": options.model_dump(mode="json")})
        self.runtime = runtime
        self.step = 0  # the number of completed steps

        torch.manual_seed(training.seed)
        self.net = build_network(training.recipe, classes).to(runtime.device)
        if method_class.needs_levels and not self.net.has_levels():
            raise build_missing_levels_error(training.method, training.recipe.backbone)
        has_new_classes = parent is not None and parent.header.classes != classes
        if parent:
            validate_parent(parent, training)
        if parent and not parent.header.needs_method:  # before the method is built, so that a teacher copies them
            transfer_weights(self.net, pad_feature_weights(parent, training), has_new_classes)

        original_structure = describe_structure(self.net)
        self.method = method_class(options, self.net)
        self.needs_method = method_class.has_predict() or describe_structure(self.net) != original_structure
        net_with_method = MethodPredictor(self.net, self.method).to(runtime.device)
        self.predictor = net_with_method if self.needs_method else self.net
        if parent and parent.header.needs_method:
            transfer_weights(self.net, parent.groups["net"], has_new_classes)
            transfer_weights(self.method, parent.groups.get("method", {}), has_new_classes)

        trainable_parameters = [parameter for parameter in net_with_method.parameters() if parameter.requires_grad]
        self.optimiser = build_optimiser(training.recipe, trainable_parameters)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.dtype == torch.float16)
        self.best_net: dict[str, Tensor] = {}
        self.best_method: dict[str, Tensor] = {}  # only if `needs_method`
        self.best_score = -math.inf
        self.lineage: Lineage | None = None
        self._unread_losses: list[dict[str, Tensor]] = []

    def run(self, frames: list[Frame]) -> Iterator[int]:
        """Train to the end of the recipe, yielding the number of completed steps after each one."""
        loader_count = get_loader_count(self.runtime.device)
        with_levels = self.runtime.backend.uses_precomputed_levels
        for views in load_steps(frames, self.training, self.step, loader_count, with_levels):
            self.take_step(views)
            yield self.step

    def take_step(self, views: list[Voxels]) -> None:
        """Update the weights on one batch. Raises SquallError if the method fails the checks of the first step."""
        method_name = self.training.method
        recipe = self.training.recipe
        is_first_step = self.step == 0
        self.runtime.verify_once(self.net, views[0], recipe, check_runtime_uncertainty)
        if is_first_step and (self.needs_method or is_plugin_backbone(recipe.backbone)):
            checkpoint = self.build_checkpoint(np.zeros(0, np.uint64), resumable=False)
            reloaded = checkpoint.build_predictor().to(self.runtime.device)
            check_round_trip(method_name, self.predictor, reloaded, self.runtime.build_batch(views[0], recipe))
        self._seed_step()
        for group in self.optimiser.param_groups:
            group["lr"] = compute_learning_rate(recipe, self.step)
        with check_first_step(method_name, self.method, self.net, self.runtime.log) if is_first_step else nullcontext():
            with self.runtime.autocast():
                losses = self.method.loss(self.net, [self.runtime.build_batch(view, recipe) for view in views])
            if not isinstance(losses, dict):
                raise SquallError(f"The loss of {method_name} must return a dict of named terms.")
            self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        self._unread_losses.append({name: loss.detach() for name, loss in losses.items()})
        self.step += 1

    def _seed_step(self) -> None:
        """Seed torch from the step number, so that a resumed run needs no saved random state."""
        seed = int(np.random.SeedSequence([self.training.seed, 2, self.step]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        device = self.runtime.device
        if device.type == "cuda":
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)

    def read_losses(self) -> dict[str, float]:
        """Return each loss term's mean since the last call. Raises SquallError if one is not finite.

        It synchronises with the GPU, so it should not be called at every step.
        """
        step_losses = self._unread_losses
        self._unread_losses = []
        means = {name: torch.stack([losses[name] for losses in step_losses]).mean().item() for name in step_losses[0]}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise SquallError(f"The {name} loss became {mean} by step {self.step}. Try a lower learning_rate.")
        return means

    def update_best(self, score: float) -> bool:
        """Keep a copy of the current weights if `score` is the highest so far, and return whether it is."""
        is_best = score > self.best_score
        if is_best:
            self.best_score = score
            self.best_net = _copy_to_cpu(self.net.state_dict())
            self.best_method = _copy_to_cpu(self.method.state_dict()) if self.needs_method else {}
        return is_best

    def build_checkpoint(self, seen_scans: np.ndarray, resumable: bool) -> Checkpoint:
        """Return the state for `resume` if `resumable`, or else the final model, with the best weights if any are kept.

        Raises SquallError if a weight is not finite.
        """
        groups = {
            "net": _copy_to_cpu(self.net.state_dict()),
            "method": _copy_to_cpu(self.method.state_dict()),
            "seen": {"scan_ids": torch.from_numpy(seen_scans.copy())},
        }
        if not all(tensor.isfinite().all() for tensor in self.predictor.state_dict().values()):
            raise SquallError(f"The weights stopped being finite by step {self.step}. Try a lower learning_rate.")
        if resumable:
            optimiser_tensors = {
                f"{parameter_index}.{name}": tensor
                for parameter_index, parameter_state in self.optimiser.state_dict()["state"].items()
                for name, tensor in parameter_state.items()
            }
            groups["optimiser"] = _copy_to_cpu(optimiser_tensors)
            groups["best"] = self.best_net | {"score": torch.tensor(self.best_score, dtype=torch.float64)}
            groups["best_method"] = self.best_method
        elif self.best_net:
            groups |= {"net": self.best_net, "method": self.best_method or groups["method"]}
        header = Header(
            training=self.training,
            step=self.step,
            lineage=self.lineage,
            classes=self.net.classes,
            needs_method=self.needs_method,
        )
        return Checkpoint(header, groups)

    def resume(self, checkpoint: Checkpoint) -> None:
        """Restore the step, weights, optimiser state and best weights from a resumable checkpoint."""
        self.step = checkpoint.header.step
        self.best_net = dict(checkpoint.groups["best"])
        self.best_score = self.best_net.pop("score").item()
        self.best_method = checkpoint.groups.get("best_method", {})
        self.net.load_state_dict(checkpoint.groups["net"])
        self.method.load_state_dict(checkpoint.groups.get("method", {}))
        optimiser_state: dict[int, dict[str, Tensor]] = defaultdict(dict, self.optimiser.state_dict()["state"])
        for key, tensor in checkpoint.groups["optimiser"].items():
            parameter_index, name = key.split(".")
            optimiser_state[int(parameter_index)][name] = tensor
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": optimiser_state})


def _copy_to_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
