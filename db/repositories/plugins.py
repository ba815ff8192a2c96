"""Finds the stored models that cannot run without a plug-in."""

from collections.abc import Collection

from sqlalchemy import select

from db import schema
from db.home import Home
from engine.common.errors import SquallError
from engine.methods import list_built_in_methods
from engine.models.header import IMPORTED, read_header
from engine.networks import BUILT_IN_BACKBONES

_needs_method_cache: dict[str, bool] = {}  # by checkpoint key; keys are unique and their files never change


def find_missing_plugins(home: Home, methods: Collection[str], backbones: Collection[str]) -> dict[str, str]:
    """Return, by model name, the plug-in that it needs besides `methods` and `backbones`, such as "the method mine"."""
    models = schema.models.c
    backbone_column = models.recipe["backbone"].as_string()
    is_unavailable = backbone_column.not_in(list(backbones)) | models.method.not_in([*methods, IMPORTED])
    query = select(models.name, models.method, backbone_column, models.checkpoint)
    with home.transaction() as connection:
        rows = connection.execute(query.where(is_unavailable, models.checkpoint != "")).all()
    missing_plugins = {}
    for name, method, backbone, checkpoint in rows:
        if backbone and backbone not in backbones:
            missing_plugins[name] = f"the backbone {backbone}"
        elif _needs_method(home, checkpoint):
            missing_plugins[name] = f"the method {method}"
    return missing_plugins


def requires_plugin(home: Home, model_name: str) -> bool:
    """Return whether the predictions of a checkpoint depend on a method or backbone that is not built in."""
    return model_name in find_missing_plugins(home, list_built_in_methods(), BUILT_IN_BACKBONES)


def _needs_method(home: Home, checkpoint: str) -> bool:
    if checkpoint not in _needs_method_cache:
        try:
            _needs_method_cache[checkpoint] = read_header(home.artifacts.read(checkpoint), checkpoint).needs_method
        except SquallError:  # the job that loads the checkpoint reports this error
            return False
    return _needs_method_cache[checkpoint]
