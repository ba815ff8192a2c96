"""A complete training: its steps, periodic validation, and the selection of the best checkpoint."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.models.network import NetworkSegmenter
from engine.scoring.evaluation import evaluate
from engine.training.source import VALIDATION_COUNT, Source
from engine.training.trainer import Trainer
from engine.weather.condition import ALL

LOSS_CURVE_POINT_COUNT = 100
MAX_LOSS_INTERVAL_STEPS = 200  # divergence is detected only when the losses are read


class StepResult(NamedTuple):
    """What `fit` reports after each step."""

    number: int  # from 1
    losses: dict[str, float]  # each term's mean since the previous report of losses; empty at most steps
    validation_miou: float | None
    is_best: bool  # the best validation so far; always False unless the recipe has checkpoint="best"


def fit(trainer: Trainer, source: Source) -> Iterator[StepResult]:
    """Train to the end of the recipe, yielding after each step. Raises SquallError if the training diverges."""
    recipe = trainer.training.recipe
    loss_interval = min(max(recipe.steps // LOSS_CURVE_POINT_COUNT, 1), MAX_LOSS_INTERVAL_STEPS)
    validation_steps = {-(-recipe.steps * index // VALIDATION_COUNT) for index in range(1, VALIDATION_COUNT + 1)}
    for step in trainer.run(source.frames):
        miou = None
        is_best = False
        if source.validation and step in validation_steps:
            segmenter = NetworkSegmenter(trainer.predictor, trainer.training, trainer.runtime.get_validation_runtime())
            miou = evaluate(segmenter, source.validation)[ALL].compute_scores().miou or 0
            is_best = recipe.checkpoint == "best" and trainer.update_best(miou)
        losses = trainer.read_losses() if step % loss_interval == 0 or step == recipe.steps else {}
        yield StepResult(step, losses, miou, is_best)
