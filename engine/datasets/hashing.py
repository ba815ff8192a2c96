"""Hashes of scan files. Checkpoints and the database store the results, so they must not change."""

import hashlib
from pathlib import Path

import numpy as np
import xxhash

from engine.datasets.base import MINHASH_SIZE
from engine.datasets.tail_signatures import compute_tail_signature

DIGEST_BYTES = 16
_SAMPLE_BYTES = 1024
# Different scans have identical points on the ego vehicle, and simulated scans on their flat ground. These limits,
# in metres, exclude both from the MinHash signature.
_MIN_HORIZONTAL_RANGE = 3.0
_MIN_Z = -1.2
_CANDIDATE_HASH_COUNT = 4 * MINHASH_SIZE  # more than are needed, since duplicate points have equal hashes


def compute_file_digest(path: Path) -> bytes:
    """Return the XXH3-128 digest of the file."""
    return xxhash.xxh3_128_digest(path.read_bytes())


def hash_scan_file(path: Path, column_count: int) -> bytes:
    """Return the digest of a file of float32 rows, followed by its `identity.SCAN_RECORD`."""
    data = path.read_bytes()
    digest = xxhash.xxh3_128_digest(data)
    row_count = len(data) // 4 // column_count
    rows = np.frombuffer(data, "<f4", row_count * column_count).reshape(-1, column_count)
    sampled_id = compute_sampled_id(extract_file_sample(data))
    return digest + sampled_id + encode_minhash_signature(rows, digest) + compute_tail_signature(rows).tobytes()


def encode_minhash_signature(rows: np.ndarray, digest: bytes) -> bytes:
    """Return the signature padded with zeros to MINHASH_SIZE values. If it is empty, the file's `digest` is used."""
    return (compute_minhash_signature(rows).tobytes() or digest[:8]).ljust(8 * MINHASH_SIZE, b"\0")


def compute_minhash_signature(rows: np.ndarray) -> np.ndarray:
    """Return the smallest distinct hashes of the points' x, y, z: at most MINHASH_SIZE uint64 values.

    A copy of the scan has most of them, regardless of its point order, intensities and labels.
    """
    x, y, z = (np.ascontiguousarray(rows[:, axis]) for axis in range(3))
    with np.errstate(all="ignore"):
        point_indices = np.flatnonzero((z > _MIN_Z) & (x * x + y * y > _MIN_HORIZONTAL_RANGE**2))
    hashes = np.zeros(len(point_indices), np.uint64)
    for coordinate in (x, y, z):
        hashes = (hashes ^ (hashes >> 29) ^ coordinate[point_indices].view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
    if len(hashes) > _CANDIDATE_HASH_COUNT:
        hashes = np.partition(hashes, _CANDIDATE_HASH_COUNT)[:_CANDIDATE_HASH_COUNT]
    return np.unique(hashes)[:MINHASH_SIZE]


def extract_file_sample(data: bytes) -> bytes:
    """Return the file's size and 1 KiB from its middle, which is what checkpoint format 1 identifies a scan by."""
    middle = len(data) // 2
    return len(data).to_bytes(8) + data[middle : middle + _SAMPLE_BYTES]


def compute_sampled_id(sample: bytes) -> bytes:
    """Return the 8-byte scan id of checkpoint format 1 for `sample`."""
    return hashlib.sha256(sample).digest()[:8]
