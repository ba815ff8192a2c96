"""Frames whose labels are converted to another class set."""

from dataclasses import dataclass, replace

import numpy as np

from engine.classes import ClassSet
from engine.datasets.base import FileHashCache, Frame, RawScan
from engine.scans.scan import Scan


@dataclass(frozen=True)
class RemappedFrame(Frame):
    """A view of `frame` with labels in `classes`. Its raw labels and hashes are those of `frame`."""

    frame: Frame
    classes: ClassSet
    class_lookup: bytes  # for each class index of `frame`, the uint8 index in `classes`

    @property
    def has_labels(self) -> bool:
        return self.frame.has_labels

    def read(self) -> Scan:
        return self._remap_scan(self.frame.read())

    def read_unlabelled(self) -> Scan:
        return self._remap_scan(self.frame.read_unlabelled())

    def read_ground_truth(self) -> tuple[np.ndarray, np.ndarray]:
        rows, labels = self.frame.read_ground_truth()
        return rows, self._remap_labels(labels)

    def read_raw(self) -> RawScan:
        return self.frame.read_raw()

    def read_false_return_mask(self) -> np.ndarray | None:
        return self.frame.read_false_return_mask()

    def count_points(self) -> int:
        return self.frame.count_points()

    def validate(self) -> None:
        self.frame.validate()

    def compute_hashes(self, cache: FileHashCache) -> tuple[bytes, bytes]:
        return self.frame.compute_hashes(cache)

    def _remap_scan(self, scan: Scan) -> Scan:
        return replace(scan, labels=self._remap_labels(scan.labels), classes=self.classes)

    def _remap_labels(self, labels: np.ndarray) -> np.ndarray:
        return np.frombuffer(self.class_lookup, np.uint8).take(labels)


def remap_frames(frames: list[Frame], source_classes: ClassSet, target_classes: ClassSet) -> list[Frame]:
    """Return views of `frames`, which are labelled in `source_classes`, with labels in `target_classes`."""
    class_lookup = source_classes.build_lookup_to(target_classes).tobytes()
    return [
        RemappedFrame(
            name=frame.name,
            condition=frame.condition,
            drive=frame.drive,
            frame_number=frame.frame_number,
            extra_conditions=frame.extra_conditions,
            frame=frame,
            classes=target_classes,
            class_lookup=class_lookup,
        )
        for frame in frames
    ]
