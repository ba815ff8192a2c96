import numpy as np

from engine.augment import compute_sector_mask, crop_random_sector, mix_bands, strong_view, weak_view
from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.methods.noise_aug import NoiseAug
from engine.methods.patches import Patches
from engine.methods.polarmix import PolarMix
from engine.scans.scan import Scan
from tests.support.scans import make_synthetic_scan


def count_class_points(scan):
    return [int((scan.labels == SEMANTIC_KITTI.indices[name]).sum()) for name in ("road", "building", "car")]


def test_weak_view_only_rotates_and_scales():
    scan = make_synthetic_scan()
    ratios = weak_view(scan, np.random.default_rng(0)).compute_ranges() / scan.compute_ranges()
    assert 0.95 <= ratios.mean() <= 1.05 and ratios.std() < 1e-6


def test_strong_view_keeps_labels_and_does_not_modify_input():
    scan = make_synthetic_scan()
    for seed in range(12):
        view = strong_view(scan, np.random.default_rng(seed))
        assert np.abs(view.xyz[view.labels == SEMANTIC_KITTI.indices["road"], 2] + 1.7).max() < 0.17
        assert 2400 <= (view.labels != IGNORE).sum() <= 3000
    np.testing.assert_array_equal(scan.xyz, make_synthetic_scan().xyz)


def test_noise_aug_points_are_unlabelled():
    (view,) = NoiseAug.views(
        make_synthetic_scan(), NoiseAug.Options(probability=1), np.random.default_rng(0), make_synthetic_scan
    )
    assert len(view) > 3000 and (view.labels[3000:] == IGNORE).all()


def test_polarmix_pastes_objects_three_times_and_swaps_half():
    def mix_scans(swap_probability, partner):
        options = PolarMix.Options(swap_probability=swap_probability)
        return PolarMix.views(make_synthetic_scan(), options, np.random.default_rng(0), lambda: partner)[0]

    assert count_class_points(mix_scans(0, make_synthetic_scan(1))) == [1000, 1000, 4000]
    no_road = make_synthetic_scan(1).take(np.arange(1000, 3000))
    assert 440 < count_class_points(mix_scans(1, no_road))[0] < 560


def test_patches_oversample_rare_class():
    xyz = np.random.default_rng(0).uniform(-40, 40, (20_000, 3)).astype(np.float32)
    scan = Scan(xyz, np.zeros(len(xyz), np.float32), (np.hypot(*(xyz[:, :2] - 20).T) < 1).astype(np.uint8))

    def count_views_with_rare_class(rarity):
        options = Patches.Options(rarity=rarity)
        views = [
            Patches.views(scan, options, np.random.default_rng(seed), make_synthetic_scan)[0] for seed in range(40)
        ]
        assert all(0 < len(view) < len(scan) / 4 for view in views)
        return sum(view.labels.any() for view in views)

    assert count_views_with_rare_class(0) < 10 < 22 < count_views_with_rare_class(1)


def test_sector_mask_matches_azimuths():
    scan = make_synthetic_scan()
    azimuth = np.arctan2(scan.xyz[:, 1], scan.xyz[:, 0])
    np.testing.assert_array_equal(compute_sector_mask(scan, 2.5, 1.5), (azimuth - 2.5) % (2 * np.pi) < 1.5)


def test_crop_random_sector_keeps_a_single_point():
    scan = make_synthetic_scan()
    assert len(crop_random_sector(scan.take(np.array([0])), np.random.default_rng(0), 5)) == 1


def test_mix_bands_alternates_between_scans():
    pitch = np.radians([10, -5, -8, -15, -24, -40])
    xyz = np.stack([np.cos(pitch), 0 * pitch, np.sin(pitch)], 1).astype(np.float32)
    first, second = (Scan(xyz, np.arange(6, dtype=np.float32), np.full(6, label, np.uint8)) for label in (0, 1))
    mixed = mix_bands(first, second, band_count=3)
    assert mixed.labels[np.argsort(mixed.intensity)].tolist() == [0, 0, 1, 1, 0, 0]
