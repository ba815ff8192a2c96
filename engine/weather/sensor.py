"""The sensor model that all weather uses: how much an echo can be attenuated before its point is lost."""

import numpy as np

from engine.scans.scan import Scan
from engine.weather.pointwise_rng import PointwiseRng

MEDIAN_REFLECTIVITY = 0.3  # assumed for every scan
MIN_REFLECTIVITY = 0.02  # black paint; an intensity of zero results from rounding
LOG_REFLECTIVITY_STD = 0.9  # for a scan without intensity
REFERENCE_REFLECTIVITY = 0.1  # of the surface that a sensor just detects at `Scan.reach`
MAX_RESOLVED_TRANSMISSION = 0.99  # an 8-bit intensity cannot resolve less attenuation


def estimate_reflectivity(scan: Scan, point_rng: PointwiseRng) -> np.ndarray:
    """Return each point's reflectivity, sampled from a log-normal distribution if the scan has no intensity.

    Intensities are normalised by their median, since sensors' calibrations differ by a factor of ten.
    """
    intensity_sample = scan.intensity[:: len(scan) // 8000 * 2 + 1]
    positive_intensities = intensity_sample[intensity_sample > 0]
    if not positive_intensities.size:
        return MEDIAN_REFLECTIVITY * np.exp(LOG_REFLECTIVITY_STD * point_rng.sample_normal())
    return scan.intensity * np.float32(MEDIAN_REFLECTIVITY / np.median(positive_intensities))


def compute_detection_margin(scan: Scan, ranges: np.ndarray, point_rng: PointwiseRng) -> np.ndarray:
    """Return the ratio of each echo's power to the sensor's detection threshold, which is at least 1."""
    reflectivity = np.maximum(estimate_reflectivity(scan, point_rng), MIN_REFLECTIVITY)
    echo_power = reflectivity / np.maximum(ranges * ranges, 0.01)
    # Every point was detected, so one whose intensity implies otherwise gets a margin between 1 and 2.
    return np.maximum(echo_power * (scan.reach**2 / REFERENCE_REFLECTIVITY), 1 + point_rng.sample_uniform())


def attenuate_intensity(scan: Scan, transmission: np.ndarray) -> np.ndarray:
    """Return the intensities under round-trip `transmission`, for a sensor that does not compensate for it."""
    return np.where(transmission < MAX_RESOLVED_TRANSMISSION, scan.intensity * transmission, scan.intensity)
