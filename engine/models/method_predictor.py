"""Prediction with a network that its method has changed, and the detection of such changes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from engine.methods.base import Method
from engine.networks.backbone import Backbone
from engine.networks.inputs import Batch

_VALUE_TYPES = (bool, int, float, str, tuple, type(None))  # compared by value; other attributes by identity


class MethodPredictor(Backbone):
    """A backbone whose forward pass is `method.predict(net, batch)`."""

    def __init__(self, net: Backbone, method: Method) -> None:
        super().__init__(0, 0, net.classes)
        self.net = net
        self.method = method
        self.reach = net.reach

    def forward(self, batch: Batch) -> Tensor:
        return self.method.predict(self.net, batch).float()

    def embed(self, batch: Batch) -> Tensor:
        """Return the classifier's input in a prediction, or the network's embedding if the method bypasses it."""
        classifier_inputs: list[Tensor] = []
        with self.net.classifier.register_forward_pre_hook(lambda _, inputs: classifier_inputs.append(inputs[0])):
            self(batch)
        if classifier_inputs and len(classifier_inputs[-1]) == len(batch.keys):
            return classifier_inputs[-1]
        return self.net.embed(batch)


class LayerDescription(NamedTuple):
    """One module of a network, without the values of its weights."""

    name: str
    module: nn.Module  # compared by identity
    module_type: type
    hook_ids: list[int]  # of forward hooks and pre-hooks
    tensor_shapes: dict[str, torch.Size]  # of parameters and buffers


def describe_layers(net: nn.Module) -> list[LayerDescription]:
    """Return a snapshot that changes if a layer, hook or tensor shape does.

    It ignores plain attributes, which a backbone may set in its forward pass.
    """
    layers = []
    for name, module in net.named_modules():
        tensors = module._parameters | module._buffers
        tensor_shapes = {key: tensor.shape for key, tensor in tensors.items() if tensor is not None}
        hook_ids = [*module._forward_hooks, *module._forward_pre_hooks]
        layers.append(LayerDescription(name, module, type(module), hook_ids, tensor_shapes))
    return layers


def describe_structure(net: nn.Module) -> list[tuple[LayerDescription, dict[str, Any]]]:
    """Return a snapshot of layers and attributes, equal only while `net` computes the same function of its weights."""
    return [(layer, _describe_attributes(layer.module)) for layer in describe_layers(net)]


def _describe_attributes(module: nn.Module) -> dict[str, Any]:
    return {
        key: repr(value) if isinstance(value, _VALUE_TYPES) else id(value)
        for key, value in vars(module).items()
        if key != "training" and not key.startswith("_")
    }
