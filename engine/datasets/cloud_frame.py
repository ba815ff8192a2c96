"""Frames in any scan format, with their labels in a field of the scan or in a separate file."""

from dataclasses import dataclass

import numpy as np

from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.datasets.base import FileHashCache
from engine.datasets.file_frame import FileFrame, LabelledRows
from engine.datasets.hashing import compute_file_digest, encode_minhash_signature
from engine.datasets.label_fields import exclude_label_field
from engine.datasets.tail_signatures import compute_tail_signature
from engine.scans.formats import get_suffix, read_points, validate_scan_file
from engine.scans.formats.labels import read_label_values
from engine.scans.formats.points import Points
from engine.scans.read_options import METRES_PER_UNIT, ReadOptions, resolve_unit


@dataclass(frozen=True)
class CloudFrame(FileFrame):
    """A frame of a `folder` dataset. `label_path` equals `scan_path` if the labels are a field of the scan.

    A row without a return is replaced by the first valid row and is not scored, so that row indices are preserved.
    """

    def count_points(self) -> int:
        return len(self._read_points().xyz)

    def validate(self) -> None:
        """Raise SquallError if the label file is missing. The contents are checked only when they are read."""
        self._validate_has_labels()

    def _hash_scan(self, cache: FileHashCache) -> bytes:
        cache_key = f"cloud v2 of {self.kind.columns} in {self.kind.units} without {self.kind.labels}"
        return cache(self.scan_path, cache_key, self._compute_scan_hashes)

    def _compute_scan_hashes(self) -> bytes:
        """Return the scan file's digest, followed by its `identity.SCAN_RECORD`."""
        digest = compute_file_digest(self.scan_path)
        sampled_id = digest[:8]
        try:
            rows, has_return = self._convert_to_rows(self._read_points())
        except SquallError:  # `check_dataset` reports it. The sampled id serves as the only MinHash value
            return digest + sampled_id + sampled_id
        tail_signature = compute_tail_signature(rows[has_return])
        return digest + sampled_id + encode_minhash_signature(rows, digest) + tail_signature.tobytes()

    def _read_labelled_rows(self) -> LabelledRows:
        self.validate()
        points = self._read_points()
        rows, has_return = self._convert_to_rows(points)
        raw_labels = self._read_raw_labels(points)
        labels = np.full(len(rows), IGNORE, np.uint8)
        labels[has_return] = self.label_map.decode(raw_labels[has_return], str(self.label_path))
        return LabelledRows(rows, raw_labels, labels)

    def _read_rows(self) -> np.ndarray:
        rows, _ = self._convert_to_rows(self._read_points())
        return rows

    def _read_points(self) -> Points:
        file_name = str(self.scan_path)
        validate_scan_file(file_name, self.scan_path.stat().st_size)
        columns = self.kind.columns or (4 if get_suffix(file_name) == "bin" else None)
        points = read_points(self.scan_path.read_bytes(), file_name, columns)
        if self.label_path == self.scan_path:
            return exclude_label_field(points, self.kind.labels, file_name)
        return points

    def _convert_to_rows(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Return rows of x, y, z in metres and the raw intensity, and a mask of the rows that have a return."""
        unit = resolve_unit(points, ReadOptions(units=self.kind.units), str(self.scan_path))
        rows = np.zeros((len(points.xyz), 4), np.float32)
        rows[:, :3] = points.xyz * METRES_PER_UNIT[unit]
        if points.intensity is not None:
            rows[:, 3] = np.nan_to_num(points.intensity)
        has_return = np.asarray(np.isfinite(rows[:, :3]).all(1) & rows[:, :3].any(1))
        if not has_return.any():
            raise SquallError(f"{self.scan_path} has no usable point: every row is at the origin or not a number.")
        rows[~has_return] = rows[has_return.argmax()]
        return rows, has_return

    def _read_raw_labels(self, points: Points) -> np.ndarray:
        point_count = len(points.xyz)
        file_name = str(self.label_path)
        if self.label_path == self.scan_path:
            values = points.read_field(self.kind.labels, file_name)
        else:
            values = read_label_values(self.label_path.read_bytes(), file_name, point_count)
        if values.dtype.kind == "f":
            values = np.nan_to_num(values, nan=-1)
        if values.shape != (point_count,) or (values != np.rint(values)).any():
            raise SquallError(f"The labels in {file_name} are not one integer for each of the {point_count:,} points.")
        return values.astype(np.int64).astype("<u4")
