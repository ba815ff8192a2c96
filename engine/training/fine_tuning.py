"""Initialisation of a training from the weights of a parent model."""

from torch import Tensor, nn

from engine.common.errors import SquallError
from engine.methods.loading import load_backbone
from engine.models.checkpoint import Checkpoint
from engine.recipe import Training, find_incompatible_field


def validate_parent(parent: Checkpoint, training: Training) -> None:
    """Raise SquallError unless `training` can start from the weights of `parent`."""
    parent_training = parent.header.training
    recipe_fields = dict(training.recipe)
    field = find_incompatible_field(parent_training.recipe, recipe_fields)
    if not field and training.recipe.features != parent_training.recipe.features and not _get_input_kernel_name(parent):
        field = "features"
    if field:
        parent_value = getattr(parent_training.recipe, field)
        raise SquallError(
            f"The model to fine-tune has {field}={parent_value}, so this run cannot have {recipe_fields[field]}."
        )
    if parent.header.needs_method and parent_training.method != training.method:
        raise SquallError(
            f"{parent_training.method} changed the network of the model to fine-tune, so the method must be "
            f"{parent_training.method}, not {training.method}."
        )


def pad_feature_weights(parent: Checkpoint, training: Training) -> dict[str, Tensor]:
    """Return the parent's network weights, with zeros for each added feature so that its predictions are unchanged."""
    weights = parent.groups["net"]
    added_count = len(training.recipe.features) - len(parent.header.training.recipe.features)
    kernel_name = _get_input_kernel_name(parent)
    if not (added_count and kernel_name):
        return weights
    return weights | {kernel_name: nn.functional.pad(weights[kernel_name], (0, 0, 0, added_count))}


def transfer_weights(module: nn.Module, parent_weights: dict[str, Tensor], has_new_classes: bool) -> None:
    """Load `parent_weights` into `module`. Raises SquallError if their names or shapes do not match.

    With `has_new_classes`, the classifier and every tensor whose shape differs keep their initial values.
    """
    weights = dict(parent_weights)
    if has_new_classes:
        for name, initial_tensor in module.state_dict().items():
            has_other_shape = name in weights and weights[name].shape != initial_tensor.shape
            if has_other_shape or "classifier" in name.split("."):
                weights[name] = initial_tensor
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise SquallError(
            "The weights of the model to fine-tune do not fit this network. Use the options and code that trained it."
        ) from error


def _get_input_kernel_name(parent: Checkpoint) -> str | None:
    """Return None if the backbone declares no input kernel, or if a method has changed the network."""
    if parent.header.needs_method:
        return None
    return load_backbone(parent.header.training.recipe.backbone).input_kernel_name
