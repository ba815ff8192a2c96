from dataclasses import replace

import numpy as np
import pytest

from engine.datasets import open_dataset
from engine.scans.standalone import read_scan_bytes
from engine.weather.rings import get_ring_indices


@pytest.fixture
def unordered_points():
    """Points on 40 rings half a degree apart, in random order, and the ring of each."""
    rng = np.random.default_rng(0)
    rings = rng.integers(40, size=20_000)
    azimuth = rng.uniform(0, 2 * np.pi, 20_000)
    xyz = 10 * np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(np.radians(rings / 2 - 15))], 1).astype(np.float32)
    return xyz, rings


def test_ring_indices_are_recovered_from_kitti_point_order(street_scan):
    np.testing.assert_array_equal(get_ring_indices(replace(street_scan, rings=None)), street_scan.rings)


def test_ring_indices_are_recovered_from_elevation_in_random_order(street_scan, unordered_points):
    xyz, expected_rings = unordered_points
    np.testing.assert_array_equal(get_ring_indices(replace(street_scan, xyz=xyz, rings=None)), expected_rings)


def test_ring_indices_fall_back_to_64_bands_for_blurred_elevations(street_scan, unordered_points):
    xyz, _ = unordered_points
    noise = np.random.default_rng(1).normal(0, 0.3, xyz.shape).astype(np.float32)
    assert get_ring_indices(replace(street_scan, xyz=xyz + noise, rings=None)).max() == 63


def test_ring_indices_give_64_populated_rings_on_semantickitti(real_data_directory):
    for frame in open_dataset("semantickitti", real_data_directory / "semantickitti")["val"]:
        rings = get_ring_indices(frame.read())
        assert rings.max() == 63
        assert np.bincount(rings).min() > 500


def test_ring_indices_give_64_rings_on_wads(real_data_directory):
    assert get_ring_indices(open_dataset("wads", real_data_directory / "wads")["all"][0].read()).max() == 63


def test_ring_indices_match_recorded_rings_on_nuscenes(real_data_directory):
    data = (real_data_directory / "nuscenes/points/00.pcd.bin").read_bytes()
    standalone = read_scan_bytes(data, "a.bin")
    is_distant = standalone.scan.compute_ranges() > 3
    estimated_rings = get_ring_indices(standalone.scan)[is_distant]
    recorded_rings = np.frombuffer(data, "<f4")[4::5][standalone.valid_mask][is_distant].astype(int)
    majority_counts = [np.bincount(recorded_rings[estimated_rings == ring]).max() for ring in set(estimated_rings)]
    assert sum(majority_counts) / is_distant.sum() > 0.9
    assert 28 <= len(majority_counts) <= 48
