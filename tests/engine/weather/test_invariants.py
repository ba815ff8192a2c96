"""Invariants of every effect, on simulated and on real scans."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.classes import IGNORE
from engine.weather import EFFECTS, WEATHER, apply_weather
from engine.weather.condition import SEVERITIES

FEW_EXAMPLES = settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
FRAME_INDICES = st.integers(0, 2)
POINT_REMOVING_EFFECTS = [name for name in EFFECTS if name not in ("motion_blur", "intensity_gain")]


@cache
def read_scan(frame):
    return frame.read()


def build_strength_strategy(effect):
    slider_strengths = EFFECTS[effect].slider_strengths
    return st.floats(min(slider_strengths), max(slider_strengths))


def scale_intensity(scan, gain):
    return replace(scan, intensity=scan.intensity * gain)


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_changes_almost_no_points_at_weakest_strength(frames, effect):
    for scan in map(read_scan, frames):
        weathered = apply_weather(scan, f"{effect}:{EFFECTS[effect].weakest_strength}")
        expected = scan.take(~weathered.lost)
        is_unchanged = (expected.xyz == weathered.scan.xyz).all(1) & (expected.intensity == weathered.scan.intensity)
        assert is_unchanged.sum() >= 0.999 * len(scan)
        assert not weathered.skip_reason


@pytest.mark.parametrize("effect", POINT_REMOVING_EFFECTS)
@FEW_EXAMPLES
@given(data=st.data(), frame_index=FRAME_INDICES)
def test_effect_removes_superset_of_points_at_greater_strength(frames, effect, data, frame_index):
    strengths = [
        *data.draw(st.lists(build_strength_strategy(effect), min_size=2, max_size=2)),
        *EFFECTS[effect].strengths,
    ]
    strengths.sort(key=lambda strength: abs(strength - EFFECTS[effect].weakest_strength))
    results = [apply_weather(read_scan(frames[frame_index]), f"{effect}:{strength}") for strength in strengths]
    for weaker, stronger in pairwise(results):
        assert not (weaker.lost & ~stronger.lost).any()
        assert not (weaker.removed_mask & ~stronger.removed_mask).any()
    assert results[0].removed_mask.sum() < results[-1].removed_mask.sum()


@pytest.mark.parametrize("effect", [*WEATHER, "incomplete_echo"])
@FEW_EXAMPLES
@given(frame_index=FRAME_INDICES, seed=st.integers(0, 99), severity=st.sampled_from(SEVERITIES[1:]))
def test_effect_loses_dark_points_before_bright_ones(frames, effect, frame_index, seed, severity):
    scan = read_scan(frames[frame_index])
    is_dark = np.random.default_rng(seed).random(len(scan)) < 0.3

    def compute_lost_mask(dark_intensity):
        intensity = np.where(is_dark, dark_intensity, 0.5).astype(np.float32)
        return apply_weather(replace(scan, intensity=intensity), f"{effect}:{severity}").lost

    lost_when_uniform = compute_lost_mask(0.5)
    lost_when_darkened = compute_lost_mask(0.05)
    assert lost_when_darkened[is_dark].mean() > lost_when_darkened[~is_dark].mean()
    assert not (lost_when_uniform & is_dark & ~lost_when_darkened).any()


@pytest.mark.parametrize("effect", EFFECTS)
@FEW_EXAMPLES
@given(data=st.data(), frame_index=FRAME_INDICES)
def test_effect_geometry_is_independent_of_intensity_scale(frames, effect, data, frame_index):
    scan = read_scan(frames[frame_index])
    condition = f"{effect}:{data.draw(build_strength_strategy(effect))}"
    expected = apply_weather(scan, condition)
    actual = apply_weather(scale_intensity(scan, 0.1), condition)
    np.testing.assert_array_equal(actual.lost, expected.lost)
    np.testing.assert_array_equal(actual.scan.xyz, expected.scan.xyz)


@pytest.mark.parametrize("effect", POINT_REMOVING_EFFECTS)
def test_effect_removes_comparable_point_count_without_intensity(frames, effect):
    for scan in map(read_scan, frames):
        with_intensity = apply_weather(scan, f"{effect}:heavy")
        without_intensity = apply_weather(scale_intensity(scan, 0), f"{effect}:heavy")
        assert 0.4 < without_intensity.removed_mask.sum() / with_intensity.removed_mask.sum() < 2.5
        assert not without_intensity.scan.intensity.any()


@pytest.mark.parametrize(
    ("effect", "remove_requirement", "expected_reason"),
    [
        ("intensity_gain", lambda scan: scale_intensity(scan, 0), "intensity"),
        ("incomplete_echo", lambda scan: replace(scan, labels=np.full_like(scan.labels, IGNORE)), "ground truth"),
        ("wet_ground", lambda scan: scan.take(scan.xyz[:, 2] > 0), "ground below"),
    ],
)
def test_effect_is_skipped_with_reason_if_requirement_is_unmet(
    street_scan, effect, remove_requirement, expected_reason
):
    scan = remove_requirement(street_scan)
    weathered = apply_weather(scan, f"{effect}:heavy")
    assert expected_reason in weathered.skip_reason
    assert weathered.scan is scan
    assert not weathered.removed_mask.any()


@pytest.mark.parametrize("effect", ["fog", "wet_ground", "crosstalk", "motion_blur"])
def test_effect_treats_duplicate_rows_identically(street_scan, effect):
    weathered = apply_weather(street_scan.join(street_scan), f"{effect}:heavy")
    np.testing.assert_array_equal(*np.split(weathered.removed_mask, 2))
    np.testing.assert_array_equal(*np.split(weathered.scan.xyz, 2))


def test_snow_replaces_only_first_of_duplicate_returns(street_scan):
    first_mask, second_mask = np.split(apply_weather(street_scan.join(street_scan), "snow:heavy").false, 2)
    assert first_mask.mean() > 0.01
    assert not second_mask.any()


def test_wet_ground_matches_sensor_frame_result_in_vehicle_frame(street_scan):
    vehicle_frame_scan = street_scan.translate((0, 0, 1.5))
    actual = apply_weather(vehicle_frame_scan, "wet_ground:heavy", sensor_z=1.5)
    expected = apply_weather(street_scan, "wet_ground:heavy")
    assert actual.lost.mean() == pytest.approx(expected.lost.mean(), rel=0.2)
    np.testing.assert_array_equal(actual.scan.xyz, vehicle_frame_scan.xyz[~actual.lost])


def test_snow_false_returns_lie_on_their_beams_in_vehicle_frame(street_scan):
    def compute_beam_directions(xyz):
        rays = xyz - [0, 0, 1.5]
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    vehicle_frame_scan = street_scan.translate((0, 0, 1.5))
    weathered = apply_weather(vehicle_frame_scan, "snow:heavy", sensor_z=1.5)
    actual = compute_beam_directions(weathered.scan.xyz[weathered.false[~weathered.lost]])
    expected = compute_beam_directions(vehicle_frame_scan.xyz[weathered.false])
    np.testing.assert_allclose(actual, expected, atol=1e-4)
