import numpy as np

from engine.networks.features import compute_feature
from engine.scans.scan import Scan


def build_scan(*points):
    return Scan(np.array(points, np.float32), np.zeros(len(points), np.float32), np.zeros(len(points), np.uint8))


def test_offset_features_span_the_voxel():
    scan = build_scan((1.0, -0.249, 0.325))
    np.testing.assert_allclose(
        [compute_feature(name, scan, 0.1)[0] for name in ("dx", "dy", "dz")], [0, -0.98, 0.5], atol=1e-4
    )


def test_height_feature_uses_only_nearby_ground():
    scan = build_scan((-0.5, -0.5, -2), (0.5, 0.5, -1), (20, 0, 3), (20, 1, 3.1), (0, -20, -9))
    metres = np.expm1(2 * (compute_feature("height", scan, 0.1) + 1)) / 10
    np.testing.assert_allclose(metres, [0, 1, 0, 0.1, 0], atol=1e-4)
