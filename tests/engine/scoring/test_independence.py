"""A score depends on the model and the scan alone."""

from contextlib import closing

import numpy as np
import pytest
import torch

from engine.classes import SEMANTIC_KITTI
from engine.common.errors import ModelError
from engine.datasets import open_dataset
from engine.models.function import FunctionSegmenter
from engine.models.model import ModelFile
from engine.models.network import NetworkSegmenter, load_network
from engine.models.process import ProcessSegmenter
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from engine.scoring.evaluation import evaluate
from engine.training.fit import fit
from engine.training.source import Source
from engine.training.trainer import Trainer
from engine.weather.condition import ALL, Condition
from tests.support.model_files import write_model
from tests.support.plugins import SHALLOW, install_plugin
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan, write_kitti

CPU = Compute(device="cpu", precision="fp32")
WEATHER = (Condition("fog:heavy"), Condition("snow:heavy"))
STATEFUL_METHOD = """
import numpy as np
import torch
from engine.methods.base import Method

call_log = []

class Stateful(Method):
    def __init__(self, options, net):
        super().__init__(options, net)
        self.optimiser = torch.optim.Adam(net.classifier.parameters(), lr=0.5)
        self.rng = np.random.default_rng(0)
        self.history = []
        self.call_count = 0

    def predict(self, net, batch):
        {adaptation}
        return net(batch)
"""
ADAPTATIONS = {
    "batch statistics": "net.train(); net(batch); net.eval()",
    "tent": (
        "features = net.embed(batch)\n        with torch.enable_grad():\n"
        "            torch.special.entr(net.classify(features).softmax(1)).mean().backward()\n"
        "        self.optimiser.step()"
    ),
    "attribute": "self.call_count += 1; return net(batch).roll(self.call_count, 1)",
    "list": "self.history.append(1); return net(batch).roll(len(self.history), 1)",
    "own generator": "return net(batch).roll(int(self.rng.integers(19)), 1)",
    "global generator": "return net(batch) + 9 * torch.randn(len(batch.keys), 19)",
}


@pytest.fixture
def frames(tmp_path):
    return open_dataset("semantickitti", write_kitti(tmp_path / "kitti"))["train"]


@pytest.fixture
def build_trainer(tmp_path, monkeypatch):
    def build(adaptation=None, **recipe_overrides):
        if adaptation:
            source = STATEFUL_METHOD.format(adaptation=adaptation)
            install_plugin(monkeypatch, "SQUALL_METHODS", tmp_path / "stateful.py", source)
        training = build_tiny_training("stateful" if adaptation else "source-only", steps=2, **recipe_overrides)
        return Trainer(training, start_runtime(CPU, True))

    return build


def collect_labels(segmenter, frames, weather):
    """Return the labels of each pass, by frame name and condition."""
    labels = []
    evaluate(segmenter, frames, weather, lambda _, pass_labels: labels.append(pass_labels))
    return dict(zip([(frame.name, name) for frame in frames for name in (ALL, *weather)], labels, strict=True))


def assert_independent_of_schedule(open_segmenter, frames):
    """Each shard gets a newly loaded model, as it does on another worker or after a kill."""
    rng = np.random.default_rng(0)
    expected = collect_labels(open_segmenter(), frames, WEATHER)
    for shard_count in (1, 2):
        weather = tuple(WEATHER[index] for index in rng.permutation(len(WEATHER))[:shard_count])
        for shard in np.array_split(rng.permutation(len(frames)), shard_count):
            for key, labels in collect_labels(open_segmenter(), [frames[index] for index in shard], weather).items():
                np.testing.assert_array_equal(labels, expected[key], str(key))


@pytest.mark.parametrize("adaptation", ["none", *ADAPTATIONS])
def test_network_labels_are_independent_of_order_shards_and_conditions(adaptation, build_trainer, frames):
    checkpoint = build_trainer(ADAPTATIONS.get(adaptation)).build_checkpoint(np.zeros(0, np.uint64), False).to_bytes()
    assert_independent_of_schedule(lambda: load_network(checkpoint, "model", CPU, print), frames[:3])


