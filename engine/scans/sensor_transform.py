"""Estimating a standalone scan's sensor position and up direction, and whether it resembles a street scan."""

from dataclasses import dataclass, field, replace

import numpy as np

from engine.scans.formats.points import Pose
from engine.scans.ground import GroundPlane, find_ground
from engine.scans.scan import DEFAULT_SENSOR_HEIGHT

TILT_TOLERANCE_DEGREES = 3.0  # camber and suspension tilt the ground this much in training scans too
ONE_SIDED_TILT_TOLERANCE_DEGREES = 8.0  # a scan of one side of the street may see little but the sloping verge
_ONE_SIDED_CENTRE_DISTANCE = 4.0  # metres from the origin to the median point, from which a scan is one-sided
_MEDIAN_SAMPLE_SIZE = 4000  # points
_TILT_STEP_DEGREES = 0.25  # angles are rounded to it, so that a file format's rounding does not change the rotation


@dataclass(frozen=True)
class SensorTransform:
    """The transform from a file's coordinates to the sensor frame: metres around the sensor, with z up."""

    metres_per_unit: float
    rotation: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))  # the sensor, in metres along the file's axes
    height: float | None = None  # of the sensor above the ground plane, if one was found
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def apply(self, xyz: np.ndarray) -> np.ndarray:
        """Return `xyz` in the sensor frame, as float32. The identity transform preserves float32 values exactly."""
        if self.metres_per_unit != 1 or self.origin.any():
            xyz = xyz.astype(float) * self.metres_per_unit - self.origin  # map coordinates need float64
        xyz = xyz.astype(np.float32)
        return xyz if (self.rotation == np.eye(3)).all() else xyz @ self.rotation.T.astype(np.float32)

    def apply_inverse(self, xyz: np.ndarray) -> np.ndarray:
        """Return sensor-frame `xyz` in the file's coordinates."""
        return (xyz @ self.rotation + self.origin) / self.metres_per_unit

    def move_origin(self, position: np.ndarray) -> "SensorTransform":
        """Return a transform with the sensor at `position`, which is in this transform's sensor frame."""
        return replace(self, origin=self.origin + position @ self.rotation)


def estimate_transform(
    sample: np.ndarray, initial: SensorTransform, pose: Pose | None, sensor_height: float | None, level: bool
) -> SensorTransform:
    """Return the transform to the sensor frame for `sample`, which is rows of a file.

    `initial` holds the file's unit and up axis, and `pose` is the one that the file states. `sensor_height` and `level`
    are the user's options.
    """
    transform = _apply_pose(sample, initial, pose) if pose else initial
    points = (sample * transform.metres_per_unit - transform.origin) @ transform.rotation.T
    centre, radius = compute_centre_and_radius(points)
    centre_distance = np.linalg.norm(centre)
    is_map_frame = centre_distance > max(10 * radius, 60) or (centre_distance > 5 and _is_dense_around(centre, points))
    if is_map_frame:
        height = DEFAULT_SENSOR_HEIGHT if sensor_height is None else sensor_height
        transform = _estimate_sensor_position(sample, transform.move_origin(np.rint(centre)), height)
    ground = find_ground(transform.apply(sample))
    if ground is None:
        return transform
    transform = replace(transform, height=ground.height)
    is_centred = is_map_frame or centre_distance < _ONE_SIDED_CENTRE_DISTANCE
    if ground.tilt <= (TILT_TOLERANCE_DEGREES if is_centred else ONE_SIDED_TILT_TOLERANCE_DEGREES):
        return transform
    if level:
        return _rotate_to_level(transform, ground)
    return replace(transform, notes=(*transform.notes, f"Its ground is left tilted by {ground.tilt:.0f} degrees."))


def _apply_pose(sample: np.ndarray, initial: SensorTransform, pose: Pose) -> SensorTransform:
    """Apply `pose` if the points are in the map frame. Some tools state a pose and leave them in the sensor frame."""
    centre, radius = compute_centre_and_radius(sample * initial.metres_per_unit)
    position = pose.position * initial.metres_per_unit
    if np.linalg.norm(centre - position) > np.linalg.norm(centre) + radius:
        return initial
    note = (
        f"It is in a map's frame, so its VIEWPOINT, {_format_point(pose.position)}, is taken as the sensor's position."
    )
    transform = replace(initial, rotation=initial.rotation @ pose.rotation.T, origin=position, notes=(note,))
    # A sensor that is mounted on its side has no ground below it in its own frame, so the map's z axis is used.
    return transform if find_ground(transform.apply(sample)) else replace(transform, rotation=initial.rotation)


