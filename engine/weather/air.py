"""Fog, rain and snow: the air attenuates every echo, and drops and flakes cause false returns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from engine.scans.scan import Scan
from engine.weather.base import Weathered, build_weathered
from engine.weather.pointwise_rng import PointwiseRng
from engine.weather.sensor import attenuate_intensity, compute_detection_margin


class Precipitation(NamedTuple):
    """The optical parameters of rain or snow."""

    extinction: float  # per metre, per mm/h
    surface_ranges: tuple[float, ...]  # metres
    detection_rates: tuple[float, ...]  # mean particles detected per beam and mm/h, at each of `surface_ranges`
    median_particle_range: float  # metres; the ranges of detected particles are log-normal
    log_range_std: float


# Linnhoff et al. (2022) measured these outdoors with a VLP-16, which has no false returns in fog.
FOG_EXTINCTION = 3.0  # the extinction per metre times the visibility in metres
RAIN = Precipitation(7.677e-5, (0,), (0.000169,), float(np.exp(1.362)), 0.784)
# Measured on WADS, assuming a snowfall of 3 mm/h. A flake is detected mostly where the echo behind it is weak.
# The extinction is not measured: it follows from Gunn and Marshall's flake sizes at that rate.
SNOW = Precipitation(0.0009, (15, 22, 27, 35, 48, 75), (0.0013, 0.004, 0.007, 0.024, 0.06, 0.17), 6.7, 0.35)


def simulate_fog(scan: Scan, visibility: float, rng: Generator) -> Weathered:
    """Return `scan` attenuated by fog with `visibility` metres, without the points that become undetectable."""
    ranges = scan.compute_ranges()
    transmission = np.exp(np.float32(-2 * FOG_EXTINCTION / visibility) * ranges)
    lost_mask = compute_detection_margin(scan, ranges, PointwiseRng(scan, rng)) * transmission < 1
    return build_weathered(replace(scan, intensity=attenuate_intensity(scan, transmission)), lost_mask)


def simulate_precipitation(precipitation: Precipitation, scan: Scan, mm_per_hour: float, rng: Generator) -> Weathered:
    """Return `scan` in rain or snow of `mm_per_hour`.

    Each point has two thresholds in mm/h: above one it is undetectable, and above the other its beam detects a
    particle. The lower threshold decides whether it is lost or becomes a false return.
    """
    point_rng = PointwiseRng(scan, rng)
    ranges = scan.compute_ranges()
    optical_depth = np.float32(2 * precipitation.extinction) * np.maximum(ranges, 0.01)  # round trip, per mm/h
    loss_threshold = np.log(compute_detection_margin(scan, ranges, point_rng)) / optical_depth
    detection_rates = np.interp(ranges, precipitation.surface_ranges, precipitation.detection_rates).astype(np.float32)
    particle_threshold = -np.log(point_rng.sample_uniform()) / detection_rates

    candidate_rows = np.flatnonzero(particle_threshold < np.minimum(loss_threshold, mm_per_hour))
    # A sensor that stores two returns per beam still reports the surface as the second.
    candidate_rows = point_rng.deduplicate_rows(candidate_rows)
    particle_ranges = precipitation.median_particle_range * np.exp(
        precipitation.log_range_std * point_rng.sample_normal(candidate_rows)
    )
    is_before_surface = particle_ranges < ranges[candidate_rows]
    false_return_rows = candidate_rows[is_before_surface]

    xyz = scan.xyz.copy()
    xyz[false_return_rows] *= (particle_ranges[is_before_surface] / ranges[false_return_rows])[:, None]
    intensity = attenuate_intensity(scan, np.exp(-mm_per_hour * optical_depth))
    intensity[false_return_rows] = 0  # as for 97-99% of the flakes in WADS
    false_return_mask = np.zeros(len(scan), bool)
    false_return_mask[false_return_rows] = True
    lost_mask = (loss_threshold < mm_per_hour) & ~false_return_mask
    return build_weathered(replace(scan, xyz=xyz, intensity=intensity), lost_mask, false_return_mask)
