import pytest

from engine.ranking.robustness import KITTI_C_REFERENCE, compute_mean_corruption_error, compute_mean_resilience_rate
from engine.weather.condition import Condition

POLARNET_MIOUS = {  # as Robo3D publishes them
    Condition("crosstalk/light"): 29.36,
    Condition("crosstalk/moderate"): 25.39,
    Condition("crosstalk/heavy"): 22.64,
}


def test_corruption_error_matches_robo3d_for_polarnet():
    baseline_mious = {condition: KITTI_C_REFERENCE[condition] for condition in POLARNET_MIOUS}
    assert compute_mean_corruption_error(POLARNET_MIOUS, baseline_mious) == pytest.approx(178.12, abs=0.01)


def test_corruption_error_is_none_without_all_baseline_conditions():
    assert compute_mean_corruption_error(POLARNET_MIOUS, KITTI_C_REFERENCE) is None


def test_resilience_rate_matches_robo3d_for_polarnet():
    assert compute_mean_resilience_rate(POLARNET_MIOUS, 58.17) == pytest.approx(44.34, abs=0.01)


def test_resilience_rate_matches_robo3d_for_reference_model():
    assert compute_mean_resilience_rate(KITTI_C_REFERENCE, 62.76) == pytest.approx(81.90, abs=0.01)
