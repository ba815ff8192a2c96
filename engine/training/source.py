"""Selection of a run's training and validation scans. Validation never uses a target."""

from dataclasses import dataclass

from engine.classes import IGNORE
from engine.common.errors import SquallError
from engine.common.text import format_count
from engine.datasets.base import Frame
from engine.datasets.split import SplitRef
from engine.recipe import Recipe

HOLD_OUT_FRACTION = 0.05
VALIDATION_COUNT = 10  # in each run
TRAINING_SCANS_PER_VALIDATION_SCAN = 20
MIN_SCANS_FOR_CURVE = 4  # when validation is only plotted; fewer in a run of under 300 steps
MIN_SCANS_FOR_SELECTION = 20  # when validation selects the checkpoint
MAX_VALIDATION_SCANS = 200


@dataclass(frozen=True)
class Source:
    """The frames that a run trains and validates on."""

    frames: list[Frame]
    validation: list[Frame]  # empty if there is no validation
    validation_name: str  # where the validation frames come from, for the run's log


def open_source(source: SplitRef, recipe: Recipe) -> Source:
    """Return the split's frames, and evenly spaced validation frames from its dataset's `val` split or a hold-out.

    Raises SquallError if the recipe needs a hold-out and the split has fewer than two scans.
    """
    frames = source.list_frames()
    validation_frames = source.open_splits().get("val", []) if source.split == "train" else []
    validation_name = f"{source.dataset}:val"
    # A hold-out costs training scans, so one is made only when the checkpoint is selected on it.
    if not validation_frames and recipe.checkpoint == "best":
        if len(frames) < 2:
            raise SquallError(f"{source} has too few scans to hold some out. Use checkpoint=last.")
        hold_out_count = max(1, int(len(frames) * HOLD_OUT_FRACTION))
        validation_frames = frames[-hold_out_count:]
        frames = frames[:-hold_out_count]
        validation_name = f"the last {format_count(hold_out_count, 'scan')} of {source}"
    sample_count = min(len(validation_frames), _count_validation_scans(recipe))
    sample = [validation_frames[index * len(validation_frames) // sample_count] for index in range(sample_count)]
    return Source(frames, sample, validation_name)


def concatenate_sources(sources: list[Source]) -> Source:
    """Return one source with the frames of all, so that every scan is sampled equally often."""
    return Source(
        [frame for source in sources for frame in source.frames],
        [frame for source in sources for frame in source.validation],
        " and ".join(source.validation_name for source in sources if source.validation),
    )


def validate_labelled(source: Source, name: str) -> None:
    """Raise SquallError if no training frame has a labelled point."""
    if not any((frame.read_ground_truth()[1] != IGNORE).any() for frame in source.frames):
        raise SquallError(f"{name} has no labelled point, so there is nothing to learn.")


def _count_validation_scans(recipe: Recipe) -> int:
    """Return the scan count of one validation: a fixed fraction of the training's work, within limits."""
    full_scan_count = recipe.steps * recipe.batch_size * recipe.crop_degrees / 360
    budget = int(full_scan_count / TRAINING_SCANS_PER_VALIDATION_SCAN / VALIDATION_COUNT)
    if recipe.checkpoint == "best":
        min_count = MIN_SCANS_FOR_SELECTION
    else:
        min_count = min(MIN_SCANS_FOR_CURVE, recipe.steps // 100 + 1)
    return min(max(budget, min_count), MAX_VALIDATION_SCANS)
