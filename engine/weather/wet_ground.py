"""Wet ground, after Hahner et al. (2022): a film of water reflects grazing beams away from the sensor."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from engine.scans.scan import Scan
from engine.weather.base import EffectNotApplicableError, Weathered, build_weathered
from engine.weather.pointwise_rng import PointwiseRng
from engine.weather.sensor import attenuate_intensity, compute_detection_margin

WATER_REFRACTIVE_INDEX = 1.33
TREAD_DEPTH_MM = 1.2  # the water depth at which the road's texture is fully covered
MAX_GROUND_DISTANCE = 0.25  # metres from the ground plane
MIN_GROUND_FRACTION = 0.02  # of a scan's points


def compute_film_transmission(cos_incidence: np.ndarray) -> np.ndarray:
    """Return the fraction of a dry surface's echo that returns through a water film, for p-polarised light.

    Of the two polarisations, this one is transmitted more.
    """
    n = WATER_REFRACTIVE_INDEX
    cos_refraction = np.sqrt(1 - (1 - cos_incidence**2) / n**2)
    reflectance = ((n * cos_incidence - cos_refraction) / (n * cos_incidence + cos_refraction)) ** 2
    # The reflectance applies on entry and on exit, and refraction spreads the exiting light by n squared.
    return (1 - reflectance) ** 2 / n**2


def simulate_wet_ground(scan: Scan, water_mm: float, rng: Generator) -> Weathered:
    """Return `scan` with its ground points attenuated by `water_mm` of water, without those that become undetectable.

    Raises EffectNotApplicableError if under MIN_GROUND_FRACTION of the points lie on a plane below the sensor.
    """
    slope_x, slope_y, ground_z = _fit_ground_plane(scan.xyz)
    x, y, z = scan.xyz.T
    levelled_z = z - slope_x * x - slope_y * y
    ground_rows = np.flatnonzero((np.abs(levelled_z - ground_z) < MAX_GROUND_DISTANCE) & (levelled_z < -0.01))
    if len(ground_rows) < MIN_GROUND_FRACTION * len(scan):
        raise EffectNotApplicableError
    ranges = scan.compute_ranges()
    normal_length = float(np.linalg.norm([slope_x, slope_y, 1]))
    cos_incidence = np.minimum(-levelled_z[ground_rows] / ranges[ground_rows] / normal_length, 1)
    covered_fraction = min(water_mm / TREAD_DEPTH_MM, 1)
    transmission = np.ones(len(scan), np.float32)
    transmission[ground_rows] -= covered_fraction * (1 - compute_film_transmission(cos_incidence))
    lost_mask = compute_detection_margin(scan, ranges, PointwiseRng(scan, rng)) * transmission < 1
    return build_weathered(replace(scan, intensity=attenuate_intensity(scan, transmission)), lost_mask)


def _fit_ground_plane(xyz: np.ndarray) -> list[float]:
    """Return [a, b, c] of z = a x + b y + c, refined iteratively from the most frequent height below the sensor."""
    x, y, z = xyz[:: len(xyz) // 4000 + 1].T
    counts, bin_edges = np.histogram(z, 30, (-3.5, -0.5))
    plane = np.array([0, 0, bin_edges[counts.argmax()] + 0.05])
    design_matrix = np.stack([x, y, np.ones_like(x)], 1)
    for tolerance in (0.3, 0.2, 0.15):
        is_inlier = np.abs((design_matrix * plane).sum(1) - z) < tolerance
        if is_inlier.sum() >= 3:
            plane = np.linalg.lstsq(design_matrix[is_inlier], z[is_inlier])[0]
    return plane.tolist()
