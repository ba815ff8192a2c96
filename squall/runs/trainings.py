"""The settings of a training: their JSON schemas, and their validation against the method and the backbone."""

from typing import Any

from db.home import Home
from engine.common.errors import SquallError, build_validated, get_choice
from engine.methods import MethodInfo, build_missing_levels_error
from engine.methods.versioning import build_training_code, get_component_codes
from engine.networks import is_plugin_backbone
from engine.recipe import Recipe, Training, resolve_recipe
from workers.processes.discovery import get_available_backbones, get_available_methods


def get_setting_schemas(home: Home, *methods: str) -> dict[str, dict[str, Any]]:
    """Return the JSON schema of each recipe field and each option of `methods`, by name.

    Raise SquallError if a method is unknown or failed to load.
    """
    available_methods = get_available_methods(home)
    schemas = Recipe.model_json_schema()["properties"]
    for method in methods:
        schemas |= _get_loadable_method(available_methods, method).schema["properties"]
    return schemas


def get_recipe_schemas(home: Home) -> dict[str, dict[str, Any]]:
    """Return the JSON schema of each recipe field, with `backbone` as an enum of the backbones that load."""
    schemas = Recipe.model_json_schema()["properties"]
    backbones = [backbone for backbone in get_available_backbones(home).values() if not backbone.broken]
    description = "\n\n".join(f"{backbone.name}: {backbone.description}" for backbone in backbones)
    return schemas | {"backbone": {"enum": [backbone.name for backbone in backbones], "description": description}}


def get_current_training_code(home: Home, training: Training, methods: dict[str, MethodInfo]) -> str:
    """Return the code identifier that `training` would be stored with if it ran now."""
    method_code = methods[training.method].code
    backbone = training.recipe.backbone
    plugin_backbone_code = get_available_backbones(home)[backbone].code if is_plugin_backbone(backbone) else None
    return build_training_code(method_code, plugin_backbone_code, get_component_codes(backbone))


def build_training(
    home: Home, method: str, overrides: dict[str, Any], preset: str, seed: int, source_scan_count: int
) -> Training:
    """Return the training, with each of `overrides` applied to the recipe or to the method's options.

    Raise SquallError for an unknown or invalid setting, or a backbone that does not support the method.
    """
    import jsonschema  # slow to import

    method_info = _get_loadable_method(get_available_methods(home), method)
    for key in overrides:
        get_choice(f"setting of {method_info.name} named", key, Recipe.model_fields | method_info.schema["properties"])
    recipe_overrides = {key: value for key, value in overrides.items() if key in Recipe.model_fields}
    option_overrides = {key: value for key, value in overrides.items() if key not in recipe_overrides}
    options = method_info.get_default_options() | option_overrides
    validator = jsonschema.Draft202012Validator(method_info.schema)
    if error := jsonschema.exceptions.best_match(validator.iter_errors(options)):
        raise SquallError(f"{error.absolute_path[0] if error.absolute_path else method_info.name}: {error.message}.")
    recipe = build_validated(resolve_recipe, preset=preset, source_scans=source_scan_count, changes=recipe_overrides)
    if is_plugin_backbone(recipe.backbone):
        backbone = get_choice("backbone", recipe.backbone, get_available_backbones(home))
        if backbone.broken:
            raise SquallError(backbone.description)
        if method_info.needs_levels and not backbone.has_levels:
            raise build_missing_levels_error(method_info.name, backbone.name)
    return build_validated(Training, method=method_info.name, options=options, preset=preset, recipe=recipe, seed=seed)


def _get_loadable_method(methods: dict[str, MethodInfo], name: str) -> MethodInfo:
    method_info = get_choice("method", name, methods)
    if method_info.broken:
        raise SquallError(method_info.description)
    return method_info
