"""A backbone gets only the optimisations that its own class declares."""

import numpy as np
import pytest

from engine.common.errors import SquallError
from engine.models.network import GPU_BATCH_SIZE, NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from engine.training.trainer import Trainer
from tests.support.plugins import SHALLOW, install_plugin
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan

CPU = Compute(device="cpu", precision="fp32")
SUBCLASS = """
from engine.networks.minkunet import MinkUNet

class Subclass(MinkUNet):
    {declarations}
"""


def build_trainer(backbone, parent=None, **recipe_overrides):
    return Trainer(build_tiny_training(backbone=backbone, **recipe_overrides), start_runtime(CPU, True), parent=parent)


def build_segmenter(trainer):
    return NetworkSegmenter(trainer.predictor, trainer.training, trainer.runtime)


@pytest.mark.parametrize(
    ("backbone", "declarations", "expects_state_check", "expected_batch_size"),
    [
        ("minkunet", "pass", False, GPU_BATCH_SIZE),
        ("spvcnn", "pass", False, GPU_BATCH_SIZE),
        ("subclass", "pass", True, 1),
        ("subclass", "is_stateless = True", False, 1),
        ("subclass", "has_independent_scans = True", True, 1),
        ("subclass", "is_stateless = has_independent_scans = True", False, GPU_BATCH_SIZE),
    ],
)
def test_segmenter_follows_declared_capabilities(
    backbone, declarations, expects_state_check, expected_batch_size, tmp_path, monkeypatch
):
    install_plugin(
        monkeypatch, "SQUALL_BACKBONES", tmp_path / "subclass.py", SUBCLASS.format(declarations=declarations)
    )
    trainer = build_trainer(backbone)
    trainer.runtime.backend.uses_precomputed_levels = True  # as on a GPU
    segmenter = build_segmenter(trainer)
    assert (segmenter.state_check is not None) == expects_state_check
    assert segmenter.batch_size == expected_batch_size


def test_fine_tuning_rejects_added_features_when_input_kernel_is_only_inherited(tmp_path, monkeypatch):
    install_plugin(monkeypatch, "SQUALL_BACKBONES", tmp_path / "subclass.py", SUBCLASS.format(declarations="pass"))
    parent = build_trainer("subclass", features=["z"]).build_checkpoint(np.zeros(0, np.uint64), resumable=False)
    with pytest.raises(SquallError, match="features="):
        build_trainer("subclass", parent, features=["z", "range"])


def test_fine_tuning_adds_features_when_backbone_declares_input_kernel(tmp_path, monkeypatch):
    source = SHALLOW + '\n    input_kernel_name = "first.kernel"\n'
    install_plugin(monkeypatch, "SQUALL_BACKBONES", tmp_path / "shallow.py", source)
    parent_trainer = build_trainer("shallow", features=["z"])
    parent = parent_trainer.build_checkpoint(np.zeros(0, np.uint64), resumable=False)
    child_trainer = build_trainer("shallow", parent, features=["z", "range"])
    expected = build_segmenter(parent_trainer)(make_synthetic_scan()).confidence
    np.testing.assert_allclose(build_segmenter(child_trainer)(make_synthetic_scan()).confidence, expected, rtol=1e-5)
