"""Robo3D's robustness metrics: mean corruption error (mCE) and mean resilience rate (mRR), all in percent."""

from collections import defaultdict
from statistics import fmean

from engine.weather.condition import SEVERITIES, Condition

# Published by Robo3D (Kong et al., 2023) for MinkUNet-18. They hold only on the real SemanticKITTI-C.
KITTI_C_SCAN_COUNT = 24 * 4071  # 24 conditions of sequence 08
KITTI_C_BASELINE = "Robo3D's published MinkUNet-18"
KITTI_C_REFERENCE = {
    Condition(f"{corruption}/{severity}"): miou
    for corruption, scores in {
        "fog": (61.71, 58.32, 47.59),
        "wet_ground": (58.38, 52.38, 51.21),
        "snow": (55.50, 53.70, 50.65),
        "motion_blur": (42.78, 31.62, 24.35),
        "beam_missing": (60.70, 56.78, 51.47),
        "crosstalk": (59.87, 58.47, 56.68),
        "incomplete_echo": (57.89, 54.68, 50.72),
        "cross_sensor": (57.53, 52.08, 28.53),
    }.items()
    for severity, miou in zip(SEVERITIES, scores, strict=True)
}


def compute_mean_corruption_error(
    mious: dict[Condition, float], baseline_mious: dict[Condition, float]
) -> float | None:
    """Return mCE: the mean over effects of 100 * sum(100 - mIoU) / sum(100 - baseline mIoU), summed over severities.

    Returns None if `mious` lacks one of the baseline's conditions, or if the baseline has no error in an effect.
    """
    if not baseline_mious or not baseline_mious.keys() <= mious.keys():
        return None
    corruption_errors = []
    for conditions in _group_by_effect(baseline_mious):
        model_error = sum(100 - mious[condition] for condition in conditions)
        baseline_error = sum(100 - baseline_mious[condition] for condition in conditions)
        if not baseline_error:
            return None
        corruption_errors.append(100 * model_error / baseline_error)
    return fmean(corruption_errors)


def compute_mean_resilience_rate(mious: dict[Condition, float], clear_miou: float | None) -> float | None:
    """Return mRR: the mean over effects of 100 * (mean mIoU over severities) / `clear_miou`.

    Returns None if `mious` is empty, or if `clear_miou` is None or 0.
    """
    if not mious or not clear_miou:
        return None
    effect_mious = (fmean(mious[condition] for condition in conditions) for conditions in _group_by_effect(mious))
    return fmean(100 * effect_miou / clear_miou for effect_miou in effect_mious)


def _group_by_effect(mious: dict[Condition, float]) -> list[list[Condition]]:
    conditions_by_effect = defaultdict(list)
    for condition in mious:
        conditions_by_effect[condition.effect].append(condition)
    return list(conditions_by_effect.values())
