"""Measurement of the duration of a DGUIL training step on a device."""

import time

from engine.datasets import open_dataset
from engine.networks.inputs import Voxels
from engine.networks.runtime import Runtime
from engine.recipe import Recipe, Training
from engine.training.dataloader import StepDataset
from engine.training.trainer import Trainer

WARM_UP_STEP_COUNT = 3


def build_benchmark_trainer(runtime: Runtime, recipe: Recipe) -> tuple[Trainer, list[Voxels]]:
    """Return a DGUIL trainer, and one batch of simulated scans for it."""
    training = Training(method="dguil", options={}, preset="paper", recipe=recipe, seed=0)
    frames = open_dataset("streets", "")["train"][: recipe.batch_size]
    views = StepDataset(frames, training, runtime.backend.uses_precomputed_levels)[0]
    if isinstance(views, Exception):
        raise views
    return Trainer(training, runtime), views


def measure_step_seconds(runtime: Runtime, recipe: Recipe, step_count: int = 20) -> float:
    """Return the mean duration of a step, excluding data loading and the compilation, tuning and check of kernels."""
    trainer, views = build_benchmark_trainer(runtime, recipe)
    _run_steps(trainer, views, WARM_UP_STEP_COUNT)
    start_time = time.perf_counter()
    _run_steps(trainer, views, step_count)
    return (time.perf_counter() - start_time) / step_count


def _run_steps(trainer: Trainer, views: list[Voxels], step_count: int) -> None:
    for _ in range(step_count):
        trainer.take_step(views)
    trainer.read_losses()  # synchronises with the device
