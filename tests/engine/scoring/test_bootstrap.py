from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import stdtrit

from engine.classes import SEMANTIC_KITTI
from engine.datasets import open_dataset
from engine.scoring.bootstrap import (
    ScoreSample,
    assign_blocks,
    average_resamples,
    compute_margin,
    compute_t_quantile,
    resample_blocks,
)
from engine.scoring.scores import compute_scores

FRAMES_PER_BLOCK = 4
CLASS_COUNT = 5
TRIAL_COUNT = 200


class SyntheticTarget(NamedTuple):
    """Arrays of shape (frame, class), which are equal for the frames of a block."""

    point_counts: np.ndarray
    difficulty: np.ndarray


def draw_target(rng, block_count=24):
    point_counts = rng.lognormal(7, 0.6, (block_count, CLASS_COUNT))
    difficulty = rng.normal(0, 0.5, (block_count, 1)) + rng.normal(0, 0.3, (block_count, CLASS_COUNT))
    return SyntheticTarget(np.repeat(point_counts, FRAMES_PER_BLOCK, 0), np.repeat(difficulty, FRAMES_PER_BLOCK, 0))


def simulate_counts(target, skill):
    """Return (frame, class, [TP, FP, FN]) for a model whose recall is the logistic function of skill - difficulty."""
    true_positives = target.point_counts / (1 + np.exp(target.difficulty - skill))
    false_negatives = target.point_counts - true_positives
    counts = np.zeros((len(target.point_counts), len(SEMANTIC_KITTI), 3), int)
    counts[:, :CLASS_COUNT] = np.stack([true_positives, np.roll(false_negatives, 1, 1), false_negatives], -1)
    return counts


def compute_miou(counts):
    return compute_scores(counts.sum(0), SEMANTIC_KITTI).miou


def simulate_sample(target, skill_by_seed):
    block_keys = [f"{frame_index // FRAMES_PER_BLOCK:06d}" for frame_index in range(len(target.point_counts))]
    counts_by_seed = [simulate_counts(target, skill) for skill in skill_by_seed]
    resampled = average_resamples([resample_blocks(block_keys, list(counts)) for counts in counts_by_seed])
    return ScoreSample([compute_miou(counts) for counts in counts_by_seed], resampled)


@pytest.mark.parametrize(("seed_count", "seed_std"), [(1, 0), (3, 0.1), (3, 0.4)])
def test_margin_covers_true_score_and_difference_in_about_95_percent_of_trials(seed_count, seed_std):
    rng = np.random.default_rng(seed_count)
    population = draw_target(rng, 4000)
    quadrature_offsets = seed_std * np.polynomial.hermite_e.hermegauss(2)[0]
    true_score, true_baseline_score = (
        np.mean([compute_miou(simulate_counts(population, skill + offset)) for offset in quadrature_offsets])
        for skill in (1, 0.8)
    )
    is_covered = []
    for _ in range(TRIAL_COUNT):
        target = draw_target(rng)
        candidate = simulate_sample(target, rng.normal(1, seed_std, seed_count))
        baseline = simulate_sample(target, rng.normal(0.8, seed_std, seed_count))
        score_error = np.mean(candidate.scores) - true_score
        difference_error = score_error - (np.mean(baseline.scores) - true_baseline_score)
        margins = [compute_margin(candidate), compute_margin(candidate, baseline)]
        is_covered.append(np.abs([score_error, difference_error]) <= margins)
    score_coverage, difference_coverage = np.mean(is_covered, 0)
    assert 0.91 <= score_coverage <= 0.995
    assert 0.9 <= difference_coverage <= 0.995


def test_margin_requires_ten_blocks():
    rng = np.random.default_rng(0)
    assert compute_margin(simulate_sample(draw_target(rng, 9), [1, 2])) is None
    assert compute_margin(simulate_sample(draw_target(rng, 10), [1])) > 0


def test_resample_blocks_always_includes_class_that_occurs_in_one_block():
    counts = np.zeros((12, len(SEMANTIC_KITTI), 3), int)
    counts[:, 0] = (50, 0, 50)
    counts[5, 1] = (9, 0, 1)
    assert np.allclose(resample_blocks(list("abcdefghijkl"), list(counts)).deviations, 0)


@pytest.mark.parametrize(
    ("kind", "frame_names", "expected_block_count"),
    [
        ("wads", [f"08/{frame:06d}" for frame in range(4071)], 40),
        ("wads", ["08/000000", "08/000005", "08/000020", "09/000000"], 3),
        ("wads", [f"08/{frame:06d}" for frame in range(100)], 5),
        ("wads", [f"08/{1_700_000_000_000_000 + 100_003 * frame}" for frame in range(100)], 5),
        ("wads", [f"08/{1_700_000_000 + frame / 10:.3f}" for frame in range(100)], 5),
        ("wads", [f"08/lidar_{frame}" for frame in range(100)], 5),
        ("semantickitti-c", ["fog/light/000001", "snow/heavy/000001", "fog/light/000040"], 2),
        (
            "semanticstf",
            ["val/2018-12-18_11-12-00_00000", "val/2018-12-18_11-12-00_00100", "val/2019-01-09_09-18-07_00100"],
            2,
        ),
        ("streets", [], 24),
    ],
)
def test_assign_blocks_groups_neighbouring_scans(tmp_path, kind, frame_names, expected_block_count):
    for frame_name in frame_names:
        sequence, _, stem = frame_name.rpartition("/")
        (tmp_path / sequence / "velodyne").mkdir(parents=True, exist_ok=True)
        (tmp_path / sequence / f"velodyne/{stem}.bin").touch()
    *_, frames = open_dataset(kind, tmp_path).values()
    assert len(set(assign_blocks([frame.block_key for frame in frames]))) == expected_block_count


def test_t_quantile_matches_scipy():
    degrees_of_freedom = range(1, 50)
    actual = list(map(compute_t_quantile, degrees_of_freedom))
    assert actual == pytest.approx(stdtrit(degrees_of_freedom, 0.975), rel=2e-3)
