"""Labelling a drive, and computing the indicators of each sweep."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from db.repositories.jobs import get_progress_directory
from db.repositories.leases import Lease
from db.repositories.models import get_model
from db.repositories.triages import SWEEPS_PER_BLOCK, LabelledSweep, save_block
from engine.classes import select_common_classes
from engine.common.errors import SquallError, add_error_context
from engine.common.prefetch import prefetch
from engine.drives.drive import Drive, Sweep, open_drive
from engine.drives.sweep_indicators import compute_indicators, rotate_scan
from engine.models.model import Model
from engine.models.segmenter import Segmenter, remap_labels
from workers.execution.progress import Progress
from workers.execution.segmenters import open_unscored_segmenter
from workers.jobs.triage import TriageSpec
from workers.queue.jobs import Job


class _OpenModel(NamedTuple):
    model: Model
    segmenter: Segmenter


def compute_input_signature(drive: Drive, models: list[Model]) -> list[str]:
    """Return a JSON value that changes whenever the drive's files or a model change."""
    return [drive.compute_signature(), *(model.checkpoint or model.probe or "" for model in models)]


def run_triage_job(lease: Lease, job: Job, spec: TriageSpec) -> dict[str, Any]:
    """Store the sweeps' labels and indicators in blocks, and return an outcome that lists the blocks' keys.

    The outcome is also stored after each block, so that another attempt on the same inputs resumes there.
    """
    drive = open_drive(spec.drive, spec.reading)
    models = [get_model(lease.home, name) for name in spec.models]
    input_signature = compute_input_signature(drive, models)
    if job.outcome and job.outcome["inputs"] == input_signature:
        block_keys = job.outcome["blocks"]
    else:
        block_keys = []
        lease.home.artifacts.remove(get_progress_directory(job.id))
    outcome = {
        "inputs": input_signature,
        "classes": models[0].classes.serialize(),
        "blocks": block_keys,
        "warnings": _list_warnings(drive, models[0]),
    }
    completed_count = len(block_keys) * SWEEPS_PER_BLOCK
    remaining_sweeps = drive.sweeps[completed_count:]
    progress = Progress(lease, "labelling", len(drive.sweeps))
    progress.advance_to(completed_count)
    with ExitStack() as stack:
        segmenters = {
            model.name: stack.enter_context(open_unscored_segmenter(lease, model, spec.compute)) for model in models
        }
        open_models = [
            _OpenModel(model, segmenters[model.name].configure_for_scan_count(len(remaining_sweeps)))
            for model in models
        ]
        thread_count = open_models[0].segmenter.prefetch_thread_count
        started_sweeps = prefetch(partial(_start_sweep, open_models, drive), remaining_sweeps, thread_count)
        for _ in range(0, len(remaining_sweeps), SWEEPS_PER_BLOCK):
            block = []
            for finish_sweep in islice(started_sweeps, SWEEPS_PER_BLOCK):
                block.append(finish_sweep())
                progress.advance()
            block_keys.append(save_block(lease, block))
            lease.update(outcome=outcome, attempts_since_checkpoint=1)
    return outcome


def _list_warnings(drive: Drive, model: Model) -> list[str]:
    """Return the drive's warnings and those of its first readable sweep, which represents all sweeps."""
    return [*drive.warnings, *drive.read_first_scan().compute_alignment(model.requirements).warnings]


def _start_sweep(open_models: list[_OpenModel], drive: Drive, sweep: Sweep) -> Callable[[], LabelledSweep]:
    """Read and preprocess a sweep in a prefetch thread, and return a function that labels it."""
    try:
        standalone = drive.read_sweep(sweep)
    except SquallError as error:
        return partial(LabelledSweep, str(error))
    scan = standalone.scan
    passes = [(open_models[0], scan), (open_models[0], rotate_scan(scan))]
    passes += [(open_model, scan) for open_model in open_models[1:]]
    with add_error_context(sweep.name):
        predictors = [
            segmenter.start(pass_scan.translate(standalone.compute_alignment(model.requirements).shift))
            for (model, segmenter), pass_scan in passes
        ]

    def finish_sweep() -> LabelledSweep:
        with add_error_context(sweep.name):
            prediction, rotated_prediction, *second_predictions = [predict() for predict in predictors]
        unstable_mask = prediction.labels != rotated_prediction.labels
        disputed_mask = None
        if second_predictions:
            class_sets = [open_model.model.classes for open_model in open_models]
            common_classes = select_common_classes(class_sets)
            first_labels = remap_labels(prediction, class_sets[0], common_classes).labels
            second_labels = remap_labels(second_predictions[0], class_sets[1], common_classes).labels
            disputed_mask = first_labels != second_labels
        indicators = compute_indicators(scan, prediction, unstable_mask, disputed_mask)
        return LabelledSweep(indicators, prediction.labels, unstable_mask)

    return finish_sweep
