import numpy as np
import pytest
import torch

from engine.common.errors import SquallError
from engine.models.checkpoint import build_network, read_checkpoint
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.inputs import Voxels
from engine.networks.minkunet import MinkUNet
from engine.networks.runtime import start_runtime
from engine.sparse.voxels import voxelise
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan


@pytest.mark.parametrize(("width", "expected_count"), [(0.5, 5_435_235), (1, 21_723_315)])
def test_minkunet_parameter_count_matches_benchmark(width, expected_count):
    assert sum(weight.numel() for weight in MinkUNet(width, 4).parameters()) == expected_count


@pytest.mark.parametrize("point_count", [1, 3000])
def test_minkunet_predictions_match_across_backends(point_count):
    torch.manual_seed(0)
    training = build_tiny_training(width=0.3)
    net = build_network(training.recipe)
    scan = make_synthetic_scan().take(np.arange(point_count))
    actual, expected = (
        NetworkSegmenter(net, training, start_runtime(Compute(device="cpu", backend=name), False))(scan)
        for name in ("numba", "torch")
    )
    assert len(actual.labels) == point_count
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-5)


def test_read_checkpoint_rejects_damaged_data():
    with pytest.raises(SquallError, match="x is damaged"):
        read_checkpoint(b"not a checkpoint", "x")


def test_minkunet_gradients_match_across_backends():
    torch.manual_seed(0)
    net = MinkUNet(0.125, 4)
    gradients = []
    keys, first_point_indices, _ = voxelise(make_synthetic_scan().xyz, 0.2)
    features = torch.randn(len(keys), 4)
    labels = torch.from_numpy(make_synthetic_scan().labels[first_point_indices])
    for name in ("numba", "torch"):
        runtime = start_runtime(Compute(device="cpu", backend=name), False)
        loss = torch.nn.functional.cross_entropy(
            net(runtime.build_batch(Voxels(keys, features, labels, features), build_tiny_training().recipe)),
            labels.long(),
        )
        gradients.append(torch.cat([tensor.flatten() for tensor in torch.autograd.grad(loss, list(net.parameters()))]))
    assert (gradients[0] - gradients[1]).norm() < 0.02 * gradients[1].norm()
