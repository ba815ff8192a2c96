"""Frames stored as a file of float32 rows and a file of labels, which is the format of the public datasets."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.datasets.base import FileHashCache, Frame, RawScan
from engine.datasets.description import DatasetKind
from engine.datasets.hashing import DIGEST_BYTES, compute_file_digest, hash_scan_file
from engine.datasets.label_maps import LabelMap, extract_class_ids
from engine.scans.scan import Scan

MAX_COORDINATE_METRES = 6000.0  # the extent that voxel keys can address at a voxel size of 5 cm


class LabelledRows(NamedTuple):
    """The contents of a frame's files, with one element for each point."""

    rows: np.ndarray  # float32: x, y, z, raw intensity and any further columns
    raw_labels: np.ndarray  # uint32
    labels: np.ndarray  # uint8 class indices


@dataclass(frozen=True)
class FileFrame(Frame):
    """A frame with a .bin scan file and a label file."""

    scan_path: Path
    label_path: Path
    kind: DatasetKind = field(compare=False, repr=False)
    label_map: LabelMap

    @property
    def has_labels(self) -> bool:
        return self.label_path.is_file()

    @property
    def _column_count(self) -> int:
        return int(self.kind.columns or 4)

    def read(self) -> Scan:
        rows, _, labels = self._read_labelled_rows()
        return self._build_scan(rows, labels)

    def read_unlabelled(self) -> Scan:
        rows = self._read_rows()
        return self._build_scan(rows, np.full(len(rows), IGNORE, np.uint8))

    def read_ground_truth(self) -> tuple[np.ndarray, np.ndarray]:
        rows, _, labels = self._read_labelled_rows()
        return rows, labels

    def read_raw(self) -> RawScan:
        rows, raw_labels, _ = self._read_labelled_rows()
        return RawScan(rows, raw_labels, self.kind.intensity_scale)

    def read_false_return_mask(self) -> np.ndarray | None:
        if not self.kind.false_returns:
            return None
        false_return_ids = np.array(self.kind.false_returns, int) & 0xFFFF
        return np.isin(extract_class_ids(self._read_labelled_rows().raw_labels), false_return_ids)

    def count_points(self) -> int:
        point_count, remainder = divmod(self.scan_path.stat().st_size, 4 * self._column_count)
        if remainder or not point_count:
            raise SquallError(
                f"{self.scan_path} is not rows of {self._column_count} float32 values: it is empty, truncated "
                "or from another kind of dataset."
            )
        return point_count

    def validate(self) -> None:
        self._validate_has_labels()
        label_count = self.label_path.stat().st_size / np.dtype(self.kind.label_type).itemsize
        point_count = self.count_points()
        if label_count == point_count:
            return
        cause = "it is truncated, or the dataset is of another kind."
        if label_count > point_count:
            raise SquallError(
                f"{self.scan_path} has {point_count:,} points, but its label file has {label_count:,.10g} labels: "
                f"{cause}"
            )
        mismatch = f"{self.label_path} has {label_count:,.10g} labels, but its scan has {point_count:,} points"
        if point_count == 2 * label_count:
            raise SquallError(f"{mismatch}, which suggests a scan of float64 values. Save it as float32.")
        raise SquallError(f"{mismatch}: {cause}")

    def compute_hashes(self, cache: FileHashCache) -> tuple[bytes, bytes]:
        scan_hashes = self._hash_scan(cache)
        label_digest = b""
        if self.has_labels and self.label_path != self.scan_path:
            label_digest = cache(self.label_path, "labels", partial(compute_file_digest, self.label_path))
        return scan_hashes[:DIGEST_BYTES] + label_digest, scan_hashes[DIGEST_BYTES:]

    def _hash_scan(self, cache: FileHashCache) -> bytes:
        """Return the scan file's digest, followed by its `identity.SCAN_RECORD`."""
        cache_key = f"scan v2 of {self._column_count}"
        return cache(self.scan_path, cache_key, partial(hash_scan_file, self.scan_path, self._column_count))

    def _read_rows(self) -> np.ndarray:
        point_count = self.count_points()
        return np.frombuffer(self.scan_path.read_bytes(), "<f4").reshape(point_count, -1)

    def _read_labelled_rows(self) -> LabelledRows:
        self.validate()
        raw_labels = np.frombuffer(self.label_path.read_bytes(), self.kind.label_type).astype("<u4", copy=False)
        return LabelledRows(self._read_rows(), raw_labels, self.label_map.decode(raw_labels, str(self.label_path)))

    def _build_scan(self, rows: np.ndarray, labels: np.ndarray) -> Scan:
        if not np.isfinite(rows).all():
            raise SquallError(f"{self.scan_path} holds NaN or infinite values. Download the file again.")
        xyz = rows[:, :3].copy()
        max_coordinate = np.abs(xyz).max()
        if max_coordinate > MAX_COORDINATE_METRES:
            raise SquallError(
                f"{self.scan_path} reaches {max_coordinate:,.0f} m, and the limit is {MAX_COORDINATE_METRES:,.0f} m. "
                "Scans must be in metres around their sensor."
            )
        return Scan(
            xyz,
            rows[:, 3] / self.kind.intensity_scale,
            labels,
            rings=rows[:, 4].astype(np.uint8) if rows.shape[1] == 5 else None,
            noise_free=self.kind.noise_free,
            classes=self.label_map.classes,
            height=self.kind.resolved_sensor_height,
            reach=self.kind.reach,
        )

    def _validate_has_labels(self) -> None:
        if not self.has_labels:
            raise SquallError(f"The label file {self.label_path} is missing. Unpack the labels beside the scans.")
