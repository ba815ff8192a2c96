"""Random numbers that are keyed by a point's coordinates."""

import numpy as np
from numpy.random import Generator

from engine.scans.scan import Scan

_ALL_ROWS = slice(None)


class PointwiseRng:
    """Samples one number per point by hashing its coordinates with a salt drawn from `rng`.

    Duplicate rows, which are returns of one beam, get the same numbers. An effect makes the same sequence of calls at
    every strength, so a point's numbers do not depend on the strength.
    """

    def __init__(self, scan: Scan, rng: Generator) -> None:
        x, y, z = np.ascontiguousarray(scan.xyz, np.float32).view(np.uint32).T
        self._point_hashes = _mix_bits(_mix_bits(x.copy()) ^ y) ^ z
        self._rng = rng

    def deduplicate_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the first of `rows` for each distinct point, ordered by hash."""
        return rows[np.unique(self._point_hashes[rows], return_index=True)[1]]

    def sample_uniform(self, rows: np.ndarray | slice = _ALL_ROWS) -> np.ndarray:
        """Return a float32 in the open interval (0, 1) for each of `rows`."""
        bits = _mix_bits(self._point_hashes[rows] ^ self._rng.integers(2**32, dtype=np.uint32))
        return (bits >> 8 | 1).astype(np.float32) * np.float32(2**-24)

    def sample_normal(self, rows: np.ndarray | slice = _ALL_ROWS) -> np.ndarray:
        """Return a standard normal float32 for each of `rows`, by the Box-Muller transform."""
        radius = np.sqrt(-2 * np.log(self.sample_uniform(rows)))
        return radius * np.cos(np.float32(2 * np.pi) * self.sample_uniform(rows))


def _mix_bits(bits: np.ndarray) -> np.ndarray:
    """Overwrite `bits` with an integer hash of each element, and return it."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits ^= bits >> shift
        bits *= np.uint32(factor)
    return bits
