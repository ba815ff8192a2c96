"""Import of methods and backbones. A process imports each once, and records its code version at that time."""

from functools import cache

from engine.common.errors import get_choice
from engine.common.plugins import PluginFile
from engine.methods import METHODS, find_method_files
from engine.methods.base import Method
from engine.methods.versioning import build_training_code, get_code_version, get_component_codes
from engine.networks import BACKBONES, BUILT_IN_BACKBONES, find_backbone_files, is_plugin_backbone
from engine.networks.backbone import Backbone
from engine.recipe import Training

_get_loaded_component_codes = cache(get_component_codes)


def load_method(name: str) -> type[Method]:
    """Return a method's class. Raises SquallError if `name` is unknown, or its file has not exactly one method."""
    file = get_choice("method", name, find_method_files())
    _pin_code_version(file)
    return METHODS.load_class(file, Method)


def load_backbone(name: str) -> type[Backbone]:
    """Return a backbone's class. Raises SquallError if `name` is unknown, or its file has not exactly one backbone."""
    if not is_plugin_backbone(name):  # skips the search for plug-ins, which is slow and fails if one is missing
        return BACKBONES.load_class(BUILT_IN_BACKBONES[name], Backbone)
    file = get_choice("backbone", name, find_backbone_files())
    _pin_code_version(file)
    return BACKBONES.load_class(file, Backbone)


def get_loaded_training_code(training: Training) -> str:
    """Return `build_training_code` for the method, backbone and trainer as this process imported them."""
    method_code = _pin_code_version(get_choice("method", training.method, find_method_files()))
    backbone_name = training.recipe.backbone
    plugin_backbone_code = None
    if is_plugin_backbone(backbone_name):
        plugin_backbone_code = _pin_code_version(get_choice("backbone", backbone_name, find_backbone_files()))
    return build_training_code(method_code, plugin_backbone_code, _get_loaded_component_codes(backbone_name))


@cache
def _pin_code_version(file: PluginFile) -> str:
    """Return the file's code version as of the first call, since a later edit does not affect the imported module."""
    return get_code_version(file)
