"""Prediction uses every change that a method makes to the network, or else the method is rejected."""

import numpy as np
import pytest
import torch

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.methods import list_built_in_methods
from engine.models.checkpoint import read_checkpoint
from engine.models.header import compact_checkpoint, count_parameters
from engine.models.network import NetworkSegmenter, load_network
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from engine.training.trainer import Trainer
from tests.support.plugins import DEEP_HEAD, SHALLOW, build_method_source, install_plugin
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan, write_kitti

CPU = Compute(device="cpu", precision="fp32")
TWO_CLASSES = ClassSet(classes={"ground": {}, "other": {}})
OWN_HEAD = "self.head = nn.Linear(width, classes)"
NETWORK_CHANGES = {
    "own head": DEEP_HEAD,
    "replaced classifier": build_method_source(
        "net.classifier = nn.Sequential(nn.Linear(width, 9), nn.Linear(9, classes))"
    ),
    "hook": build_method_source("net.stem[1].register_forward_hook(lambda module, inputs, output: -3 * output)"),
    "hook with weights": build_method_source(
        "self.mix = nn.Linear(classes, classes); net.register_forward_hook(lambda *call: self.mix(call[2]))"
    ),
    "patched function": build_method_source("net.classify = lambda features: -net.classifier(features).float()"),
}


@pytest.fixture
def frames(tmp_path):
    return open_dataset("semantickitti", write_kitti(tmp_path / "toy"))["train"]


@pytest.fixture
def install_method(tmp_path, monkeypatch):
    return lambda code: install_plugin(monkeypatch, "SQUALL_METHODS", tmp_path / "mine.py", code)


def build_trainer(method, classes=SEMANTIC_KITTI, start=None, log=print, **recipe_overrides):
    training = build_tiny_training(
        method, options={"image_scale": 0.25} if method == "grc" else {}, steps=2, **recipe_overrides
    )
    return Trainer(training, start_runtime(CPU, True, log), classes, start)


def serialize_checkpoint(trainer, resumable=False):
    return trainer.build_checkpoint(np.zeros(0, np.uint64), resumable).to_bytes()


def check_predicts_as_trained(trainer):
    live = NetworkSegmenter(trainer.predictor, trainer.training, trainer.runtime)(make_synthetic_scan())
    stored = load_network(serialize_checkpoint(trainer), "model", CPU, print)
    np.testing.assert_array_equal(stored(make_synthetic_scan()).confidence, live.confidence)
    inspection = stored.inspect(make_synthetic_scan(), draw_count=2)
    np.testing.assert_array_equal(inspection.confidence, live.confidence)
    assert len(stored.extract_features(make_synthetic_scan(), np.arange(5))) == 5
    return inspection


@pytest.mark.parametrize("change", NETWORK_CHANGES)
def test_prediction_uses_method_change_to_network(change, install_method, frames, monkeypatch):
    install_method(NETWORK_CHANGES[change])
    trainer = build_trainer("mine", log=pytest.fail)
    list(trainer.run(frames))
    assert check_predicts_as_trained(trainer).confidence_std is None
    monkeypatch.delenv("SQUALL_METHODS")
    with pytest.raises(SquallError, match=r"needs the method 'mine'.*SQUALL_METHODS"):
        load_network(serialize_checkpoint(trainer), "model", CPU, print)


def test_model_loads_without_method_when_network_is_unchanged(install_method, frames, monkeypatch):
    install_method(build_method_source(OWN_HEAD, "net(views[0]) + self.head(net.embed(views[0]))"))
    trainer = build_trainer("mine")
    list(trainer.run(frames))
    monkeypatch.delenv("SQUALL_METHODS")
    assert check_predicts_as_trained(trainer).confidence_std is not None


@pytest.mark.parametrize(
    ("init", "logits", "expected_message"),
    [
        (OWN_HEAD, "self.head(net.embed(views[0]))", "Define `predict"),
        (f"{OWN_HEAD}; net.classifier.requires_grad_(False)", "self.head(net.embed(views[0]))", "Define `predict"),
        ("pass", "net.register_forward_hook(lambda *call: -call[2]) and net(views[0])", "in `__init__`"),
        ("net.classifier = nn.Linear(width, 25)", "net(views[0])", "voxels by classes"),
        (
            "unsaved = nn.Linear(classes, classes); net.register_forward_hook(lambda *call: unsaved(call[2]))",
            "net(views[0])",
            "once it is saved",
        ),
    ],
)
def test_first_step_rejects_method_before_updating_weights(init, logits, expected_message, install_method, frames):
    install_method(build_method_source(init, logits))
    trainer = build_trainer("mine")
    before = trainer.net.stem[0].kernel.clone()
    with pytest.raises(SquallError, match=expected_message):
        next(trainer.run(frames))
    assert torch.equal(before, trainer.net.stem[0].kernel)


