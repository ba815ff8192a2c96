"""Estimation of each point's ring (laser), for files without a ring field."""

from itertools import pairwise

import numpy as np

from engine.scans.scan import Scan

_BIN_DEGREES = 0.04
_MIN_RING_COUNT = 16


def get_ring_indices(scan: Scan) -> np.ndarray:
    """Return each point's ring, recorded or else estimated. Rings count from 0 by elevation, upward or downward."""
    if scan.rings is not None:
        return scan.rings
    x, y, z = scan.xyz.T
    elevation = np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))
    # KITTI stores ring after ring, each starting straight ahead. Its lasers are off-centre, so elevations overlap.
    azimuth_fraction = 0.5 * (1 - np.arctan2(y, -x) / np.pi)
    is_ring_start = (azimuth_fraction[:-1] > 0.8) & (azimuth_fraction[1:] < 0.2)
    if is_ring_start.sum() + 1 >= _MIN_RING_COUNT and np.abs(np.diff(elevation)).mean() < 0.1:
        max_ring_index = 63 if is_ring_start.sum() < 96 else 127
        return np.minimum(np.append(0, is_ring_start.cumsum()), max_ring_index)
    return _cluster_by_elevation(elevation)


def _cluster_by_elevation(elevation: np.ndarray) -> np.ndarray:
    """Split at the deep minima of the elevation histogram, or at 64 quantiles if motion has blurred the minima."""
    bin_indices = ((elevation + 90) / _BIN_DEGREES).astype(np.intp)
    counts = np.convolve(np.bincount(bin_indices, minlength=bin_indices.max() + 4), [1, 2, 1], "same")
    window_maxima = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 2), 5).max(1)
    peaks = np.flatnonzero((counts == window_maxima) & (counts > counts.max() / 50))
    boundaries = []
    for left_peak, right_peak in pairwise(peaks):
        minimum_index = left_peak + counts[left_peak:right_peak].argmin()
        if counts[minimum_index] < min(counts[left_peak], counts[right_peak]) / 5:
            boundaries.append(minimum_index)
    if len(boundaries) + 1 < _MIN_RING_COUNT:
        boundaries = list(np.searchsorted(counts.cumsum(), np.arange(1, 64) / 64 * counts.sum()))
    return np.searchsorted(boundaries, np.arange(len(counts)))[bin_indices]
