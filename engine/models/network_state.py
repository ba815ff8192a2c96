"""Restoration of a network after a prediction, so that every scan is predicted from the same state.

`state_dict` misses optimisers, gradients and plain attributes, and `deepcopy` leaves hooks bound to the original.
So every object that is reachable from the network is restored in place.
"""

import logging
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from engine.common.frozen import FrozenModel

_PREDICTION_SEED = 0
_SKIPPED_TYPES = (type(None), int, float, str, type, ModuleType, logging.Logger, FrozenModel)  # immutable, or shared


@contextmanager
def isolate_prediction(net: nn.Module, device: torch.device) -> Iterator[None]:
    """Seed the global random generators, and on exit restore them and every object that is reachable from `net`."""
    restore_callbacks = [callback for value in _walk_objects(net) if (callback := _capture_state(value))]
    restore_callbacks.append(partial(random.setstate, random.getstate()))
    restore_callbacks.append(partial(np.random.set_state, np.random.get_state()))
    cuda_indices = [device.index or 0] if device.type == "cuda" else []
    generators = [torch.default_generator, *(torch.cuda.default_generators[index] for index in cuda_indices)]
    for generator in generators:
        restore_callbacks.append(partial(generator.set_state, generator.get_state()))
        generator.manual_seed(_PREDICTION_SEED)
    random.seed(_PREDICTION_SEED)
    np.random.seed(_PREDICTION_SEED)
    try:
        yield
    finally:
        for restore in restore_callbacks:
            restore()


def _walk_objects(root: object) -> Iterator[object]:
    visited: dict[int, object] = {}  # holds each object, so that its id is not reused
    pending = [root]
    while pending:
        value = pending.pop()
        if not isinstance(value, _SKIPPED_TYPES) and id(value) not in visited:
            visited[id(value)] = value
            pending += _get_referents(value)
            yield value


def _get_referents(value: Any) -> list[object]:
    match value:
        case Tensor():
            return [value.grad] if value.is_leaf else []
        case dict():
            return list(value.values())
        case list() | tuple() | set() | deque():
            return list(value)
        case MethodType():
            return [value.__self__, value.__func__]
        case FunctionType():
            return list(value.__closure__ or ())
        case CellType():
            return [] if value == CellType() else [value.cell_contents]  # an empty cell has no contents to read
        case partial():
            return [value.func, value.args, value.keywords]
        case np.random.Generator():
            return [value.bit_generator]
    return [getattr(value, "__dict__", None)]


def _capture_state(value: Any) -> Callable[[], object] | None:
    """Return a callback that restores the contents of `value` itself, or None if it has no mutable contents."""
    match value:
        case Tensor():
            gradient = value.grad if value.is_leaf else None
            return partial(_restore_tensor, value, value.detach().clone(), value.requires_grad, gradient)
        case np.ndarray() if value.flags.writeable:
            return partial(np.copyto, value, value.copy())
        case dict() | set():
            return partial(_refill_container, value.clear, value.update, copy(value))
        case list() | deque():
            return partial(_refill_container, value.clear, value.extend, list(value))
        case CellType() if value != CellType():
            return partial(setattr, value, "cell_contents", value.cell_contents)
        case torch.Generator() | np.random.RandomState():
            return partial(value.set_state, cast(Any, value.get_state()))
        case np.random.BitGenerator():
            return partial(setattr, value, "state", value.state)
        case random.Random():
            return partial(value.setstate, value.getstate())
    return None


def _refill_container(clear: Callable[[], None], add_items: Callable[[Any], None], items: object) -> None:
    clear()
    add_items(items)


def _restore_tensor(tensor: Tensor, saved_values: Tensor, requires_grad: bool, gradient: Tensor | None) -> None:
    if tensor.shape != saved_values.shape or tensor.dtype != saved_values.dtype:
        tensor.data = saved_values
    elif not torch.equal(tensor, saved_values):
        tensor.detach().copy_(saved_values)
    if tensor.is_leaf:
        tensor.requires_grad_(requires_grad)
        tensor.grad = gradient
