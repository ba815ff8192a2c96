"""95% intervals by bootstrap over seeds and over blocks of neighbouring scans."""

from collections.abc import Sequence
from statistics import variance
from typing import NamedTuple

import numpy as np

from engine.scoring.scores import compute_class_ious

RESAMPLE_COUNT = 500
MIN_BLOCKS = 10
MAX_BLOCKS = 40
_T_QUANTILE_COEFFICIENTS = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)  # of the powers of 1 / degrees of freedom
_EXACT_T_QUANTILES = {1: 12.706, 2: 4.303}  # by degrees of freedom, where the series is inaccurate


class Resampled(NamedTuple):
    """The bootstrap distribution of an mIoU."""

    block_count: int
    deviations: np.ndarray  # (RESAMPLE_COUNT,): each resample's mIoU minus the full target's


class ScoreSample(NamedTuple):
    """A method's score for each seed, and the bootstrap distribution of their mean."""

    scores: Sequence[float]
    resampled: Resampled


def assign_blocks(block_keys: list[str]) -> np.ndarray:
    """Return a block index for each scan's `Frame.block_key`.

    Equal keys get the same index. Keys that are adjacent in sorted order are merged to give at most MAX_BLOCKS blocks.
    """
    key_indices = np.unique(block_keys, return_inverse=True)[1]
    key_count = int(key_indices.max()) + 1
    return key_indices * min(key_count, MAX_BLOCKS) // key_count


def resample_blocks(block_keys: list[str], scan_counts: list[np.ndarray]) -> Resampled:
    """Return the Bayesian bootstrap of the mIoU, from each scan's block key and (class, [TP, FP, FN]) counts.

    No block's weight is ever zero, so every resample holds the same classes. The weights depend only on the number
    of blocks, so resamples of different models and conditions are paired.
    """
    block_indices = assign_blocks(block_keys)
    counts = np.stack(scan_counts)
    counts_by_block = np.zeros((block_indices.max() + 1, *counts.shape[1:]))
    np.add.at(counts_by_block, block_indices, counts)
    full_ious = compute_class_ious(counts_by_block.sum(0))
    has_ground_truth = ~np.isnan(full_ious)
    if not has_ground_truth.any():
        return Resampled(0, np.zeros(RESAMPLE_COUNT))
    # Resamples are stored, and NumPy guarantees a stable stream only for RandomState.
    weights = np.random.RandomState(0).standard_exponential((RESAMPLE_COUNT, len(counts_by_block)))
    resampled_ious = compute_class_ious(np.tensordot(weights, counts_by_block, 1))
    return Resampled(len(counts_by_block), (resampled_ious - full_ious)[:, has_ground_truth].mean(1))


def average_resamples(resamples: list[Resampled]) -> Resampled:
    """Return the distribution of the mean of paired `resamples`, with their smallest block count, or 0 for none."""
    if not resamples:
        return Resampled(0, np.zeros(RESAMPLE_COUNT))
    block_count = min(resampled.block_count for resampled in resamples)
    return Resampled(block_count, np.stack([resampled.deviations for resampled in resamples], dtype=float).mean(0))


def compute_margin(sample: ScoreSample, baseline: ScoreSample | None = None) -> float | None:
    """Return the half-width of the 95% interval of the mean of `sample`, or of its paired difference from `baseline`.

    Returns None for fewer than MIN_BLOCKS blocks. The variance over seeds has a closed form. Each variance component
    is scaled by Student's t, since a bootstrap of few items is too narrow.
    """
    block_count, deviations = sample.resampled
    scores_by_method = [sample.scores]
    if baseline:
        block_count = min(block_count, baseline.resampled.block_count)
        deviations = deviations - baseline.resampled.deviations
        scores_by_method.append(baseline.scores)
    if block_count < MIN_BLOCKS:
        return None
    components = [(block_count, deviations.var() * (block_count + 1) / (block_count - 1))]
    components += [(len(scores), variance(scores) / len(scores)) for scores in scores_by_method if len(scores) > 1]
    return float(np.sqrt(sum(compute_t_quantile(size - 1) ** 2 * component for size, component in components)))


def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5% quantile of Student's t distribution, by the Cornish-Fisher series.

    SciPy has it, but importing SciPy takes longer than ranking a board.
    """
    if degrees_of_freedom in _EXACT_T_QUANTILES:
        return _EXACT_T_QUANTILES[degrees_of_freedom]
    return sum(coefficient / degrees_of_freedom**power for power, coefficient in enumerate(_T_QUANTILE_COEFFICIENTS))
