import numpy as np

from engine.models.checkpoint import build_network
from engine.models.network import NetworkSegmenter
from engine.models.segmenter import segment_scans
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan


def test_batched_scans_match_single_scan_predictions():
    training = build_tiny_training()
    runtime = start_runtime(Compute(device="cpu"), False)
    runtime.backend.uses_precomputed_levels = True  # as on a GPU
    net = build_network(training.recipe)
    forward_calls = []
    net.register_forward_hook(lambda *_: forward_calls.append(1))
    segmenter = NetworkSegmenter(net, training, runtime)
    scans = [make_synthetic_scan(seed) for seed in range(6)]
    batched_predictions = [prediction for *_, prediction in segment_scans(segmenter, scans, lambda scan: ("a", scan))]
    assert len(forward_calls) == 2
    for scan, prediction in zip(scans, batched_predictions, strict=True):
        np.testing.assert_allclose(prediction.confidence, segmenter(scan).confidence, atol=1e-6)
