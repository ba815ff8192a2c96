"""Opening a stored model as a Segmenter."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from importlib import import_module
from typing import NamedTuple

from db.home import Home
from db.repositories.leases import Lease
from db.repositories.models import read_model_checkpoint
from engine.datasets.leaks import SeenScans
from engine.models.header import read_seen_scans
from engine.models.model import Model
from engine.models.process import ProcessSegmenter
from engine.models.reference_output import ReferenceOutput, validate_unchanged
from engine.models.segmenter import Segmenter
from engine.networks.compute import Compute

MAX_CACHED_SEGMENTERS = 4


class _CacheEntry(NamedTuple):
    segmenter: Segmenter
    exit_stack: ExitStack


_segmenter_cache: OrderedDict[object, _CacheEntry] = OrderedDict()


@contextmanager
def open_segmenter(
    home: Home, model: Model, compute: Compute, log: Callable[[str], None] = logging.warning
) -> Iterator[Segmenter]:
    """Yield a segmenter for `model`.

    Raises SquallError if the model cannot be run, or if a model file no longer reproduces its reference output.
    """
    if model.require_runnable().code is None:
        # Imported by name, since it imports torch, which model files and callers of the Python API do not need.
        network_module = import_module("engine.models.network")
        yield network_module.load_network(read_model_checkpoint(home, model), model.name, compute, log)
        return
    assert model.code and model.probe
    with closing(ProcessSegmenter(model.code, model.classes)) as segmenter:
        validate_unchanged(segmenter, ReferenceOutput.from_bytes(home.artifacts.read(model.probe)), model)
        yield segmenter


def open_unscored_segmenter(lease: Lease, model: Model, compute: Compute) -> AbstractContextManager[Segmenter]:
    """Like `open_segmenter`, but defaulting to mixed precision, for labels that are never scored.

    A checkpoint from other code stays in fp32, so that it gives the same labels as it did there.
    """
    if compute.precision == "auto" and model.has_recipe:
        compute = compute.model_copy(update={"precision": "mixed"})
    return open_segmenter(lease.home, model, compute, lease.log)


def get_cached_segmenter(home: Home, model: Model, compute: Compute) -> Segmenter:
    """Return an open segmenter from this process's LRU cache. Raises like `open_segmenter`."""
    key = model.checkpoint, model.probe, model.code, compute  # artifact keys are unique across homes
    entry = _segmenter_cache.get(key)
    if entry and isinstance(entry.segmenter, ProcessSegmenter) and entry.segmenter.has_exited:
        _segmenter_cache.pop(key).exit_stack.close()
    if key not in _segmenter_cache:
        exit_stack = ExitStack()
        _segmenter_cache[key] = _CacheEntry(exit_stack.enter_context(open_segmenter(home, model, compute)), exit_stack)
    _segmenter_cache.move_to_end(key)
    if len(_segmenter_cache) > MAX_CACHED_SEGMENTERS:
        _, oldest_entry = _segmenter_cache.popitem(last=False)
        oldest_entry.exit_stack.close()
    return _segmenter_cache[key].segmenter


def load_seen_scans(home: Home, model: Model) -> SeenScans | None:
    """Return the ids of the scans that `model` was trained on, or None if it has no checkpoint to record them."""
    return read_seen_scans(read_model_checkpoint(home, model), model.name) if model.checkpoint else None
