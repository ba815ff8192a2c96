"""One safetensors format for finished models and for runs in progress.

Tensors are named `GROUP.NAME`. `net` and `method` are state_dicts. `seen.scan_ids` has the MinHash signatures of the
training scans, or in format 1 their sampled ids. A run in progress adds the state that the trainer resumes from.
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.errors import SquallError, build_validated
from engine.common.plugins import PluginKind
from engine.methods import METHODS, find_method_files
from engine.methods.loading import load_backbone, load_method
from engine.models.header import Header, build_damaged_error, read_header
from engine.models.method_predictor import MethodPredictor
from engine.networks import BACKBONES, find_backbone_files, is_plugin_backbone
from engine.networks.backbone import Backbone
from engine.recipe import Recipe


@dataclass(frozen=True)
class Checkpoint:
    """A header, and tensors by group and name."""

    header: Header
    groups: dict[str, dict[str, Tensor]]

    @property
    def seen_scans(self) -> np.ndarray:
        return self.groups["seen"]["scan_ids"].numpy()

    def build_predictor(self) -> Backbone:
        """Return the network with its weights, wrapped in its method if prediction needs that.

        A checkpoint only names its backbone and method. Raises SquallError if their code is not installed, or if the
        weights do not fit it.
        """
        training = self.header.training
        if is_plugin_backbone(training.recipe.backbone):
            _require_installed(BACKBONES, training.recipe.backbone, find_backbone_files())
        net = build_network(training.recipe, self.header.classes)
        if not self.header.needs_method:
            _load_weights(net, self.groups["net"])
            return net
        _require_installed(METHODS, training.method, find_method_files())
        method_class = load_method(training.method)
        method = method_class(build_validated(method_class.Options, **training.options), net)
        _load_weights(net, self.groups["net"])
        _load_weights(method, self.groups.get("method", {}))
        return MethodPredictor(net, method)

    def to_bytes(self) -> bytes:
        """Return the contents of a safetensors file."""
        tensors = {
            f"{group_name}.{tensor_name}": tensor
            for group_name, group in self.groups.items()
            for tensor_name, tensor in group.items()
        }
        return safetensors.torch.save(tensors, self.header.as_metadata())


def build_network(recipe: Recipe, classes: ClassSet = SEMANTIC_KITTI) -> Backbone:
    """Return the recipe's backbone with random weights. Raises SquallError if it is unknown or has no classifier."""
    net = load_backbone(recipe.backbone)(recipe.width, len(recipe.features), classes)
    if not isinstance(getattr(net, "classifier", None), nn.Module):
        raise SquallError(f"The backbone {recipe.backbone} has no `classifier`. Make it an nn.Linear to the classes.")
    return net


def read_checkpoint(data: bytes, name: str) -> Checkpoint:
    """Parse a checkpoint. Raises SquallError, which calls it `name`, if it is damaged or has a newer format."""
    header = read_header(data, name)
    try:
        tensors = safetensors.torch.load(data)
    except SafetensorError as error:
        raise build_damaged_error(name) from error
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        group_name, _, tensor_name = key.partition(".")
        groups.setdefault(group_name, {})[tensor_name] = tensor
    return Checkpoint(header, groups)


def _require_installed(kind: PluginKind, name: str, installed_names: Container[str]) -> None:
    if name not in installed_names:
        raise SquallError(f"This model needs the {kind.noun} '{name}'. Name its file in {kind.environment_variable}.")


def _load_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise SquallError(
            f"The model's weights do not fit {type(module).__name__}: "
            "the checkpoint is damaged, or that code has changed since it was trained."
        ) from error
