from importlib.resources import files

import numpy as np

from engine.models import network
from engine.networks.compute import Compute
from engine.scans.scan import Scan

STARTER = files("engine.models") / "starter.safetensors"


def test_tiled_prediction_matches_untiled(monkeypatch):
    xyz = np.random.default_rng(0).uniform([-80, 0, -1.8], [80, 1, -1.5], (8000, 3)).astype(np.float32)
    scan = Scan(xyz, np.zeros(len(xyz), np.float32), np.zeros(len(xyz), np.uint8))
    segmenter = network.load_network(STARTER.read_bytes(), "starter", Compute(), print)
    untiled = segmenter(scan)
    tile_sizes = []
    classify = segmenter._classify
    monkeypatch.setattr(network, "MAX_VOXELS", 0.24 * len(segmenter.voxelise_scan(scan)[0].keys))
    monkeypatch.setattr(segmenter, "_classify", lambda voxels: tile_sizes.append(len(voxels.keys)) or classify(voxels))
    tiled = segmenter(scan)
    assert len(tile_sizes) > 2 and (tiled.labels == untiled.labels).mean() > 0.9999
    np.testing.assert_allclose(tiled.confidence, untiled.confidence, atol=1e-4)
