"""Augmentations: functions from a scan to a new scan, which methods compose."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from engine.classes import IGNORE
from engine.scans.scan import Scan


def rotate_and_scale(scan: Scan, angle: float, scale: float = 1.0) -> Scan:
    """Return `scan` rotated anticlockwise about the z axis by `angle` radians, and scaled about the origin."""
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = scale * np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    # einsum avoids a BLAS call, which would start a second thread pool.
    return replace(scan, xyz=np.einsum("ji,jn->in", matrix.astype(np.float32), scan.xyz.T.copy()).T.copy())


def randomize_pose(scan: Scan, rng: Generator) -> Scan:
    """Return `scan` rotated about the z axis by a uniform angle, and scaled by 0.95 to 1.05."""
    return rotate_and_scale(scan, rng.uniform(0, 2 * np.pi), rng.uniform(0.95, 1.05))


def flip_randomly(scan: Scan, rng: Generator) -> Scan:
    """Return `scan` with x and y each negated with probability 0.5."""
    xyz = scan.xyz.copy()
    for axis in np.flatnonzero(rng.random(2) < 0.5):
        xyz[:, axis] *= -1
    return replace(scan, xyz=xyz)


def jitter(scan: Scan, rng: Generator, std: float = 0.01) -> Scan:
    """Return `scan` with Gaussian noise of `std` metres, clipped at 5 `std`, added to each coordinate."""
    noise = rng.standard_normal(scan.xyz.shape, np.float32).clip(-5, 5)
    return replace(scan, xyz=scan.xyz + noise * np.float32(std))


def drop_points(scan: Scan, rng: Generator, max_drop_fraction: float = 0.2) -> Scan:
    """Return `scan` without a random fraction of its points, up to `max_drop_fraction`.

    The remaining points are shuffled, which changes the point that represents each voxel.
    """
    shuffled_rows = rng.permutation(len(scan))
    retained_count = max(1, int(len(scan) * rng.uniform(1 - max_drop_fraction, 1)))
    return scan.take(shuffled_rows[:retained_count])


def add_noise_points(scan: Scan, rng: Generator, max_point_count: int = 2000) -> Scan:
    """Return `scan` plus fewer than `max_point_count` unlabelled points, on a 1 cm lattice in its bounding box."""
    point_count = rng.integers(max_point_count)
    lower_corner = np.array([np.min(coordinates) for coordinates in scan.xyz.T])
    upper_corner = np.array([np.max(coordinates) for coordinates in scan.xyz.T])
    xyz = np.round(rng.uniform(lower_corner, upper_corner, (point_count, 3)), 2)
    intensity = rng.normal((scan.intensity.min() + scan.intensity.max()) / 2, 0.5, point_count)
    labels = np.full(point_count, IGNORE, np.uint8)
    return scan.join(Scan(xyz.astype(np.float32), intensity.astype(np.float32), labels))


def compute_sector_mask(scan: Scan, start_azimuth: float, width: float) -> np.ndarray:
    """Return the mask of the points within `width` radians anticlockwise of `start_azimuth`."""
    x, y = scan.xyz[:, 0], scan.xyz[:, 1]
    center_azimuth = start_azimuth + width / 2
    projection = x * np.float32(np.cos(center_azimuth)) + y * np.float32(np.sin(center_azimuth))
    return projection >= np.sqrt(x * x + y * y) * np.float32(np.cos(width / 2))


def crop_random_sector(scan: Scan, rng: Generator, degrees: float) -> Scan:
    """Return a sector of `scan` that is `degrees` wide.

    The sector is centred on a random point, so it is not empty even if the scan has a narrow field of view.
    """
    x, y, _ = scan.xyz[rng.integers(len(scan))]
    width = np.radians(degrees)
    return scan.take(compute_sector_mask(scan, np.arctan2(y, x) - width / 2, width))


def swap_half(scan: Scan, other: Scan, rng: Generator) -> Scan:
    """Return `scan` with a random 180-degree sector taken from `other`, or unchanged if the result would be empty."""
    start_azimuth = rng.uniform(-np.pi, 0)
    retained_half = scan.take(~compute_sector_mask(scan, start_azimuth, np.pi))
    mixed_scan = retained_half.join(other.take(compute_sector_mask(other, start_azimuth, np.pi)))
    return mixed_scan if len(mixed_scan) else scan


def mix_bands(scan: Scan, other: Scan, band_count: int) -> Scan:
    """Return alternate elevation bands of `scan` and `other`, or `scan` if the result would be empty.

    The bands divide -25 to 3 degrees of elevation equally, and the top one comes from `scan`.
    """

    def compute_odd_band_mask(source: Scan) -> np.ndarray:
        x, y, z = source.xyz.T
        fraction_from_top = (3 - np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))) / 28
        band_indices = (fraction_from_top * band_count).astype(np.int16).clip(0, band_count - 1)
        return band_indices & 1 == 1

    mixed_scan = scan.take(~compute_odd_band_mask(scan)).join(other.take(compute_odd_band_mask(other)))
    return mixed_scan if len(mixed_scan) else scan


def drop_and_jitter(scan: Scan, rng: Generator, max_jitter: float, max_drop: float) -> Scan:
    """Return `scan` without up to the fraction `max_drop` of its points, jittered by up to `max_jitter` metres."""
    return jitter(drop_points(scan, rng, max_drop), rng, rng.uniform(0, max_jitter))


def weak_view(scan: Scan, rng: Generator) -> Scan:
    """Return `scan` in a random pose. A noise-free scan is also jittered, with probability 0.5."""
    scan = randomize_pose(scan, rng)
    return jitter(scan, rng) if scan.noise_free and rng.random() < 0.5 else scan


def strong_view(scan: Scan, rng: Generator, with_jitter: bool = True) -> Scan:
    """Return `scan` in a random pose, randomly flipped, with its voxel cap scaled by 0.8 to 1.

    Dropping points, adding noise points and (if `with_jitter`) jittering are each applied with probability 0.5.
    """
    if rng.random() < 0.5:
        scan = drop_points(scan, rng)
    if rng.random() < 0.5:
        scan = add_noise_points(scan, rng)
    scan = flip_randomly(randomize_pose(scan, rng), rng)
    if with_jitter and rng.random() < 0.5:
        scan = jitter(scan, rng)
    return replace(scan, voxel_cap_fraction=rng.uniform(0.8, 1))
