from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.models.checkpoint import build_network
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.inputs import mirror_batch, transform_intensity
from engine.networks.runtime import start_runtime
from engine.sparse.keys import unpack
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan


def build_segmenter(training):
    return NetworkSegmenter(build_network(training.recipe), training, start_runtime(Compute(device="cpu"), False))


def test_rank_intensity_gives_ties_their_mid_quantile():
    scan = replace(make_synthetic_scan(point_count=6), intensity=np.array([0.9, 0, 0, 0, 0.2, 0.5], np.float32))
    np.testing.assert_allclose(
        transform_intensity(scan, "rank").intensity * 6, [5.5, 1.5, 1.5, 1.5, 3.5, 4.5], rtol=1e-6
    )


@pytest.mark.parametrize(("mode", "is_gain_invariant"), [("keep", False), ("drop", True), ("rank", True)])
def test_prediction_uses_training_intensity_mode(mode, is_gain_invariant):
    segmenter = build_segmenter(build_tiny_training(options={"intensity": mode}))
    scan = make_synthetic_scan()
    dimmed = replace(scan, intensity=scan.intensity / 4)
    assert np.array_equal(segmenter(scan).confidence, segmenter(dimmed).confidence) == is_gain_invariant


def test_mirror_batch_returns_row_of_each_original_voxel():
    segmenter = build_segmenter(build_tiny_training(features=["x", "y", "intensity", "dx", "dy"]))
    batch = segmenter.runtime.build_batch(segmenter.voxelise_scan(make_synthetic_scan())[0], segmenter.recipe)
    mirrored_batch, rows = mirror_batch(batch)
    assert torch.equal(mirrored_batch.features[rows][:, [1, 0, 2, 4, 3]], batch.features)
    assert (
        torch.equal(unpack(mirrored_batch.keys[rows])[1], unpack(batch.keys)[2])
        and (mirrored_batch.keys.diff() > 0).all()
    )
