"""Estimating the duration of trainings."""

from collections import Counter
from statistics import fmean

from db.home import Home
from db.repositories.jobs import JobState
from engine.recipe import Recipe, Training
from workers.jobs.train import TrainSpec
from workers.queue.jobs import Job, list_runs

CPU_SECONDS_PER_SCAN = 0.7  # for one uncropped training scan at REFERENCE_WIDTH, on two cores
REFERENCE_WIDTH = 0.5
MAX_HISTORY_RUN_COUNT = 500
MIN_TIMED_STEP_COUNT = 100  # in a shorter run, start-up dominates the time per step


def estimate_duration(home: Home, trainings: list[Training]) -> tuple[float, bool]:
    """Return the total seconds of `trainings`, and whether every estimate comes from the timing of earlier runs."""
    finished_jobs = [job for job in list_runs(home, MAX_HISTORY_RUN_COUNT) if job.state == JobState.DONE]
    run_counts = Counter((training.method, training.recipe) for training in trainings)
    total_seconds = 0.0
    is_from_history = True
    for (method, recipe), run_count in run_counts.items():
        seconds = _estimate_from_history(finished_jobs, method, recipe)
        if not seconds:
            seconds = _estimate_from_recipe(recipe)
            is_from_history = False
        total_seconds += seconds * run_count
    return total_seconds, is_from_history


def _estimate_from_history(finished_jobs: list[Job], method: str, recipe: Recipe) -> float | None:
    """Return seconds from runs whose recipe differs at most in `steps`, preferring those of `method`, or None."""
    step_seconds = []
    same_method_step_seconds = []
    for job in finished_jobs:
        if not (isinstance(job.spec, TrainSpec) and job.seconds):
            continue
        earlier = job.spec.training
        is_long_enough = earlier.recipe.steps >= min(recipe.steps, MIN_TIMED_STEP_COUNT)
        if is_long_enough and earlier.recipe.model_copy(update={"steps": recipe.steps}) == recipe:
            step_seconds.append(job.seconds / earlier.recipe.steps)
            if earlier.method == method:
                same_method_step_seconds.append(step_seconds[-1])
    return fmean(same_method_step_seconds or step_seconds) * recipe.steps if step_seconds else None


def _estimate_from_recipe(recipe: Recipe) -> float:
    uncropped_seconds = CPU_SECONDS_PER_SCAN * recipe.steps * recipe.batch_size
    return uncropped_seconds * recipe.crop_degrees / 360 * recipe.width / REFERENCE_WIDTH
