"""One sensor calibration for a whole drive. Estimated for each sweep, it would vary, and the labels with it."""

from statistics import median_low
from typing import NamedTuple

import numpy as np

from engine.scans.sensor_transform import SensorTransform

# How much slopes and suspension move the ground under one sensor.
_HEIGHT_TOLERANCE_METRES = 0.3
_TILT_TOLERANCE_DEGREES = 5.0
_MAX_DISTANCE = 2  # caps the influence of an outlier on the median calibration


class SensorCalibration(NamedTuple):
    """A sensor's mounting and intensity scale."""

    transform: SensorTransform
    intensity_scale: float | None
    layout: str  # `Points.layout` of the scans that it applies to
    is_single_sensor: bool = False  # true for a recording's topic; a directory may hold scans of several sensors

    def resolve_intensity_scale(self, inferred_scale: float) -> float:
        """Return the calibrated scale, or `inferred_scale` if there is none or the scan is from another sensor.

        A bright sweep can appear to have a wider integer scale, but a 0-1 scale is never mistaken for an integer one.
        """
        scale = self.intensity_scale
        if scale and (self.is_single_sensor or (scale > 1) == (inferred_scale > 1)):
            return scale
        return inferred_scale

    def compute_distance(self, other: SensorTransform) -> float:
        """Return the difference in height or tilt, in tolerances: under 1, `other` could be the same sensor.

        It is infinite for a scan in a map frame or in another unit, and 0 if either has no ground plane.
        """
        transform = self.transform
        if other.origin.any() or other.metres_per_unit != transform.metres_per_unit:
            return np.inf
        if other.height is None or transform.height is None:
            return 0
        tilt_degrees = np.degrees(np.arccos(np.clip(transform.rotation[2] @ other.rotation[2], -1, 1)))
        height_difference = abs(transform.height - other.height)
        return max(height_difference / _HEIGHT_TOLERANCE_METRES, tilt_degrees / _TILT_TOLERANCE_DEGREES)


def select_median_calibration(samples: list[SensorCalibration], is_single_sensor: bool) -> SensorCalibration | None:
    """Return the sample with the smallest total distance to the others, with their median intensity scale.

    Returns None if at least half of `samples` are in a map frame, in which the sensor moves.
    """
    sensor_frame_samples = [sample for sample in samples if not sample.transform.origin.any()]
    if 2 * len(sensor_frame_samples) <= len(samples):
        return None
    samples_with_ground = [sample for sample in sensor_frame_samples if sample.transform.height is not None]
    candidates = samples_with_ground or sensor_frame_samples

    def sum_distances(candidate: SensorCalibration) -> float:
        return sum(min(candidate.compute_distance(other.transform), _MAX_DISTANCE) for other in candidates)

    median = min(candidates, key=sum_distances)
    scales = [
        sample.intensity_scale
        for sample in sensor_frame_samples
        if sample.intensity_scale and sample.layout == median.layout
    ]
    return median._replace(intensity_scale=median_low(scales) if scales else None, is_single_sensor=is_single_sensor)
