"""Stores the labels that external code predicted for each scan, so that they can be inspected later.

A bundle is a safetensors file with the compressed labels of consecutive scans, keyed by their index in the split.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow
from safetensors.numpy import load, save

from db.artifacts import ArtifactStore
from db.home import Home
from engine.weather.condition import ALL, Condition

_SCANS_PER_BUNDLE = 64  # part of the stored format
_CODEC = "zstd"  # 16 times smaller, in a third of zlib's time


def compress_labels(labels: np.ndarray) -> bytes:
    """Return one scan's uint8 `labels` in the form that `PredictionWriter.add` takes."""
    return pyarrow.compress(labels, _CODEC, asbytes=True)


class PredictionWriter:
    """Writes the labels of `scan_count` scans to a new artifact directory, whose key is `directory`."""

    def __init__(self, store: ArtifactStore, scan_count: int) -> None:
        self.directory = store.generate_key("predictions")
        self._store = store
        self._scan_count = scan_count
        self._next_index = 0
        self._bundle: dict[str, np.ndarray] = {}

    def add(self, compressed_labels: bytes) -> None:
        """Add the labels of the split's next scan. A bundle is written when it is full or holds the last scan."""
        scan_index = self._next_index
        self._next_index += 1
        self._bundle[str(scan_index)] = np.frombuffer(compressed_labels, np.uint8)
        if len(self._bundle) == _SCANS_PER_BUNDLE or scan_index == self._scan_count - 1:
            self._store.write(_get_bundle_key(self.directory, scan_index), save(self._bundle))
            self._bundle = {}


def get_prediction_directories(
    writers: dict[Condition, PredictionWriter], conditions: Iterable[Condition]
) -> dict[Condition, str]:
    """Return the directory of each of `conditions`, or an empty dict if there are no `writers`.

    A recorded weather is a subset of the target's scans, so it has no writer and shares the directory of ALL.
    """
    if not writers:
        return {}
    return {condition: writers.get(condition, writers[ALL]).directory for condition in conditions}


def list_bundle_keys(directory: str, scan_count: int) -> list[str]:
    """Return the keys of the bundles in `directory` that hold the labels of `scan_count` scans, in order."""
    return [_get_bundle_key(directory, scan_index) for scan_index in range(0, scan_count, _SCANS_PER_BUNDLE)]


def read_prediction(home: Home, directory: str, scan_index: int, point_count: int) -> np.ndarray:
    """Return the (point_count,) uint8 labels of one scan. Raises SquallError if its bundle is missing."""
    bundle = load(home.artifacts.read(_get_bundle_key(directory, scan_index)))
    return np.frombuffer(pyarrow.decompress(bundle[str(scan_index)], point_count, _CODEC), np.uint8)


def _get_bundle_key(directory: str, scan_index: int) -> str:
    return f"{directory}/{scan_index // _SCANS_PER_BUNDLE}.safetensors"
