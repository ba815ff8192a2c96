"""Scoring a model on every original point of a split."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine.datasets.base import Frame
from engine.models.segmenter import Segmenter, segment_scans
from engine.scans.scan import Scan
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.counting import count_scan, count_weathered
from engine.weather import apply_weather
from engine.weather.base import Weathered
from engine.weather.condition import ALL, Condition


class _CachedFrameReader:
    """Reads a frame once for all its passes, which may run in different threads."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._lock = threading.Lock()
        self._scan: Scan | None = None

    def read(self) -> Scan:
        with self._lock:
            self._scan = self._scan or self.frame.read()
        return self._scan


@dataclass
class EvaluationPass:
    """One scan in one condition."""

    reader: _CachedFrameReader
    condition: Condition
    weathered: Weathered | None = None  # set by `load`, if the condition is simulated

    def load(self) -> tuple[str, Scan]:
        """Return the name of the pass for error messages, and the scan to segment."""
        name = self.reader.frame.name
        scan = self.reader.read()
        if not self.condition.simulated:
            return name, scan
        self.weathered = apply_weather(scan, self.condition)
        return f"{name} in {self.condition}", self.weathered.scan


def iter_passes(frames: list[Frame], weather: Sequence[Condition]) -> Iterator[EvaluationPass]:
    """Yield for each frame a pass without simulated weather, followed by a pass for each condition in `weather`."""
    for frame in frames:
        reader = _CachedFrameReader(frame)
        for condition in (ALL, *weather):
            yield EvaluationPass(reader, condition)


def evaluate(
    segmenter: Segmenter,
    frames: list[Frame],
    weather: tuple[Condition, ...] = (),
    on_scan: Callable[[Condition, np.ndarray], None] = lambda *_: None,
) -> dict[Condition, ConfusionAccumulator]:
    """Return the counts for ALL, for each condition that `frames` record, and for each simulated one in `weather`.

    `on_scan` is called with the condition and the predicted labels of each pass, in the order of `iter_passes`.
    """
    accumulators = defaultdict[Condition, ConfusionAccumulator](ConfusionAccumulator)
    passes = iter_passes(frames, weather)
    for scan_pass, scan, (labels, confidence, *_) in segment_scans(segmenter, passes, EvaluationPass.load):
        frame = scan_pass.reader.frame
        if scan_pass.weathered is None:  # the first pass of each frame
            clear_scan = scan
            clear_labels = labels
            false_return_mask = frame.read_false_return_mask()
            counts = count_scan(scan.xyz, scan.labels, labels, scan.classes, confidence, false_return_mask)
            for condition in frame.conditions:
                accumulators[condition].add(frame.name, counts)
        else:
            counts = count_weathered(
                clear_scan, clear_labels, scan_pass.weathered, labels, confidence, false_return_mask
            )
            accumulators[scan_pass.condition].add(frame.name, counts)
        on_scan(scan_pass.condition, labels)
    return dict(accumulators)
