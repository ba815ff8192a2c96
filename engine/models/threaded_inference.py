"""Concurrent inference on a CPU. One scan leaves cores idle in its serial steps, so threads divide the cores."""

from collections.abc import Callable

import numba
import torch

from engine.models.segmenter import Prediction, Segmenter
from engine.scans.scan import Scan

MAX_THREAD_COUNT = 4
MAX_CONCURRENT_SCAN_POINTS = 400_000  # a larger scan needs gigabytes, so it is left to the consuming thread


class ThreadedSegmenter(Segmenter):
    """Runs the whole prediction of a thread-safe `segmenter` in `start`, and so in the prefetch threads."""

    def __init__(self, segmenter: Segmenter, core_count: int) -> None:
        self.segmenter = segmenter
        self.classes = segmenter.classes
        self.prefetch_thread_count = min(core_count, MAX_THREAD_COUNT)
        self._cores_per_thread = core_count // self.prefetch_thread_count

    @property
    def runs_on(self) -> str:
        return self.segmenter.runs_on

    def __call__(self, scan: Scan) -> Prediction:
        return self.segmenter(scan)

    def start(self, scan: Scan) -> Callable[[], Prediction]:
        """Predict `scan` in the calling thread, unless it exceeds MAX_CONCURRENT_SCAN_POINTS."""
        if len(scan) > MAX_CONCURRENT_SCAN_POINTS:
            return self.segmenter.start(scan)
        numba.set_num_threads(self._cores_per_thread)  # both settings are thread-local
        torch.set_num_threads(self._cores_per_thread)
        prediction = self.segmenter(scan)
        return lambda: prediction


def parallelize_segmenter(segmenter: Segmenter, scan_count: int) -> Segmenter:
    """Return a ThreadedSegmenter if there are several cores and two scans for each thread, or else `segmenter`."""
    core_count = min(torch.get_num_threads(), numba.get_num_threads())
    if core_count < 2 or scan_count < 2 * min(core_count, MAX_THREAD_COUNT):
        return segmenter
    if numba.threading_layer() == "workqueue":  # Numba's fallback layer aborts if two threads use it at once
        return segmenter
    return ThreadedSegmenter(segmenter, core_count)
