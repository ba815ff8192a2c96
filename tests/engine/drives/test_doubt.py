import numpy as np
import pytest

from engine.datasets import open_dataset
from engine.drives.doubt import compute_doubt_scores
from engine.drives.sweep_indicators import SweepIndicators, compute_indicators
from engine.models.segmenter import Prediction
from engine.weather import apply_weather

BASELINE = SweepIndicators(
    point_count=100_000,
    range_p98=50,
    clutter_fraction=0.005,
    uncertainty=0.1,
    unstable_fraction=0.05,
    disputed_fraction=None,
)


def test_doubt_follows_formula_for_baseline_sweep():
    expected = 100 * (1 - np.exp(-(2 * 0.005 + 0.8 * 0.1 + 2 * 0.05)))
    assert compute_doubt_scores([BASELINE] * 9)[0].doubt == pytest.approx(expected, abs=0.01)


def test_doubt_rises_and_names_reason_for_each_indicator():
    overrides_by_reason = {
        "lost returns: 30% fewer": {"point_count": 70_000},
        "lost range: it sees to 20 m, against 50 m": {"range_p98": 20},
        "clutter: 4.0%": {"clutter_fraction": 0.04},
        "low confidence: 70%": {"uncertainty": 0.3},
        "unstable: 15%": {"unstable_fraction": 0.15},
        "disputed: the second model disagrees on 40%": {"disputed_fraction": 0.4},
    }
    degraded_sweeps = [BASELINE._replace(**overrides) for overrides in overrides_by_reason.values()]
    scores = compute_doubt_scores(degraded_sweeps + [BASELINE] * 9)
    for expected_prefix, (doubt, (reason,)) in zip(overrides_by_reason, scores, strict=False):
        assert doubt > scores[-1].doubt + 5
        assert reason.startswith(expected_prefix)


@pytest.mark.parametrize("labelled_count", [0, 9])
def test_doubt_is_100_for_unlabelled_sweep(labelled_count):
    assert compute_doubt_scores([BASELINE] * labelled_count + ["It has no points."])[-1] == (100, ["It has no points."])


def test_doubt_rises_in_fog_and_snow_when_confidence_does_not_fall():
    clear_scan = open_dataset("streets", "")["val"][0].read()
    sweeps = []
    for weather, confidence in ((None, 0.8), (None, 0.8), ("snow:10", 0.8), ("fog:25", 0.9)):
        scan = apply_weather(clear_scan, weather).scan if weather else clear_scan
        prediction = Prediction(scan.labels, np.full(len(scan), confidence))
        sweeps.append(compute_indicators(scan, prediction, np.zeros(len(scan), bool), None))
    clear, _, snow, fog = compute_doubt_scores(sweeps)
    assert min(snow.doubt, fog.doubt) > clear.doubt + 5
    assert any(reason.startswith("clutter") for reason in snow.reasons)
    assert fog.reasons[0].startswith("lost")
