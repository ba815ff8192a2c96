"""The interface through which scoring, segmenting and Inspect use a model. Importing it loads no torch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from engine.classes import IGNORE, ClassSet
from engine.common.errors import add_error_context
from engine.common.prefetch import prefetch
from engine.models.state_check import StateCheck
from engine.scans.scan import Scan


class Prediction(NamedTuple):
    """A model's output for one scan. Each array has a value for each point."""

    labels: np.ndarray  # uint8 class numbers, or IGNORE
    confidence: np.ndarray | None = None  # float32: the probability of that label
    entropy: np.ndarray | None = None  # normalised to [0, 1]
    confidence_std: np.ndarray | None = None  # over draws of PUM's noise


class Segmenter(Protocol):
    """A loaded model. Calling it with a scan returns the prediction, in the model's own `classes`."""

    classes: ClassSet
    prefetch_thread_count: int = 1  # how many threads should call `start` ahead of the consumer
    batch_size: int = 1  # how many pending scans should be passed to `merge_pending`
    state_check: StateCheck | None = None  # set if the model may keep state between scans

    @property
    def runs_on(self) -> str:
        """A description of the device or process that runs the model, for logs and results."""

    def __call__(self, scan: Scan) -> Prediction: ...

    def start(self, scan: Scan) -> Callable[[], Prediction]:
        """Do the work that is safe in a prefetch thread, and return a callback that finishes the prediction."""
        return partial(self, scan)

    def merge_pending(self, pending: list[Callable[[], Prediction]]) -> list[Callable[[], Prediction]]:
        """Return a replacement for each callback from `start`. The replacements may share one forward pass."""
        return pending

    def configure_for_scan_count(self, scan_count: int) -> "Segmenter":
        """Return a segmenter of the same model with the best throughput for `scan_count` scans."""
        return self

    def inspect(self, scan: Scan, draw_count: int = 0) -> Prediction:
        """Return the prediction with `entropy`, and `confidence_std` over `draw_count` draws, if the model has them."""
        return self(scan)


def strip_labels(scan: Scan) -> Scan:
    """Return the scan with every label set to IGNORE, so that a model never sees the ground truth."""
    return replace(scan, labels=np.full(len(scan), IGNORE, np.uint8))


def remap_labels(prediction: Prediction, from_classes: ClassSet, to_classes: ClassSet) -> Prediction:
    """Return the prediction with its labels in `to_classes`, or IGNORE where a class has no counterpart there."""
    if from_classes == to_classes:
        return prediction
    return prediction._replace(labels=from_classes.build_lookup_to(to_classes)[prediction.labels])


def segment_scans[T](
    segmenter: Segmenter, items: Iterable[T], load: Callable[[T], tuple[str, Scan]]
) -> Iterator[tuple[T, Scan, Prediction]]:
    """Yield (item, scan, prediction) for each item in order, with the labels in that scan's classes.

    `load` returns a name for error messages and the scan. It runs in prefetch threads.
    Raises ModelError after the last scan if the segmenter's `state_check` finds that the model is stateful.
    """

    def start_item(item: T) -> tuple[T, str, Scan, Callable[[], Prediction]]:
        """Load `item` and start its prediction. Return it with its name, its scan and a function for the result."""
        name, scan = load(item)
        with add_error_context(name):
            return item, name, scan, segmenter.start(strip_labels(scan))

    started_items = prefetch(start_item, items, segmenter.prefetch_thread_count)
    first_result: tuple[str, Scan, np.ndarray] | None = None
    while batch := list(islice(started_items, segmenter.batch_size)):
        callbacks = segmenter.merge_pending([callback for *_, callback in batch])
        for (item, name, scan, _), finish in zip(batch, callbacks, strict=True):
            with add_error_context(name):
                prediction = finish()
            first_result = first_result or (name, scan, prediction.labels)
            yield item, scan, remap_labels(prediction, segmenter.classes, scan.classes)
    if segmenter.state_check and first_result:
        first_name, first_scan, first_labels = first_result
        with add_error_context(first_name):
            segmenter.state_check.validate_repeatable(lambda: segmenter(strip_labels(first_scan)).labels, first_labels)