def _is_dense_around(centre: np.ndarray, points: np.ndarray) -> bool:
    """Return whether point density falls with distance from `centre` much more clearly than from the origin."""
    cell_keys = np.floor(points.clip(-1e5, 1e5) / 2).astype(np.int64) @ [1, 1 << 20, 1 << 40]  # cells of 2 m
    _, first_indexes, counts = np.unique(cell_keys, return_index=True, return_counts=True)
    if len(counts) < 50:
        return False
    distances = [np.linalg.norm(points[first_indexes] - position, axis=1) + 3 for position in (0, centre)]
    covariance = np.cov(np.log([counts, *distances]), aweights=np.sqrt(counts))
    _, origin_correlation, centre_correlation = covariance[0] / np.sqrt(covariance[0, 0] * covariance.diagonal())
    return bool(centre_correlation < origin_correlation - 0.25)


def _estimate_sensor_position(sample: np.ndarray, centred: SensorTransform, height: float) -> SensorTransform:
    """Move the origin of `centred`, which is at the median point, to `height` metres above the ground."""
    points = centred.apply(sample)
    ground = find_ground(points) or GroundPlane(np.array([0, 0, 1.0]), -float(np.percentile(points[:, 2], 10)))
    transform = centred.move_origin(np.round((height - ground.height) * ground.up, 1))
    warning = (
        "Its points are far from its origin and it states no sensor position, so that is guessed: "
        f"{_format_point(transform.origin / transform.metres_per_unit)}. "
        "A scan in its sensor's frame gets better labels."
    )
    return replace(transform, notes=(), warnings=(warning,))


def _rotate_to_level(transform: SensorTransform, ground: GroundPlane) -> SensorTransform:
    """Make `ground` horizontal by a roll and then a pitch, which keeps x pointing forward."""
    x, y, z = ground.up
    angles = np.degrees([np.arctan2(y, z), np.arctan2(-x, np.hypot(y, z))])
    roll, pitch = np.radians(np.rint(angles / _TILT_STEP_DEGREES) * _TILT_STEP_DEGREES)
    about_x = np.array([[1, 0, 0], [0, np.cos(roll), -np.sin(roll)], [0, np.sin(roll), np.cos(roll)]])
    about_y = np.array([[np.cos(pitch), 0, np.sin(pitch)], [0, 1, 0], [-np.sin(pitch), 0, np.cos(pitch)]])
    rotated = replace(transform, rotation=about_y @ about_x @ transform.rotation)
    if z < 0:
        warning = "Its z points down, so it was turned over. If that is wrong, pass --no-level."
        return replace(rotated, warnings=(*rotated.warnings, warning))
    note = f"Its ground is tilted by {ground.tilt:.0f} degrees, so it is levelled."
    return replace(rotated, notes=(*rotated.notes, note))


def _format_point(point: np.ndarray) -> str:
    return ", ".join(f"{value:.1f}" for value in point)


def subsample_rows(rows: np.ndarray, max_count: int = 60_000) -> np.ndarray:
    """Return a strided view of at most `max_count` rows. The stride is odd, so no even beam count divides it."""
    return rows[:: len(rows) // max_count * 2 + 1]


def compute_centre_and_radius(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the median point and the median distance from it.

    For a spinning sensor, the centre is near the sensor and the radius is about 10 m.
    """
    points = subsample_rows(sample, _MEDIAN_SAMPLE_SIZE)
    centre = np.median(points, 0)
    return centre, float(np.median(np.linalg.norm(points - centre, axis=1)))


def describe_scene_anomaly(sample: np.ndarray, point_count: int, height: float | None) -> str | None:
    """Return a clause that says how a scan differs from the street scans that models train on, or None.

    `sample` is in the sensor frame, and `height` is the origin's height above the ground, if that is known.
    """
    _, radius = compute_centre_and_radius(sample)
    extents = np.subtract(*np.percentile(subsample_rows(sample, _MEDIAN_SAMPLE_SIZE), [90, 10], axis=0))
    if radius > 80:
        return f"half of it is over {radius:,.0f} m from its middle, as if it were aerial or not in metres"
    if np.linalg.norm(extents) < 4:
        return f"it is only {np.linalg.norm(extents):.1f} m across, like a single object"
    if point_count < 2500:
        return f"it has only {point_count:,} points, and a street scan has tens of thousands"
    if extents[2] > 3 * extents[:2].min():
        return f"it is flattest along {'xy'[extents[:2].argmin()]}, so z may not be its up axis"
    if height is None:
        return (
            "no ground was found, so it is neither levelled nor moved. Check --up and --units, or pass --sensor-height"
        )
    if height < -0.6:
        return f"its ground is {-height:.1f} m above its origin, as if z pointed down"
    if height > 4:
        return f"its origin is {height:.1f} m above the ground, as if it were on a mast or not in metres"
    return None
