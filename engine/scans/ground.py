"""Estimating the ground plane of a scan."""

from typing import NamedTuple

import numpy as np

MAX_TILT_DEGREES = 40.0  # from z or from -z; a steeper plane is a wall
# Lengths are in metres.
_MIN_RANGE = 2.5  # excludes the vehicle
_MAX_RANGE = 25.0
_HALF_WEIGHT_RANGE = 6.0  # weights fall steeply beyond it, since a street is flat only locally
_CELL_SIZE = 0.4  # one point of each cell votes, so that area counts and not dense snowflakes near the sensor
_INLIER_DISTANCE = 0.06
_OUTLIER_DISTANCE = 0.3
_OBJECT_HEIGHT = 1.0  # points further from a plane tell on which side of it objects stand
_CANDIDATE_COUNT = 1500
_VOTER_COUNT = 600
_MIN_CELL_COUNT = 40
_REFINEMENT_STEP_COUNT = 8


class GroundPlane(NamedTuple):
    """The plane of the points p with p @ up + height = 0."""

    up: np.ndarray  # the unit normal, toward the side on which objects stand
    height: float  # of the origin above the plane, in metres

    @property
    def tilt(self) -> float:
        """The angle between `up` and the z axis, in degrees."""
        return float(np.degrees(np.arccos(self.up[2].clip(-1, 1))))

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Return each point's signed distance above the plane."""
        return points @ self.up + self.height


def find_ground(sample: np.ndarray) -> GroundPlane | None:
    """Return the ground plane of (N, 3) points in metres around the sensor, or None if no plane has enough support.

    This is RANSAC with a score that libraries lack: a sensor sees few points under the ground, and many under a roof.
    """
    points = _subsample_by_cell(sample)
    if len(points) < _MIN_CELL_COUNT:
        return None
    weights = 1 / (1 + (np.linalg.norm(points, axis=1) / _HALF_WEIGHT_RANGE) ** 3)
    rng = np.random.default_rng(0)
    # Four triples are drawn for each candidate, since many triples span a plane that is too steep.
    weighted_sample = rng.choice(points, 12 * _CANDIDATE_COUNT, p=weights / weights.sum()).astype(np.float32)
    planes = _fit_planes(*weighted_sample.reshape(3, -1, 3))[:_CANDIDATE_COUNT]
    if not len(planes):
        return None
    uniform_sample = rng.choice(points, _VOTER_COUNT // 2)
    ground = _optimize_plane(
        points, weights, _select_best_plane(planes, weighted_sample[:_VOTER_COUNT], uniform_sample)
    )
    return ground if _is_surface(ground, points, weights) else None


def _subsample_by_cell(sample: np.ndarray) -> np.ndarray:
    """Return the first point of each grid cell between _MIN_RANGE and _MAX_RANGE."""
    ranges = np.linalg.norm(sample, axis=1)
    points = sample[(ranges > _MIN_RANGE) & (ranges < _MAX_RANGE)]
    cell_keys = np.floor((points + _MAX_RANGE) / _CELL_SIZE).astype(int) @ [1, 1 << 10, 1 << 20]
    return points[np.unique(cell_keys, return_index=True)[1]]


def _fit_planes(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return a row (unit normal with positive z, offset) for each triple of points within MAX_TILT_DEGREES of level."""
    normals = np.cross(second - first, third - first)
    lengths = np.linalg.norm(normals, axis=1)
    is_level = abs(normals[:, 2]) > lengths * np.cos(np.radians(MAX_TILT_DEGREES))
    normals = normals[is_level] / np.copysign(lengths[is_level], normals[is_level, 2])[:, None]
    return np.column_stack([normals, -(normals * first[is_level]).sum(1)])


def _select_best_plane(planes: np.ndarray, voters: np.ndarray, uniform_sample: np.ndarray) -> GroundPlane:
    """Score each plane as the ground of an upright scan and of an inverted one, and return the best."""
    normals = planes[:, :3]
    origin_heights = planes[:, 3]
    voter_heights = voters @ normals.T + origin_heights  # (voter, plane)
    below_counts = (voter_heights < -_OUTLIER_DISTANCE).sum(0)
    above_counts = (voter_heights > _OUTLIER_DISTANCE).sum(0)
    is_inlier, is_background = _classify_heights(voter_heights)
    support = is_inlier.sum(0) - is_background.sum(0)

    sample_heights = uniform_sample.astype(np.float32) @ normals.T + origin_heights
    has_objects_above = (sample_heights > _OBJECT_HEIGHT).sum(0) >= (sample_heights < -_OBJECT_HEIGHT).sum(0)
    # Beside an embankment, more points lie below the road than above it, so the origin's side counts too.
    can_be_upright = has_objects_above | (origin_heights > _OBJECT_HEIGHT)
    can_be_inverted = ~has_objects_above & (origin_heights < 0)
    upright_scores = np.where(can_be_upright, support - 2 * below_counts, -np.inf)
    inverted_scores = np.where(can_be_inverted, support - 2 * above_counts, -np.inf)
    # A ceiling scores as well as a floor, so z is assumed to point up unless the evidence against it is strong.
    is_inverted = inverted_scores.max() > 2 * max(upright_scores.max(), 0)
    plane = (-planes[inverted_scores.argmax()] if is_inverted else planes[upright_scores.argmax()]).astype(float)
    return GroundPlane(plane[:3], plane[3])


def _optimize_plane(points: np.ndarray, weights: np.ndarray, ground: GroundPlane) -> GroundPlane:
    """Refit by iteratively reweighted least squares, with Tukey's biweight of the distance to the plane."""
    for _ in range(_REFINEMENT_STEP_COUNT):
        fit_weights = weights * (1 - (ground.compute_heights(points) / (2 * _INLIER_DISTANCE)) ** 2).clip(0) ** 2
        centroid = fit_weights @ points / fit_weights.sum()
        normal = np.linalg.eigh((points - centroid).T * fit_weights @ (points - centroid))[1][:, 0]
        up = normal * np.copysign(1, normal @ ground.up)
        ground = GroundPlane(up, float(-centroid @ up))
    return ground


def _classify_heights(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the inliers, and of the background: two slabs beside the plane, together equally thick.

    A plane through snowflakes, walls or furniture has about as many background points as inliers.
    """
    distances = abs(heights)
    return distances < _INLIER_DISTANCE, abs(distances - _OUTLIER_DISTANCE) < _INLIER_DISTANCE / 2


def _is_surface(ground: GroundPlane, points: np.ndarray, weights: np.ndarray) -> bool:
    heights = ground.compute_heights(points)
    is_inlier, is_background = _classify_heights(heights)
    support = weights[is_inlier].sum()
    # A sensor's horizontal beams trace a plane through the origin on whatever they hit, so that needs more contrast.
    min_contrast = 6 if abs(ground.height) < 2 * _INLIER_DISTANCE else 2
    # Where the ground was removed, window sills and hedges line up. Such a plane has few inliers and points below it.
    below_penalty = 12 if support < 0.2 * weights.sum() else 1
    min_support = max(
        min_contrast * weights[is_background].sum(), weights[heights < -_OUTLIER_DISTANCE].sum() * below_penalty
    )
    return bool(is_inlier.sum() >= _MIN_CELL_COUNT and support > min_support)
