"""Recognising a scan in a copy that was translated, rounded to 1 cm or reordered.

A tail signature holds order statistics from both ends of each axis. A translation adds one constant to those of an
axis, and rounding to 1 cm moves each by at most 5 mm, so such a copy always matches. Different scans do not, even
from a stationary sensor: their outermost points are sparse, and range noise moves each by more than the tolerance.
"""

import numpy as np

_RANKS = np.array([0, 2, 8, 24, 64, 160])  # from each end. Checkpoints store the result, so these must not change
SIGNATURE_SHAPE = (3, 2 * len(_RANKS))  # by axis, in ascending order
TOLERANCE_METRES = 0.011  # the rounding step, plus float32 error


def compute_tail_signature(rows: np.ndarray) -> np.ndarray:
    """Return the float32 signature of `rows`, which start with x, y, z. It is all zero if there are too few rows."""
    coordinates = np.sort(np.ascontiguousarray(rows[:, :3].T))
    if len(rows) <= 2 * _RANKS[-1] or not np.isfinite(coordinates[:, [0, -1]]).all():
        return np.zeros(SIGNATURE_SHAPE, "<f4")
    return coordinates[:, [*_RANKS, *(-1 - _RANKS[::-1])]].astype("<f4")


def match_tail_signatures(signatures: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return for each of `signatures` whether it matches any of `references`. An all-zero signature matches none."""
    references = references[references.any((1, 2))]
    references = references[np.ptp(references[:, 0], axis=1).argsort()]
    reference_extents = np.ptp(references[:, 0], axis=1)
    is_match = np.zeros(len(signatures), bool)
    for index in np.flatnonzero(signatures.any((1, 2))):
        extent = np.ptp(signatures[index, 0])
        start, stop = reference_extents.searchsorted([extent - TOLERANCE_METRES, extent + TOLERANCE_METRES])
        offsets = references[start:stop] - signatures[index]
        is_match[index] = (np.ptp(offsets, axis=2) <= TOLERANCE_METRES).all(1).any()
    return is_match
