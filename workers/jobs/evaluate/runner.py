"""Scoring a model on targets."""

import time
from typing import Any

import numpy as np

from db.repositories.leases import Lease
from db.repositories.models import get_model
from db.repositories.predictions import PredictionWriter, compress_labels, get_prediction_directories
from db.repositories.result_writer import RunInfo
from db.repositories.shards import count_completed_scans, delete_shards, list_shards
from engine.common.text import format_count
from engine.models.model import Model
from engine.models.segmenter import Segmenter
from engine.scoring.evaluation import evaluate
from engine.weather.condition import ALL, Condition
from workers.execution.progress import Progress
from workers.execution.segmenters import load_seen_scans, open_segmenter
from workers.execution.shard_scoring import compute_worker_throughput, get_target_key, score_free_shards, sum_shards
from workers.execution.targets import Target, open_target
from workers.jobs.evaluate import EvaluateSpec
from workers.queue.jobs import Job
from workers.scheduling.shards import plan_shards

_POLL_SECONDS = 0.1


def run_evaluate_job(lease: Lease, job: Job, spec: EvaluateSpec) -> dict[str, Any]:
    """Score the model in shards, store the results, and return the model's name, the result ids and any warnings."""
    home = lease.home
    model = get_model(home, spec.model)
    seen_scans = load_seen_scans(home, model)
    targets = [open_target(home, split, seen_scans) for split in spec.targets]
    runtime = _complete_all_shards(lease, model, targets, spec)

    shards = list_shards(home, job.id)
    result_ids: list[int] = []
    warnings: list[str] = []
    for target in targets:
        target_shards = [shard for shard in shards if shard.target == get_target_key(target)]
        accumulators = sum_shards(lease, target, target_shards)
        warnings += target.validate_and_log_scores(lease, accumulators, model.classes)
        info = RunInfo(runtime, compute_worker_throughput(target_shards, passes_per_scan=1 + len(spec.weather)))
        result_ids += target.save_results(lease, model.id, accumulators, info)
    delete_shards(lease, shards)
    return {"model": model.name, "results": result_ids, "warnings": warnings}


def _complete_all_shards(lease: Lease, model: Model, targets: list[Target], spec: EvaluateSpec) -> str:
    """Score free shards and wait for stolen ones. Return the description of the device that the model ran on."""
    home = lease.home
    scan_counts = {get_target_key(target): len(target.frames) for target in targets}
    total_scan_count = sum(scan_counts.values())
    passes_per_scan = 1 + len(spec.weather)
    plan_shards(lease, scan_counts)
    if resumed_scan_count := count_completed_scans(home, lease.job_id):
        lease.log(f"Resuming after {resumed_scan_count:,} of {format_count(total_scan_count, 'scan')}.")
    with open_segmenter(home, model, spec.compute, lease.log) as segmenter:
        stage_size = total_scan_count * passes_per_scan
        progress = Progress(lease, "evaluating", stage_size, resumed_scan_count * passes_per_scan)

        def sync_progress() -> None:
            progress.advance_to(count_completed_scans(home, lease.job_id) * passes_per_scan)

        while True:  # repeated, since a stolen shard becomes free again if its worker dies
            score_free_shards(lease, lease.job_id, segmenter, targets, spec.weather, progress.advance, sync_progress)
            if count_completed_scans(home, lease.job_id) >= total_scan_count:
                return segmenter.runs_on
            time.sleep(_POLL_SECONDS)
            sync_progress()


def evaluate_in_process(
    lease: Lease, model: Model, segmenter: Segmenter, targets: list[Target], conditions: tuple[Condition, ...]
) -> dict[str, Any]:
    """Like `run_evaluate_job` without shards, for a `segmenter` that no other process can open.

    If Squall cannot run the model again, its predictions are stored too, so that Inspect can show them.
    """
    pass_count = sum(len(target.frames) for target in targets) * (1 + len(conditions))
    progress = Progress(lease, "evaluating", pass_count)
    result_ids: list[int] = []
    warnings: list[str] = []
    writers: dict[Condition, PredictionWriter] = {}

    def record_pass(condition: Condition, labels: np.ndarray) -> None:
        if writers:
            writers[condition].add(compress_labels(labels))
        progress.advance()

    for target in targets:
        progress.reset_throughput()
        if not model.is_runnable:
            scan_count = len(target.frames)
            writers = {condition: PredictionWriter(lease.artifacts, scan_count) for condition in (ALL, *conditions)}
        with lease.home.artifacts.remove_on_failure(writer.directory for writer in writers.values()):
            accumulators = evaluate(segmenter, target.frames, conditions, record_pass)
            warnings += target.validate_and_log_scores(lease, accumulators, segmenter.classes)
            directories = get_prediction_directories(writers, accumulators)
            info = RunInfo(segmenter.runs_on, progress.get_throughput(), directories)
            result_ids += target.save_results(lease, model.id, accumulators, info)
    return {"model": model.name, "results": result_ids, "warnings": warnings}
