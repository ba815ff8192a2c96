import numpy as np
import pytest
import torch

from engine.common.errors import SquallError
from engine.datasets import open_dataset
from engine.datasets.split import SplitRef
from engine.methods import find_method_files
from engine.models.checkpoint import read_checkpoint
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.runtime import get_loader_count, start_runtime
from engine.recipe import resolve_recipe
from engine.scoring.evaluation import evaluate
from engine.training.dataloader import SharedMemoryCollator, StepDataset, load_steps
from engine.training.source import open_source
from engine.training.trainer import Trainer, build_optimiser, compute_learning_rate
from tests.support.runs import build_tiny_training
from tests.support.scans import write_kitti

NO_SCANS = np.zeros(0, np.uint64)


@pytest.fixture
def splits(tmp_path):
    return open_dataset("semantickitti", write_kitti(tmp_path))


def build_trainer(training):
    if training.method == "grc":  # its image is as large for a toy scan as for a real one
        training = training.model_copy(update={"options": {"image_scale": 0.25}})
    return Trainer(training, start_runtime(Compute(device="cpu"), training=True))


@pytest.mark.parametrize("method", find_method_files())
def test_method_learns_synthetic_scans(method, splits):
    trainer = build_trainer(build_tiny_training(method, steps=60, learning_rate=0.02))
    losses = [trainer.read_losses()["segmentation"] for _ in trainer.run(splits["train"])]
    assert np.mean(losses[-5:]) < losses[0] / 3
    results = evaluate(NetworkSegmenter(trainer.predictor, trainer.training, trainer.runtime), splits["val"])
    assert results["all"].compute_scores().miou > 60


@pytest.mark.parametrize(
    ("method", "optimiser"), [*((name, "adamw") for name in find_method_files()), ("dguil", "sgd"), ("patches", "muon")]
)
def test_resumed_run_matches_uninterrupted_run(method, optimiser, splits):
    training = build_tiny_training(method, optimiser=optimiser)
    uninterrupted = build_trainer(training)
    checkpoints = [
        uninterrupted.build_checkpoint(NO_SCANS, True).to_bytes() for _ in uninterrupted.run(splits["train"])
    ]
    resumed = build_trainer(training)
    resumed.resume(read_checkpoint(checkpoints[1], "step 2"))
    assert list(resumed.run(splits["train"])) == [3, 4]
    assert resumed.build_checkpoint(NO_SCANS, True).to_bytes() == checkpoints[-1]


def test_training_is_determined_by_seed(splits):
    def train_weights(seed):
        trainer = build_trainer(build_tiny_training("dguil", seed))
        list(trainer.run(splits["train"]))
        return trainer.net.classifier.weight

    assert torch.equal(train_weights(1), train_weights(1))
    assert not torch.equal(train_weights(1), train_weights(2))


def test_dguil_loss_is_finite_at_minimum_width(splits):
    trainer = build_trainer(build_tiny_training("dguil", width=0.05, steps=2))
    list(trainer.run(splits["train"]))
    assert trainer.net.level_widths[1] == 1
    assert np.isfinite(list(trainer.read_losses().values())).all()


def test_dguil_checkpoint_contains_teacher():
    checkpoint = build_trainer(build_tiny_training("dguil")).build_checkpoint(NO_SCANS, resumable=False)
    assert {f"teacher.{name}" for name in checkpoint.groups["net"]} == set(checkpoint.groups["method"])


def test_read_losses_raises_after_divergence(splits):
    trainer = build_trainer(build_tiny_training(optimiser="sgd", learning_rate=1e30))
    list(trainer.run(splits["train"]))
    with pytest.raises(SquallError, match=r"loss became (nan|inf).*learning_rate"):
        trainer.read_losses()


def test_loader_processes_match_inline_batches(splits):
    training = build_tiny_training("pointdr", steps=2)
    for inline_views, loader_views in zip(
        *(load_steps(splits["train"], training, 0, loader_count) for loader_count in (0, 1)), strict=True
    ):
        assert all(torch.equal(a.features, b.features) for a, b in zip(inline_views, loader_views, strict=True))


def test_collator_keeps_arrays_when_shared_memory_is_full(splits, monkeypatch):
    def raise_no_space(tensor):
        raise RuntimeError("No space left on device")

    views = StepDataset(splits["train"], build_tiny_training())[0]
    assert SharedMemoryCollator()(views)[0].keys.is_shared()
    monkeypatch.setattr(torch.Tensor, "share_memory_", raise_no_space)
    assert SharedMemoryCollator()(views)[0].keys is views[0].keys


def test_load_steps_raises_on_timeout(splits, monkeypatch):
    monkeypatch.setattr("engine.training.dataloader.BATCH_TIMEOUT_SECONDS", 0.01)
    with pytest.raises(SquallError, match="No batch was loaded"):
        next(load_steps(splits["train"], build_tiny_training(), 0, 1))


@pytest.mark.parametrize(("core_count", "slot_count", "loader_count"), [(2, 1, 1), (128, 1, 6), (32, 8, 3)])
def test_loader_count_follows_cores_per_slot(core_count, slot_count, loader_count, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(core_count), raising=False)
    monkeypatch.setenv("SQUALL_SLOTS", str(slot_count))
    assert get_loader_count(torch.device("cuda")) == loader_count


def test_sgd_momentum_is_zero_after_skipped_first_step():
    weight = torch.nn.Parameter(torch.ones(1000))
    optimiser = build_optimiser(build_tiny_training(optimiser="sgd", weight_decay=0).recipe, [weight])
    assert not optimiser.state[weight]["momentum_buffer"].any()
    scaler = torch.amp.GradScaler("cpu")
    for factor in (torch.inf, 0):
        optimiser.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimiser)
        scaler.update()
    assert (weight == 1).all()


def test_max_voxels_applies_to_each_scan(splits):
    (view,) = next(load_steps(splits["train"], build_tiny_training(max_voxels=100), 0, 0))
    assert len(view.keys) == 200 and (view.keys.diff() > 0).all()


def test_paper_preset_has_fifty_epochs_with_cosine_decay():
    recipe = resolve_recipe("paper", 19_130)
    assert recipe.steps == 239_150
    assert [compute_learning_rate(recipe, step) for step in (0, 119_575)] == pytest.approx([0.24, 0.12])


def test_open_source_holds_out_scans_without_val_split(tmp_path):
    split = SplitRef(dataset="a", kind="wads", path=str(write_kitti(tmp_path)), split="all", label_map="wads")
    assert len(open_source(split, build_tiny_training().recipe).frames) == 6
    source = open_source(split, build_tiny_training(checkpoint="best").recipe)
    assert source.frames + source.validation == split.list_frames()
    assert source.validation_name == "the last 1 scan of a:all"


def test_open_source_uses_more_validation_scans_to_select_checkpoint():
    streets = SplitRef(dataset="streets", kind="streets", path="", split="train", label_map="streets")
    recipes = (resolve_recipe("quick", 1, {"checkpoint": rule}) for rule in ("last", "best"))
    assert [len(open_source(streets, recipe).validation) for recipe in recipes] == [4, 20]
