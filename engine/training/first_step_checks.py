"""Checks that prediction will use what a method trains. They run in the first step, before any weight is updated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor

from engine.common.errors import SquallError
from engine.methods.base import Method
from engine.models.method_predictor import describe_layers
from engine.models.network_state import isolate_prediction
from engine.networks.backbone import Backbone, prediction_mode
from engine.networks.inputs import Batch

_ROUND_TRIP_TOLERANCE = 0.01  # on the relative error of the logits


def check_round_trip(method_name: str, predictor: Backbone, reloaded_predictor: Backbone, batch: Batch) -> None:
    """Raise SquallError unless `predictor` returns (voxels, classes) logits that a checkpoint of it reproduces."""
    logits = _predict_isolated(predictor, batch)
    reloaded_logits = _predict_isolated(reloaded_predictor, batch)
    actual_shape = tuple(logits.shape)
    expected_shape = (len(batch.keys), len(predictor.classes))
    if actual_shape != expected_shape:
        raise SquallError(
            f"{method_name} predicts logits of shape {actual_shape}, not {expected_shape}: voxels by classes."
        )
    if (logits - reloaded_logits).norm() > _ROUND_TRIP_TOLERANCE * logits.norm():
        raise SquallError(
            f"{method_name} would predict differently once it is saved. Keep every tensor in a parameter or a buffer."
        )


@contextmanager
def check_first_step(method_name: str, method: Method, net: Backbone, log: Callable[[str], None]) -> Iterator[None]:
    """Wrap a call of `method.loss` and its backward pass.

    Raises SquallError if they change the network's layers or hooks, or if the method has no `predict` and does not
    train the classifier. Logs a warning if prediction will skip layers that the method trains through.
    """
    layers_before = describe_layers(net)
    method_parameter_ids = set(map(id, method.parameters())) - set(map(id, net.parameters()))
    uses_method_layers: list[bool] = []  # for each call of the classifier, whether its input came through them

    def record_classifier_call(_: object, inputs: tuple[Tensor, ...]) -> None:
        """Record whether the classifier's input depends on the method's parameters."""
        uses_method_layers.append(_depends_on_parameters(inputs[0], method_parameter_ids))

    with net.classifier.register_forward_pre_hook(record_classifier_call):
        yield
    if describe_layers(net) != layers_before:
        raise SquallError(
            f"{method_name} changes the network's layers or hooks in `loss`, which prediction never runs. "
            "Do that in `__init__`, or undo it before `loss` returns."
        )
    if method.has_predict():
        return
    gradients = [parameter.grad for parameter in net.classifier.parameters() if parameter.requires_grad]
    # A frozen classifier only has to be called.
    is_classifier_used = any(gradient is not None for gradient in gradients) if gradients else bool(uses_method_layers)
    if not is_classifier_used:
        raise SquallError(
            f"The loss of {method_name} does not train `net.classifier`, which prediction would use. "
            "Define `predict(self, net, batch)`, and return the logits of the head that it does train."
        )
    has_hooks = any(layer.hook_ids for layer in layers_before)
    if uses_method_layers and all(uses_method_layers) and not has_hooks:
        log(
            f"{method_name} trains through layers of its own that prediction skips. "
            "To use them there, define `predict`."
        )


def _predict_isolated(net: Backbone, batch: Batch) -> Tensor:
    with isolate_prediction(net, batch.keys.device), prediction_mode(net):
        return net(batch)


def _depends_on_parameters(tensor: Tensor, parameter_ids: set[int]) -> bool:
    """Search the autograd graph of `tensor` for a parameter whose `id` is in `parameter_ids`."""
    pending_nodes = [tensor.grad_fn]
    visited_nodes = set()
    while parameter_ids and pending_nodes:
        node = pending_nodes.pop()
        if node is None or node in visited_nodes:
            continue
        if id(getattr(node, "variable", None)) in parameter_ids:
            return True
        visited_nodes.add(node)
        pending_nodes += [input_node for input_node, _ in node.next_functions]
    return False
