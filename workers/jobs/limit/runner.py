"""Counting the objects that a model detects at each strength of simulated effects."""

from typing import Any

from db.repositories.leases import Lease
from db.repositories.models import get_model
from db.repositories.object_counts import ObjectCountsKey, save_object_counts
from engine.common.text import format_count
from engine.scoring.object_counting import count_objects, sample_frames_evenly
from engine.scoring.objects import list_strength_conditions
from workers.execution.progress import Progress
from workers.execution.segmenters import load_seen_scans, open_segmenter
from workers.execution.targets import open_target
from workers.jobs.limit import LimitSpec
from workers.queue.jobs import Job


def run_limit_job(lease: Lease, job: Job, spec: LimitSpec) -> dict[str, Any]:
    """Store the object counts of each effect, and return the model's name."""
    home = lease.home
    model = get_model(home, spec.model)
    target = open_target(home, spec.target, load_seen_scans(home, model))
    frames = sample_frames_evenly(target.frames, spec.scans)
    pass_count = len(frames) * (1 + sum(len(list_strength_conditions(effect)) for effect in spec.effects))
    with open_segmenter(home, model, spec.compute, lease.log) as segmenter:
        progress = Progress(lease, "counting objects", pass_count)
        configured_segmenter = segmenter.configure_for_scan_count(pass_count)
        counts_by_effect = count_objects(configured_segmenter, frames, spec.effects, progress.advance)
    target.validate_unchanged(home)
    board = target.board
    save_object_counts(lease, ObjectCountsKey(model.id, *board.key[:3], len(frames)), counts_by_effect)
    lease.log(
        f"{board.target}: counted the objects of {format_count(len(frames), 'scan')} in {', '.join(spec.effects)}."
    )
    return {"model": model.name}
