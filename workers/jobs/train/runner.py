"""Training a model with resumable checkpoints, then evaluating it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from db.repositories.jobs import VALIDATION_CURVE, get_progress_directory
from db.repositories.leases import Lease
from db.repositories.models import find_model, save_model
from engine.common.errors import SquallError
from engine.common.text import format_count
from engine.methods.loading import get_loaded_training_code
from engine.models.checkpoint import read_checkpoint
from engine.models.header import Lineage
from engine.networks.runtime import start_runtime
from engine.training.fit import fit
from engine.training.trainer import Trainer
from workers.errors import format_expected_error, is_disk_full_error
from workers.execution.progress import Progress
from workers.execution.targets import open_target
from workers.jobs.evaluate.runner import run_evaluate_job
from workers.jobs.train import TrainSpec
from workers.jobs.train.digest import compute_run_digest
from workers.jobs.train.inputs import TrainingInputs, open_training_inputs
from workers.queue.jobs import Job


def run_train_job(lease: Lease, job: Job, spec: TrainSpec) -> dict[str, Any]:
    """Train and store the model, then return the outcome of `run_evaluate_job` on it."""
    if not find_model(lease.home, job.name):  # an earlier attempt may have stopped during the evaluation
        _train_model(lease, job, spec)
    lease.home.artifacts.remove(get_progress_directory(job.id))
    return run_evaluate_job(lease, job, spec.to_evaluate_spec(job.name))


def _train_model(lease: Lease, job: Job, spec: TrainSpec) -> None:
    home = lease.home
    lease.update(stage="checking the scans")
    inputs = open_training_inputs(home, spec)
    method_code = get_loaded_training_code(spec.training)
    source = inputs.source
    origin = inputs.origin
    # The targets are opened now, so that an invalid one fails the job before hours of training.
    fingerprints = {split: open_target(home, split, inputs.seen_scans).board.fingerprint for split in spec.targets}
    lease.update(digest=compute_run_digest(spec, fingerprints | inputs.fingerprints, method_code))

    runtime = start_runtime(spec.compute, training=True, log=lease.log)
    trainer = Trainer(spec.training, runtime, origin.classes, inputs.parent)
    trainer.lineage = Lineage(source=origin.source_fingerprint, method_code=method_code)
    lease.log(
        f"Training {spec.training.method} on {format_count(len(source.frames), 'scan')} of {origin.source} ({runtime})."
    )
    if source.validation:
        lease.log(f"Validating on {format_count(len(source.validation), 'scan')} from {source.validation_name}.")
    if job.checkpoint:
        _resume_training(lease, trainer, job.checkpoint, inputs.sampled_ids)
    lease.delete_curve_points_after(trainer.step)
    steps_per_second = _run_steps(lease, trainer, inputs, job.checkpoint)

    origin = replace(
        origin,
        trained_weather=tuple(dict.fromkeys([*origin.trained_weather, *trainer.method.trained_weather()])),
        runtime=str(runtime),
        method_code=method_code,
        training_seconds=spec.training.recipe.steps / steps_per_second if steps_per_second else None,
    )
    checkpoint = trainer.build_checkpoint(inputs.seen_scans.scan_ids, resumable=False)
    checkpoint.groups["seen"]["tail_signatures"] = torch.tensor(inputs.seen_scans.tail_signatures).contiguous()
    save_model(lease, job.name, checkpoint.to_bytes(), origin)


def _resume_training(lease: Lease, trainer: Trainer, checkpoint_key: str, sampled_ids: np.ndarray) -> None:
    """Restore `trainer`. Raises SquallError if the checkpoint is damaged, or the source or method has changed."""
    try:
        checkpoint = read_checkpoint(lease.home.artifacts.read(checkpoint_key), checkpoint_key)
    except SquallError as error:
        lease.update(checkpoint=None)
        raise SquallError("The run's last checkpoint is damaged or missing. Retry trains it from the start.") from error
    if stored_lineage := checkpoint.header.lineage:
        has_changed = stored_lineage != trainer.lineage
        is_same_source = trainer.lineage is not None and stored_lineage.source == trainer.lineage.source
    else:  # a checkpoint of format 1
        has_changed = not np.array_equal(checkpoint.seen_scans, sampled_ids)
        is_same_source = not has_changed
    if has_changed:
        subject = "method's code has" if is_same_source else "source's scans or labels have"
        raise SquallError(
            f"The {subject} changed since this run began, so it cannot resume. Undo the change, or start a new run."
        )
    trainer.resume(checkpoint)
    lease.log(f"Resuming from step {trainer.step}.")


def _run_steps(lease: Lease, trainer: Trainer, inputs: TrainingInputs, checkpoint_key: str | None) -> float | None:
    """Run the remaining steps with periodic checkpoints, and return the steps per second."""
    step_count = trainer.training.recipe.steps
    progress = Progress(lease, "training", step_count, trainer.step)
    saved_at = time.monotonic()
    for step, losses, miou, is_best in fit(trainer, inputs.source):
        progress.advance()
        if values_by_curve := losses | ({} if miou is None else {VALIDATION_CURVE: miou}):
            lease.add_curve_points(step, values_by_curve)
        if is_best:
            lease.log(f"Step {step} is the best so far, with mIoU {miou:.1f}.")
        if step < step_count and time.monotonic() - saved_at >= lease.home.settings.checkpoint_seconds:
            data = trainer.build_checkpoint(inputs.seen_scans.scan_ids, resumable=True).to_bytes()
            checkpoint_key = _save_checkpoint(lease, data, checkpoint_key)
            del data  # as large as the optimiser's state, so it is not held until the next checkpoint
            saved_at = time.monotonic()
    return progress.get_throughput()


def _save_checkpoint(lease: Lease, data: bytes, previous_key: str | None) -> str | None:
    """Store a checkpoint in place of `previous_key`, and return the key of the newest stored checkpoint.

    An unreachable artifact store is only logged, so that an outage does not cost hours of training.
    """
    store = lease.home.artifacts
    try:
        key = store.add(get_progress_directory(lease.job_id), ".safetensors", data)
    except Exception as error:
        reason = format_expected_error(error)
        if is_disk_full_error(error) or not reason:  # neither a full disk nor a bug is transient
            raise
        lease.log(f"A checkpoint was not saved; training continues. {reason}")
        return previous_key
    with store.remove_on_failure([key]):
        lease.record_checkpoint(key)
    if previous_key:
        with suppress(Exception):  # the directory is deleted when training ends
            store.remove(previous_key)
    return key