def test_first_step_warns_about_layers_that_prediction_skips(install_method, frames):
    install_method(
        build_method_source("self.mix = nn.Linear(width, width)", "net.classify(self.mix(net.embed(views[0])))")
    )
    log_messages = []
    list(build_trainer("mine", log=log_messages.append).run(frames))
    assert len(log_messages) == 1 and "prediction skips" in log_messages[0]


def test_best_checkpoint_keeps_method_weights_of_best_step(install_method, frames):
    install_method(DEEP_HEAD)
    trainer = build_trainer("mine")
    steps = trainer.run(frames)
    next(steps)
    trainer.update_best(1)
    best = trainer.method.head[0].weight.clone()
    next(steps)
    resumed = build_trainer("mine")
    resumed.resume(read_checkpoint(serialize_checkpoint(trainer, True), "run"))
    assert torch.equal(read_checkpoint(serialize_checkpoint(resumed), "model").groups["method"]["head.0.weight"], best)


@pytest.mark.parametrize("method", list_built_in_methods())
def test_built_in_method_trains_on_spvcnn(method, frames):
    trainer = build_trainer(method, backbone="spvcnn")
    next(trainer.run(frames))
    assert trainer.needs_method == (method == "grc")
    assert (check_predicts_as_trained(trainer).confidence_std is None) == (method == "grc")


@pytest.mark.parametrize(
    ("method", "backbone"), [("grc", "minkunet"), ("dguil", "minkunet"), ("pointdr", "minkunet"), ("grc", "spvcnn")]
)
def test_parameter_count_matches_predictor(method, backbone):
    trainer = build_trainer(method, backbone=backbone)
    assert count_parameters(serialize_checkpoint(trainer)) == sum(
        weight.numel() for weight in trainer.predictor.parameters()
    )


def test_backbone_without_levels_supports_only_methods_that_need_none(tmp_path, monkeypatch, frames):
    install_plugin(monkeypatch, "SQUALL_BACKBONES", tmp_path / "shallow.py", SHALLOW)
    trainer = build_trainer("pointdr", backbone="shallow")
    list(trainer.run(frames))
    assert check_predicts_as_trained(trainer).confidence_std is None
    with pytest.raises(SquallError, match="dguil needs a backbone with `encode`"):
        build_trainer("dguil", backbone="shallow")


def test_fine_tuning_initialises_teacher_from_parent_with_new_head():
    parent = read_checkpoint(serialize_checkpoint(build_trainer("source-only", seed=1)), "parent")
    same_classes, new_classes = (build_trainer("dguil", classes, parent) for classes in (SEMANTIC_KITTI, TWO_CLASSES))
    assert torch.equal(same_classes.net.classifier.weight, parent.groups["net"]["classifier.weight"])
    assert torch.equal(new_classes.method.teacher.stem[0].kernel, parent.groups["net"]["stem.0.kernel"])
    assert load_network(serialize_checkpoint(new_classes), "child", CPU, print).classes == TWO_CLASSES
    with pytest.raises(SquallError, match="backbone=minkunet, so this run cannot have spvcnn"):
        build_trainer("dguil", start=parent, backbone="spvcnn")


def test_fine_tuning_with_added_features_preserves_predictions(frames):
    parent_trainer = build_trainer("source-only", features=["one", "z"])
    parent = read_checkpoint(serialize_checkpoint(parent_trainer), "parent")
    scan = frames[0].read()
    child = build_trainer("source-only", start=parent, features=["one", "z", "dz", "intensity"])
    before, after = (
        load_network(serialize_checkpoint(trainer), "model", CPU, print)(scan).confidence
        for trainer in (parent_trainer, child)
    )
    np.testing.assert_allclose(before, after, rtol=1e-5)
    with pytest.raises(SquallError, match="features="):
        build_trainer("source-only", start=parent, features=["z", "one", "dz"])


def test_fine_tuning_changed_network_requires_same_method():
    parent = read_checkpoint(serialize_checkpoint(build_trainer("grc", seed=1)), "parent")
    assert torch.equal(build_trainer("grc", TWO_CLASSES, parent).method.queries, parent.groups["method"]["queries"])
    with pytest.raises(SquallError, match="grc changed the network"):
        build_trainer("dguil", start=parent)


def test_compact_export_predicts_when_model_needs_its_method():
    checkpoint = serialize_checkpoint(build_trainer("grc"))
    assert read_checkpoint(checkpoint, "model").header.needs_method
    expected = load_network(checkpoint, "model", CPU, print)(make_synthetic_scan())
    actual = load_network(compact_checkpoint(checkpoint, "model"), "model", CPU, print)(make_synthetic_scan())
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=0.01)