def test_model_file_labels_are_independent_of_order_shards_and_conditions(tmp_path, frames, request):
    def open_segmenter():
        segmenter = ProcessSegmenter(ModelFile(path=str(write_model(tmp_path))), SEMANTIC_KITTI)
        request.addfinalizer(segmenter.close)
        return segmenter

    assert_independent_of_schedule(open_segmenter, frames[:3])


def test_backbone_state_is_restored_for_each_scan(build_trainer, tmp_path, monkeypatch):
    source = SHALLOW.replace("return self.second", "self.classifier.bias.data[0] += 1\n        return self.second")
    install_plugin(monkeypatch, "SQUALL_BACKBONES", tmp_path / "shallow.py", source)
    trainer = build_trainer(backbone="shallow")
    segmenter = NetworkSegmenter(trainer.predictor, trainer.training, trainer.runtime)
    np.testing.assert_array_equal(
        segmenter(make_synthetic_scan()).confidence, segmenter(make_synthetic_scan()).confidence
    )


@pytest.mark.parametrize("adaptation", ["batch statistics", "tent"])
def test_validation_leaves_the_trained_weights_unchanged(adaptation, build_trainer, frames):
    validated_trainer = build_trainer(ADAPTATIONS[adaptation])
    list(fit(validated_trainer, Source(frames, frames[:1], "validation")))
    plain_trainer = build_trainer()
    list(plain_trainer.run(frames))
    torch.testing.assert_close(validated_trainer.net.state_dict(), plain_trainer.net.state_dict(), rtol=0, atol=0)


def test_evaluate_rejects_a_method_with_global_state(build_trainer, frames):
    trainer = build_trainer("call_log.append(1); return net(batch).roll(min(len(call_log), 2), 1)")
    with pytest.raises(ModelError, match="is stateful"):
        evaluate(NetworkSegmenter(trainer.predictor, trainer.training, trainer.runtime), frames[:2])


@pytest.mark.parametrize("frame_count", [1, 4])
@pytest.mark.parametrize(
    "stateful_line",
    [
        "history.append(1); labels[: int(1000 * 0.9 ** len(history))] = 1",
        "labels[points[:, 0] > (history or [0])[-1]] = 1; history.append(points[0, 0])",
        "history.append(1); labels[:500] = len(history) % 3",
    ],
    ids=["running mean", "previous scan", "call counter"],
)
def test_evaluate_rejects_a_stateful_model_file(stateful_line, frame_count, tmp_path, frames):
    model_file = ModelFile(path=str(write_model(tmp_path, stateful_line, preamble="history = []\n")))
    expected_error = pytest.raises(ModelError, match="On 00/000000: the model is stateful")
    with closing(ProcessSegmenter(model_file, SEMANTIC_KITTI)) as segmenter, expected_error:
        evaluate(segmenter, frames[:frame_count])


def test_evaluate_rejects_a_function_with_running_statistics(frames):
    running_mean = np.zeros(3)

    def segment(points):
        running_mean[:] += 0.1 * (points[:, :3].mean(0) - running_mean)
        return np.where(points[:, 1] > running_mean[1], 8, 0)

    with pytest.raises(ModelError, match="is stateful"):
        evaluate(FunctionSegmenter(segment, SEMANTIC_KITTI), frames)


@pytest.mark.parametrize("noise_fraction", [0.001, 0.02, 0.3])
def test_evaluate_accepts_a_function_that_samples_at_random(noise_fraction, frames):
    rng = np.random.default_rng(0)

    def segment(points):
        return np.where(rng.random(len(points)) < noise_fraction, 0, 8)

    for _ in range(10):
        assert evaluate(FunctionSegmenter(segment, SEMANTIC_KITTI), frames[:2])[ALL].compute_scores().miou > 0
