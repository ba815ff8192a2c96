"""Identifying the scans and labels of a split by their contents, independently of their paths."""

import hashlib
import os
from dataclasses import dataclass
from itertools import chain

import numpy as np

from engine.common.prefetch import prefetch
from engine.datasets.base import MINHASH_SIZE, FileHashCache, Frame
from engine.datasets.leaks import SeenScans
from engine.datasets.tail_signatures import SIGNATURE_SHAPE

SCAN_RECORD = np.dtype(
    [("sampled_id", "<u8"), ("minhash_signature", "<u8", MINHASH_SIZE), ("tail_signature", "<f4", SIGNATURE_SHAPE)]
)
_FRAMES_PER_BATCH = 32
_MAX_THREADS = 8


@dataclass(frozen=True)
class SplitIdentity:
    """The fingerprint of a split, and the signatures by which the leak check recognises each of its scans."""

    fingerprint: str  # a hash of every byte that is scored, and of the frames' names and conditions
    minhash_signatures: np.ndarray  # (scan, MINHASH_SIZE) uint64, padded with 0
    sampled_ids: np.ndarray  # (scan,) uint64: the scan ids of checkpoint format 1
    tail_signatures: np.ndarray  # (scan, *SIGNATURE_SHAPE) float32, all 0 for a scan that has none

    @property
    def seen_scans(self) -> SeenScans:
        """The signatures without padding, as a checkpoint stores them for its training scans."""
        return SeenScans(
            self.minhash_signatures[self.minhash_signatures != 0],
            self.tail_signatures[self.tail_signatures.any((1, 2))],
        )


def compute_split_identity(
    frames: list[Frame], cache: FileHashCache = lambda _path, _key, compute: compute()
) -> SplitIdentity:
    """Return the identity of `frames`. Every file whose hashes are not in `cache` is read."""

    def hash_batch(start: int) -> list[tuple[bytes, bytes]]:
        return [frame.compute_hashes(cache) for frame in frames[start : start + _FRAMES_PER_BATCH]]

    thread_count = min(os.cpu_count() or 1, _MAX_THREADS)
    batches = prefetch(hash_batch, range(0, len(frames), _FRAMES_PER_BATCH), thread_count)
    fingerprint = hashlib.sha256()
    padded_records = []
    for frame, (digest, record) in zip(frames, chain.from_iterable(batches), strict=True):
        fingerprint.update(",".join([frame.name, str(frame.condition), *frame.extra_conditions]).encode() + digest)
        padded_records.append(record.ljust(SCAN_RECORD.itemsize, b"\0"))
    records = np.frombuffer(b"".join(padded_records), SCAN_RECORD)
    return SplitIdentity(
        fingerprint.hexdigest()[:16], records["minhash_signature"], records["sampled_id"], records["tail_signature"]
    )
