"""Finding the objects in labelled scans, and counting their points at each strength of a weather effect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engine.classes import THING_GROUPS, ClassSet
from engine.datasets.base import Frame
from engine.models.segmenter import Segmenter, segment_scans
from engine.scans.scan import Scan
from engine.scoring.evaluation import EvaluationPass, iter_passes
from engine.scoring.objects import MIN_POINTS, ObjectCounts, list_strength_conditions
from engine.weather import WEATHER
from engine.weather.base import Weathered
from engine.weather.condition import ALL, Condition

LINK_METRES = {"people": 0.5, "vehicles": 1.0, "things": 0.5}  # points this close in x and y are in one cluster
_CELL_METRES = 0.1  # points are merged into grid cells before clustering, since a near car has thousands


class _Instance(NamedTuple):
    point_indices: np.ndarray
    is_clustered: bool


@dataclass
class _ScanObjects:
    """The objects of one clear scan."""

    point_indices: np.ndarray  # the points that belong to an object
    object_indices: np.ndarray  # the object of each of those points
    group_index: np.ndarray  # (object,), as are the next two. See ObjectCounts
    distance: np.ndarray
    is_clustered: np.ndarray
    # ([remaining points, true positives], object)
    counts_by_condition: dict[Condition, np.ndarray] = field(default_factory=dict)


def sample_frames_evenly(frames: list[Frame], max_count: int) -> list[Frame]:
    """Return up to `max_count` evenly spaced frames, since neighbouring scans show the same objects."""
    indices = np.linspace(0, len(frames) - 1, min(max_count, len(frames))).round().astype(int)
    return [frames[index] for index in indices]


def count_objects(
    segmenter: Segmenter, frames: list[Frame], effects: tuple[str, ...], on_pass: Callable[[], None] = lambda: None
) -> dict[str, ObjectCounts]:
    """Segment `frames` in clear air and at every strength of `effects`, and return the counts of each effect.

    `on_pass` is called after each scan in each condition.
    """
    passes = iter_passes(frames, [condition for effect in effects for condition in list_strength_conditions(effect)])
    objects_by_scan: list[_ScanObjects] = []
    for scan_pass, scan, prediction in segment_scans(segmenter, passes, EvaluationPass.load):
        if scan_pass.weathered is None:  # the first pass of each frame
            objects_by_scan.append(_find_objects(scan, scan_pass.reader.frame.read_raw().raw_labels))
        objects = objects_by_scan[-1]
        predicted_groups = _build_group_lookup(scan.classes)[prediction.labels]
        objects.counts_by_condition[scan_pass.condition] = _count_points(objects, scan_pass.weathered, predicted_groups)
        on_pass()
    return {effect: _merge_counts(objects_by_scan, frames, effect) for effect in effects}


def _build_group_lookup(classes: ClassSet) -> np.ndarray:
    """Return for each uint8 class index the index of its group in THING_GROUPS, or -1."""
    lookup = np.full(256, -1, np.int8)
    for group_index, group in enumerate(THING_GROUPS):
        lookup[classes.get_group_indices(group)] = group_index
    return lookup


def _find_objects(scan: Scan, raw_labels: np.ndarray) -> _ScanObjects:
    """Return the instances that have at least MIN_POINTS points."""
    instances = [
        instance for instance in _iter_instances(scan, raw_labels) if len(instance.point_indices) >= MIN_POINTS
    ]
    indices_by_object = [instance.point_indices for instance in instances]
    ranges = scan.compute_ranges()
    return _ScanObjects(
        point_indices=np.concatenate([np.zeros(0, int), *indices_by_object]),
        object_indices=np.repeat(np.arange(len(instances)), [len(indices) for indices in indices_by_object]),
        group_index=_build_group_lookup(scan.classes)[scan.labels[[indices[0] for indices in indices_by_object]]],
        distance=np.array([np.median(ranges[indices]) for indices in indices_by_object], np.float32),
        is_clustered=np.array([instance.is_clustered for instance in instances], bool),
    )


def _iter_instances(scan: Scan, raw_labels: np.ndarray) -> Iterator[_Instance]:
    """Yield for each class of THING_GROUPS its labelled instances, and then the clusters of its other points."""
    for group in THING_GROUPS:
        for class_index in scan.classes.get_group_indices(group):
            point_indices = np.flatnonzero(scan.labels == class_index)
            raw_ids = raw_labels[point_indices]
            has_instance_id = (raw_ids >> 16) > 0
            for raw_id in np.unique(raw_ids[has_instance_id]):
                yield _Instance(point_indices[raw_ids == raw_id], is_clustered=False)
            if (~has_instance_id).sum() < MIN_POINTS:
                continue
            # A cluster that touches a labelled instance is a fragment of it, not another object.
            cluster_ids = _cluster_points(scan.xyz[point_indices], group)
            for cluster_id in np.setdiff1d(cluster_ids, cluster_ids[has_instance_id]):
                yield _Instance(point_indices[cluster_ids == cluster_id], is_clustered=True)


def _cluster_points(xyz: np.ndarray, group: str) -> np.ndarray:
    """Return each point's cluster id, by single linkage in x and y.

    z is left out, since the rings on a far object are further apart than the object is from its neighbours.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import, and most datasets have instance ids
    from scipy.spatial import KDTree

    cells, cell_indices = np.unique(np.rint(xyz[:, :2] / _CELL_METRES), axis=0, return_inverse=True)
    tree = KDTree(cells)
    adjacency = tree.sparse_distance_matrix(tree, LINK_METRES[group] / _CELL_METRES, output_type="coo_matrix")
    return connected_components(adjacency, directed=False)[1][cell_indices]


def _count_points(objects: _ScanObjects, weathered: Weathered | None, predicted_groups: np.ndarray) -> np.ndarray:
    """Return ([remaining points, true positives], object). `predicted_groups` excludes the lost points."""
    point_indices = objects.point_indices
    object_indices = objects.object_indices
    if weathered:
        is_remaining = ~weathered.removed_mask[point_indices]
        weathered_indices = np.cumsum(~weathered.lost) - 1
        point_indices = weathered_indices[point_indices[is_remaining]]
        object_indices = object_indices[is_remaining]
    is_correct = predicted_groups[point_indices] == objects.group_index[object_indices]
    object_count = len(objects.group_index)
    remaining_points = np.bincount(object_indices, minlength=object_count)
    true_positives = np.bincount(object_indices[is_correct], minlength=object_count)
    return np.array([remaining_points, true_positives], np.int32)


def _merge_counts(objects_by_scan: list[_ScanObjects], frames: list[Frame], effect: str) -> ObjectCounts:
    conditions = [ALL, *list_strength_conditions(effect)]
    counts_by_scan = [
        np.stack([objects.counts_by_condition[condition] for condition in conditions], -1)
        for objects in objects_by_scan
    ]
    remaining_points, true_positives = np.concatenate(counts_by_scan, 1)
    object_counts = [len(objects.group_index) for objects in objects_by_scan]
    return ObjectCounts(
        strengths=np.array(WEATHER[effect].slider_strengths, float),
        block_keys=np.array([frame.block_key for frame in frames]),
        scan_index=np.repeat(np.arange(len(objects_by_scan)), object_counts),
        group_index=np.concatenate([objects.group_index for objects in objects_by_scan]),
        distance=np.concatenate([objects.distance for objects in objects_by_scan]),
        is_clustered=np.concatenate([objects.is_clustered for objects in objects_by_scan]),
        remaining_points=remaining_points,
        true_positives=true_positives,
    )
