"""Writing a split's predictions as a submission to its benchmark."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from db.repositories.leases import Lease
from db.repositories.models import get_model
from engine.datasets.base import Frame
from engine.datasets.official_counts import describe_split_difference
from engine.models.segmenter import Segmenter, segment_scans
from engine.scoring.submission import write_lidarseg, write_submission
from workers.execution.progress import Progress
from workers.execution.segmenters import open_segmenter
from workers.files import OutputWriter
from workers.jobs.predict import PredictSpec
from workers.queue.jobs import Job


def run_predict_job(lease: Lease, job: Job, spec: PredictSpec) -> dict[str, Any]:
    """Write the submission. The outcome's `incomplete` says how the split differs from the official one, if it does."""
    target = spec.target
    frames = target.list_frames()
    model = get_model(lease.home, spec.model)
    with (
        OutputWriter(lease.home).open_stream(Path(spec.output), spec.output_signature) as file,
        open_segmenter(lease.home, model, spec.compute, lease.log) as segmenter,
    ):
        predictions = _iterate_predictions(lease, segmenter, frames)
        if target.kind == target.classes.name == "nuscenes":
            write_lidarseg(file, target.split, predictions)
        else:
            export_ids = target.classes.export_ids
            write_submission(file, ((name, export_ids[labels].tobytes()) for name, labels in predictions))
    difference = describe_split_difference(target.kind, target.split, frames)
    return {"model": spec.model, "output": spec.output, "scans": len(frames), "incomplete": difference}


def _iterate_predictions(lease: Lease, segmenter: Segmenter, frames: list[Frame]) -> Iterator[tuple[str, np.ndarray]]:
    progress = Progress(lease, "predicting", len(frames))
    segmenter = segmenter.configure_for_scan_count(len(frames))
    for frame, _, prediction in segment_scans(segmenter, frames, lambda frame: (frame.name, frame.read_unlabelled())):
        yield frame.name, prediction.labels
        progress.advance()
