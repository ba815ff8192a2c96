"""A network's input: voxelised scans with their features, stacked into a batch."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from engine.networks.cells import Cells
from engine.networks.features import compute_feature
from engine.recipe import Intensity, Recipe
from engine.scans.scan import Scan
from engine.sparse.backend import Backend, Pyramid
from engine.sparse.keys import SCAN_SHIFT, pack, unpack
from engine.sparse.levels import Levels, find_levels, stack_levels
from engine.sparse.voxels import rank_keys


class Voxels(NamedTuple):
    """One or more voxelised scans in host memory. The arrays are those of `Batch`."""

    keys: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    points: np.ndarray
    levels: Levels | None = None  # only for a backend with `uses_precomputed_levels`

    def take(self, rows: np.ndarray) -> "Voxels":
        """Return the voxels at `rows`, without precomputed levels."""
        return Voxels(self.keys[rows], self.features[rows], self.labels[rows], self.points[rows])

    def with_levels(self) -> "Voxels":
        """Return these voxels with `levels` computed."""
        return self if self.levels else self._replace(levels=find_levels(np.asarray(self.keys)))


@dataclass(frozen=True)
class Batch:
    """Voxels on their device, with their kernel maps."""

    keys: Tensor  # (voxels,) sorted int64, each a packed scan index and voxel coordinate
    features: Tensor  # (voxels, features) float32
    labels: Tensor  # (voxels,) int64 train ids, or IGNORE
    points: Tensor  # (voxels, 4) x, y, z and intensity of each voxel's first point, whatever the features are
    maps: Pyramid
    recipe: Recipe
    _cells_by_level: dict[int, Cells] = field(default_factory=dict, init=False, repr=False)

    @property
    def backend(self) -> Backend:
        return self.maps.same[0].backend

    def cells(self, level: int) -> Cells:
        """Return the cells of `level`. They are cached, so that a student and its teacher share them."""
        if level not in self._cells_by_level:
            self._cells_by_level[level] = Cells(self.keys, level)
        return self._cells_by_level[level]


def mirror_batch(batch: Batch) -> tuple[Batch, Tensor]:
    """Return the batch with x and y swapped, and each original voxel's row in it."""
    scan_indices, x, y, z = unpack(batch.keys)
    keys, order = (scan_indices << SCAN_SHIFT | pack(y, x, z)).sort()
    feature_names = batch.recipe.features
    columns = list(range(len(feature_names)))
    for column, name in enumerate(feature_names):
        mirrored_name = {"x": "y", "y": "x", "dx": "dy", "dy": "dx"}.get(name)
        if mirrored_name is not None and mirrored_name in feature_names:
            columns[column] = feature_names.index(mirrored_name)
    features = batch.features[order][:, columns]
    maps = batch.backend.build_maps(keys)
    points = batch.points[order][:, [1, 0, 2, 3]]
    return Batch(keys, features, batch.labels[order], points, maps, batch.recipe), order.argsort()


def transform_intensity(scan: Scan, mode: Intensity) -> Scan:
    """Return the scan with its intensities kept, set to zero ("drop") or replaced by their quantiles ("rank")."""
    if mode == "drop":
        return replace(scan, intensity=np.zeros_like(scan.intensity))
    if mode == "rank":  # equal intensities get the midpoint of their ranks
        value_index_by_point = rank_keys(scan.intensity)[1]
        point_counts = np.bincount(value_index_by_point)
        quantiles = ((point_counts.cumsum() - point_counts / 2) / len(scan)).astype(np.float32)
        return replace(scan, intensity=quantiles[value_index_by_point])
    return scan


def build_voxels(keys: np.ndarray, points: Scan, recipe: Recipe) -> Voxels:
    """Return the voxels `keys` with the recipe's features. `points` has one point for each key."""
    columns = [compute_feature(name, points, recipe.voxel_size) for name in recipe.features]
    features = np.stack(columns, 1, dtype=np.float32)
    return Voxels(keys, features, points.labels, np.column_stack([points.xyz, points.intensity]))


def stack_voxels(scans: list[Voxels]) -> Voxels:
    """Concatenate single scans, writing each scan's index into its keys. Levels are kept if every scan has them."""
    levels = [scan.levels for scan in scans if scan.levels]
    return Voxels(
        np.concatenate([scan.keys | scan_index << SCAN_SHIFT for scan_index, scan in enumerate(scans)]),
        np.concatenate([scan.features for scan in scans]),
        np.concatenate([scan.labels for scan in scans]),
        np.concatenate([scan.points for scan in scans]),
        stack_levels(levels) if len(levels) == len(scans) else None,
    )
