"""`Scan`, the labelled point cloud that datasets, weather and models exchange."""

from dataclasses import dataclass, field, replace

import numpy as np

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.npz import decode_npz, encode_npz

DEFAULT_SENSOR_HEIGHT = 1.73  # metres from the ground to KITTI's sensor, and to the simulator's
DEFAULT_REACH = 50.0  # metres; that of a Velodyne HDL-64E
MIN_SENSOR_HEIGHT = 0.7  # metres above the ground
HEIGHT_TOLERANCE = 0.25  # metres; slopes and suspension move the ground this much in training scans too


def estimate_sensor_z(origin_height: float | None) -> float:
    """Return the sensor's height above an origin that is `origin_height` metres above the ground.

    An origin below MIN_SENSOR_HEIGHT is a vehicle's, whose sensor is assumed to be at DEFAULT_SENSOR_HEIGHT.
    """
    if origin_height is not None and origin_height < MIN_SENSOR_HEIGHT:
        return round(DEFAULT_SENSOR_HEIGHT - origin_height, 1)
    return 0.0


@dataclass(frozen=True)
class Scan:
    """One sweep of a LiDAR, with the sensor at the origin: x forward, y left, z up."""

    xyz: np.ndarray  # (N, 3) float32, metres
    intensity: np.ndarray  # (N,) float32, 0-1
    labels: np.ndarray  # (N,) uint8 class numbers, or IGNORE
    rings: np.ndarray | None = None  # (N,) uint8 laser numbers in order of elevation, if they are known
    noise_free: bool = False  # rendered with exact ranges, as SynLiDAR is
    voxel_cap_fraction: float = 1.0  # the fraction of the recipe's voxel cap that this scan may use in training
    classes: ClassSet = field(default=SEMANTIC_KITTI, repr=False)
    height: float | None = None  # of the origin above the ground, if its dataset states it
    reach: float = DEFAULT_REACH  # the range in metres at which the sensor just detects a surface of 10% reflectivity

    def __len__(self) -> int:
        return len(self.xyz)

    def to_bytes(self) -> bytes:
        """Return an .npz archive of `xyz`, `intensity` and `labels`. The other fields are not serialised."""
        return encode_npz({"xyz": self.xyz, "intensity": self.intensity, "labels": self.labels})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scan":
        """Return the scan that `to_bytes` serialised."""
        return cls(**decode_npz(data))

    def compute_ranges(self) -> np.ndarray:
        """Return each point's distance from the origin, in metres."""
        x, y, z = self.xyz.T
        return np.sqrt(x * x + y * y + z * z)

    def translate(self, metres: tuple[float, float, float]) -> "Scan":
        """Return a copy with `metres` added to each point."""
        return replace(self, xyz=self.xyz + np.array(metres, np.float32))

    def normalize_height(self) -> "Scan":
        """Return the scan with its ground DEFAULT_SENSOR_HEIGHT below the origin, where Squall's networks expect it.

        The scan is unchanged if `height` is None or is within HEIGHT_TOLERANCE of that.
        """
        if self.height is None or abs(self.height - DEFAULT_SENSOR_HEIGHT) <= HEIGHT_TOLERANCE:
            return self
        return replace(self.translate((0, 0, round(self.height - DEFAULT_SENSOR_HEIGHT, 2))), height=None)

    def take(self, rows: np.ndarray) -> "Scan":
        """Return the points at `rows`, which is a boolean mask or an array of indices."""
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        rings = None if self.rings is None else self.rings[rows]
        return replace(
            self, xyz=self.xyz.take(rows, 0), intensity=self.intensity[rows], labels=self.labels[rows], rings=rings
        )

    def join(self, *others: "Scan") -> "Scan":
        """Return this scan's points followed by those of `others`, with this scan's metadata and no rings."""
        scans = (self, *others)
        return replace(
            self,
            xyz=np.concatenate([scan.xyz for scan in scans]),
            intensity=np.concatenate([scan.intensity for scan in scans]),
            labels=np.concatenate([scan.labels for scan in scans]),
            rings=None,
        )
