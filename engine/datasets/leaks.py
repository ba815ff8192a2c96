"""Checking that a target holds no scan that a model was trained or selected on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.common.errors import SquallError
from engine.datasets.tail_signatures import SIGNATURE_SHAPE, match_tail_signatures

MIN_MATCHING_HASHES = 3  # a copy that has lost half of its points keeps this many 98 times in 100
MAX_HASH_FREQUENCY = 3  # a hash that more scans have belongs to the vehicle, or to a simulator's scene


class SeenScans(NamedTuple):
    """What identifies the scans that a model was trained or selected on. Field names are checkpoint tensor names."""

    scan_ids: np.ndarray  # uint64: the scans' point hashes, or in checkpoint format 1 their sampled ids
    tail_signatures: np.ndarray = np.zeros((0, *SIGNATURE_SHAPE), "<f4")  # empty in checkpoints that predate them


def merge_seen_scans(seen_scan_sets: Sequence[SeenScans]) -> SeenScans:
    """Return the concatenation of `seen_scan_sets`."""
    return SeenScans._make(map(np.concatenate, zip(*seen_scan_sets, strict=True)))


def validate_no_leak(
    seen: SeenScans,
    target_name: str,
    point_hashes: np.ndarray,
    sampled_ids: np.ndarray | None = None,
    tail_signatures: np.ndarray | None = None,
) -> None:
    """Raise SquallError if a scan of the target is among `seen`. Each array has one row for each target scan."""
    hashes, hash_counts = np.unique(seen.scan_ids, return_counts=True)
    is_match = np.isin(point_hashes, hashes[hashes != 0])
    is_rare_match = np.isin(point_hashes, hashes[(hashes != 0) & (hash_counts <= MAX_HASH_FREQUENCY)])
    is_full_match = (is_match == (point_hashes != 0)).all(1) & is_match.any(1)
    is_leaked = is_full_match | (is_rare_match.sum(1) >= MIN_MATCHING_HASHES)
    if sampled_ids is not None:
        is_leaked |= np.isin(sampled_ids, hashes)
    if tail_signatures is not None:
        is_leaked |= match_tail_signatures(tail_signatures, seen.tail_signatures)
    if is_leaked.any():
        raise SquallError(
            f"{is_leaked.sum()} of the {len(is_leaked)} scans in {target_name} are used to train or to select this "
            "model, so its score would be invalid. Choose a target that the model has not seen."
        )
