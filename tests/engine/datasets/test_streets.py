import numpy as np
import pytest

from engine.classes import SEMANTIC_KITTI
from engine.datasets import open_dataset
from engine.datasets.identity import compute_split_identity


def list_val_frames(dataset):
    return open_dataset(dataset, "")["val"]


@pytest.fixture(scope="module")
def street_scans():
    return [frame.read() for frame in list_val_frames("streets")]


@pytest.fixture(scope="module")
def mixed_scans():
    return [frame.read() for frame in list_val_frames("streets-mixed")]


def compute_class_mask(scan, class_name):
    return scan.labels == SEMANTIC_KITTI.indices[class_name]


@pytest.mark.parametrize("fixture_name", ["street_scans", "mixed_scans"])
def test_val_split_contains_every_class(request, fixture_name):
    point_counts = np.bincount(np.concatenate([scan.labels for scan in request.getfixturevalue(fixture_name)]))
    assert (point_counts[: len(SEMANTIC_KITTI)] > 100).all()


def test_streets_have_realistic_point_count_range_and_sensor_height(street_scans):
    for scan in street_scans:
        ranges = scan.compute_ranges()
        assert 80_000 < len(scan) < 135_000
        assert ranges.max() < 81
        assert -2.5 < np.median(scan.xyz[compute_class_mask(scan, "road") & (ranges < 7), 2]) < -1.5


def test_streets_signs_are_brighter_than_road(street_scans):
    def compute_mean_intensity(class_name):
        return np.concatenate([scan.intensity[compute_class_mask(scan, class_name)] for scan in street_scans]).mean()

    assert compute_mean_intensity("traffic-sign") > 2 * compute_mean_intensity("road")


@pytest.mark.parametrize("dataset", ["streets", "streets-mixed"])
def test_simulate_is_deterministic(dataset):
    frame = list_val_frames(dataset)[3]
    np.testing.assert_array_equal(frame.simulate().xyz, frame.simulate().xyz)


def test_streets_32_has_32_rings():
    assert list_val_frames("streets-32")[3].read().rings.max() == 31


def test_streets_32_has_same_scenes_as_streets_with_different_fingerprint():
    identity_64 = compute_split_identity(list_val_frames("streets"))
    identity_32 = compute_split_identity(list_val_frames("streets-32"))
    assert identity_64.fingerprint != identity_32.fingerprint
    np.testing.assert_array_equal(identity_64.minhash_signatures, identity_32.minhash_signatures)


def test_mixed_streets_use_several_beam_counts(mixed_scans):
    assert len({round(np.log2(scan.rings.max() + 1.0)) for scan in mixed_scans}) >= 3


def test_mixed_streets_have_level_road_at_normalized_height(mixed_scans):
    for scan in mixed_scans:
        assert np.isfinite(scan.xyz).all()
        road_xyz = scan.normalize_height().xyz[compute_class_mask(scan, "road") & (scan.compute_ranges() < 12)]
        design_matrix = np.column_stack([road_xyz[:, :2], np.ones(len(road_xyz))])
        slope_x, slope_y, road_z = np.linalg.lstsq(design_matrix, road_xyz[:, 2])[0]
        assert -2.5 < road_z < -1.3
        assert np.hypot(slope_x, slope_y) < 0.2


def test_mixed_streets_share_no_scene_with_streets():
    mixed_identity = compute_split_identity(list_val_frames("streets-mixed"))
    streets_identity = compute_split_identity(list_val_frames("streets"))
    assert not np.isin(mixed_identity.seen_scans.scan_ids, streets_identity.seen_scans.scan_ids).any()
