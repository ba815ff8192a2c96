"""The interface of every dataset: named splits of frames, each of which can be read as a labelled scan."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.scans.scan import Scan
from engine.weather.condition import ALL, Condition

MINHASH_SIZE = 12  # point hashes in a scan's MinHash signature, which identifies re-saved copies of the scan
FRAMES_PER_BLOCK = 20  # two seconds of a 10 Hz drive, which show nearly the same scene
# (path, cache_key, compute) -> the result of `compute()`, which may come from a cache if the file is unchanged.
FileHashCache = Callable[[Path, str, Callable[[], bytes]], bytes]


class RawScan(NamedTuple):
    """A scan with the columns, intensity scale and label ids of its dataset's files."""

    rows: np.ndarray  # float32: x, y, z, intensity and any further columns
    raw_labels: np.ndarray  # uint32: the class id in the low 16 bits, and the instance id in the high 16 bits
    intensity_scale: float


@dataclass(frozen=True)
class Frame(ABC):
    """A reference to one scan of a dataset. The methods that read files raise SquallError if a file is invalid."""

    name: str  # independent of the dataset's path, so it is equal on every machine
    condition: Condition | None  # the weather, if the dataset records it
    drive: str
    frame_number: int  # the position in the drive, as far as that is known
    extra_conditions: tuple[Condition, ...] = field(default=(), kw_only=True)  # such as night, in addition to rain

    @property
    def block_key(self) -> str:
        """A key that is equal for frames that show nearly the same scene, and that sorts by drive and time."""
        return f"{self.drive}/{self.frame_number // FRAMES_PER_BLOCK:020d}"

    @property
    def has_labels(self) -> bool:
        return True

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The conditions whose results include this frame."""
        return (ALL, self.condition, *self.extra_conditions) if self.condition else (ALL,)

    @abstractmethod
    def read(self) -> Scan:
        """Return the labelled scan."""

    def read_unlabelled(self) -> Scan:
        """Return the scan without requiring labels, for a split whose labels are withheld."""
        return self.read()

    def read_ground_truth(self) -> tuple[np.ndarray, np.ndarray]:
        """Return rows that start with x, y, z, and their class indices, which is all that scoring needs."""
        scan = self.read()
        return scan.xyz, scan.labels

    def read_raw(self) -> RawScan:
        """Return the scan before its intensities are normalized and its label ids are mapped to classes."""
        scan = self.read()
        return RawScan(np.column_stack([scan.xyz, scan.intensity]), scan.classes.export_ids[scan.labels], 1)

    def read_false_return_mask(self) -> np.ndarray | None:
        """Return for each point whether it is a false return, or None if the dataset does not label them."""
        return None

    def count_points(self) -> int:
        """Return the number of points in the scan."""
        return len(self.read())

    @abstractmethod
    def validate(self) -> None:
        """Raise the errors of `read` that can be detected without reading the files."""

    @abstractmethod
    def compute_hashes(self, cache: FileHashCache) -> tuple[bytes, bytes]:
        """Return a digest of the scan and labels, and an `identity.SCAN_RECORD` whose trailing zeros may be omitted."""


Splits = dict[str, list[Frame]]
