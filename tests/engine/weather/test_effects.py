from dataclasses import replace

import numpy as np
import pytest

from engine.classes import IGNORE
from engine.scans.scan import Scan
from engine.weather import EFFECTS, apply_weather
from engine.weather.condition import SEVERITIES
from engine.weather.wet_ground import compute_film_transmission


def measure_change(scan, condition):
    """Return the fraction of points lost, plus the mean displacement and the mean change in intensity."""
    weathered = apply_weather(scan, condition)
    original = scan.take(~weathered.lost)
    displacement = np.linalg.norm(weathered.scan.xyz - original.xyz, axis=1)
    return weathered.lost.mean() + displacement.mean() + np.abs(weathered.scan.intensity - original.intensity).mean()


@pytest.mark.parametrize("effect", [name for name in EFFECTS if name != "intensity_gain"])
def test_effect_changes_scan_more_at_each_severity(frames, effect):
    scan = frames[0].read()
    light, moderate, heavy = (measure_change(scan, f"{effect}:{severity}") for severity in SEVERITIES)
    assert 0 < light < moderate < heavy


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_is_pure_function_of_scan(street_scan, effect):
    original_arrays = street_scan.xyz.copy(), street_scan.intensity.copy(), street_scan.labels.copy()
    first, second = (apply_weather(street_scan, f"{effect}:heavy") for _ in range(2))
    np.testing.assert_array_equal(first.scan.xyz, second.scan.xyz)
    np.testing.assert_equal((street_scan.xyz, street_scan.intensity, street_scan.labels), original_arrays)


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_keeps_labels_aligned_with_points(street_scan, effect):
    weathered = apply_weather(street_scan, f"{effect}:heavy")
    original = street_scan.take(~weathered.lost)
    is_moved = weathered.moved[~weathered.lost]
    np.testing.assert_array_equal(weathered.scan.labels[~is_moved], original.labels[~is_moved])
    np.testing.assert_array_equal(weathered.scan.xyz[~is_moved], original.xyz[~is_moved])
    expected_moved_labels = original.labels[is_moved] if effect == "motion_blur" else IGNORE
    assert (weathered.scan.labels[is_moved] == expected_moved_labels).all()


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_returns_finite_float32_with_intensity_in_range(street_scan, effect):
    scan = apply_weather(street_scan, f"{effect}:heavy").scan
    assert scan.xyz.dtype == scan.intensity.dtype == np.float32
    assert np.isfinite(scan.xyz).all()
    assert 0 <= scan.intensity.min() <= scan.intensity.max() <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_returns_valid_scan_for_degenerate_input_at_extreme_strengths(street_scan, effect):
    point_at_origin = Scan(np.zeros((1, 3), np.float32), np.zeros(1, np.float32), np.zeros(1, np.uint8))
    for scan in (point_at_origin, replace(street_scan, intensity=street_scan.intensity * 0, rings=None)):
        for strength in EFFECTS[effect].strength_range:
            weathered_scan = apply_weather(scan, f"{effect}:{strength}").scan
            assert len(weathered_scan) > 0
            assert np.isfinite(weathered_scan.xyz).all()
            assert np.isfinite(weathered_scan.intensity).all()


@pytest.mark.parametrize(("severity", "expected_gain"), [("light", 2), ("moderate", 0.25), ("heavy", 0.1)])
def test_intensity_gain_scales_median_intensity(street_scan, severity, expected_gain):
    intensity = apply_weather(street_scan, f"intensity_gain:{severity}").scan.intensity
    assert np.median(intensity) / np.median(street_scan.intensity) == pytest.approx(expected_gain)


def test_film_transmission_matches_fresnel_at_normal_and_grazing_incidence():
    at_normal_incidence, at_grazing_incidence = compute_film_transmission(np.array([1, 0.01]))
    assert at_normal_incidence == pytest.approx(0.98**2 / 1.33**2, abs=1e-3)
    assert at_grazing_incidence < 0.01
