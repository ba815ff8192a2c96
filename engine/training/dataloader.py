"""Training batches. A sample's randomness derives from (seed, step, sample index), so steps are independent."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from engine.augment import crop_random_sector
from engine.common.errors import SquallError, add_error_context
from engine.datasets.base import Frame
from engine.methods.base import Method
from engine.methods.loading import load_method
from engine.networks.inputs import Voxels, build_voxels, stack_voxels, transform_intensity
from engine.recipe import Recipe, Training
from engine.scans.scan import Scan
from engine.sparse.voxels import voxelise

BATCH_TIMEOUT_SECONDS = 300


class StepDataset(Dataset):
    """Item `step` is that step's batch: one stack of voxels for each of the method's views.

    A SquallError is returned, not raised, since DataLoader would bury its message in a loader process's traceback.
    """

    def __init__(self, frames: list[Frame], training: Training, with_levels: bool = False) -> None:
        self.frames = frames
        self.training = training
        self.with_levels = with_levels

    @cached_property
    def _method_and_options(self) -> tuple[type[Method], Method.Options]:
        """Loaded lazily in each loader process, since a class from a user's file cannot be pickled."""
        method_class = load_method(self.training.method)
        return method_class, method_class.Options(**self.training.options)

    def __getitem__(self, step: int) -> list[Voxels] | SquallError:
        try:
            samples = [self._load_sample(step, index) for index in range(self.training.recipe.batch_size)]
        except SquallError as error:
            return error
        views = [stack_voxels(list(view)) for view in zip(*samples, strict=True)]
        return [view.with_levels() for view in views] if self.with_levels else views

    def _load_sample(self, step: int, sample_index: int) -> list[Voxels]:
        """Return the voxelised views of one scan of a step's batch."""
        seed = self.training.seed
        recipe = self.training.recipe
        epoch, position = divmod(step * recipe.batch_size + sample_index, len(self.frames))
        frame = self.frames[_shuffle_epoch(seed, epoch, len(self.frames))[position]]
        rng = np.random.default_rng([seed, 1, step, sample_index])
        method_class, options = self._method_and_options

        def draw_scan() -> Scan:
            return self.frames[rng.integers(len(self.frames))].read().normalize_height()

        views = method_class.views(frame.read().normalize_height(), options, rng, draw_scan)
        with add_error_context(frame.name):
            return [build_training_voxels(transform_intensity(view, options.intensity), recipe, rng) for view in views]


@lru_cache(2)
def _shuffle_epoch(seed: int, epoch: int, frame_count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(frame_count)


def build_training_voxels(scan: Scan, recipe: Recipe, rng: np.random.Generator) -> Voxels:
    """Crop the scan to a random sector, voxelise it, and drop random voxels beyond the recipe's `max_voxels`."""
    if recipe.crop_degrees < 360:
        scan = crop_random_sector(scan, rng, recipe.crop_degrees)
    keys, first_point_indices, _ = voxelise(scan.xyz, recipe.voxel_size, recipe.grid == "fixed")
    max_voxel_count = int(recipe.max_voxels * scan.voxel_cap_fraction)
    if len(keys) > max_voxel_count:
        dropped_rows = rng.choice(len(keys), len(keys) - max_voxel_count, replace=False, shuffle=False)
        keys = np.delete(keys, dropped_rows)
        first_point_indices = np.delete(first_point_indices, dropped_rows)
    return build_voxels(keys, scan.take(first_point_indices), recipe)


class SharedMemoryCollator:
    """Moves a batch's arrays to shared memory. Once that has been full, it leaves them as arrays, to be pickled.

    DataLoader's queue would silently drop a batch that does not fit, and the trainer would then wait for it.
    """

    _use_shared_memory = True

    def __call__(self, item: Any) -> Any:
        if isinstance(item, list):
            return [self(element) for element in item]
        if hasattr(item, "_make"):  # a NamedTuple
            return item._make(map(self, item))
        if isinstance(item, np.ndarray) and self._use_shared_memory:
            try:
                return torch.from_numpy(item).share_memory_()
            except RuntimeError:
                self._use_shared_memory = False
        return item


def load_steps(
    frames: list[Frame], training: Training, first_step: int, loader_count: int, with_levels: bool = False
) -> Iterator[list[Voxels]]:
    """Yield the views of each step from `first_step` on, prepared by `loader_count` processes, or inline if that is 0.

    Raises SquallError if a scan cannot be loaded, or if no batch arrives within BATCH_TIMEOUT_SECONDS.
    """
    loader = DataLoader(
        StepDataset(frames, training, with_levels),
        batch_size=None,
        sampler=range(first_step, training.recipe.steps),
        num_workers=loader_count,
        collate_fn=SharedMemoryCollator() if loader_count else None,
        timeout=BATCH_TIMEOUT_SECONDS if loader_count else 0,
        multiprocessing_context="spawn" if loader_count else None,
        pin_memory=loader_count > 0 and torch.cuda.is_available(),
    )
    try:
        for views in loader:
            if isinstance(views, SquallError):
                raise views
            yield views
    except RuntimeError as error:
        if not str(error).startswith("DataLoader timed out"):
            raise
        raise SquallError(
            f"No batch was loaded in {BATCH_TIMEOUT_SECONDS} s. Check the dataset's disk and the method's `views`."
        ) from error
