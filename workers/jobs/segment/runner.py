"""Labelling standalone scans and drives."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from db.repositories.leases import Lease
from db.repositories.models import get_model
from engine.common.errors import ModelError, SquallError, add_error_context
from engine.common.prefetch import prefetch
from engine.drives.drive import Drive, Sweep, open_drive
from engine.export.writers import encode_labelled_scan
from engine.models.segmenter import Segmenter
from engine.scans.standalone import InputRequirements
from workers.execution.progress import Progress
from workers.execution.segmenters import open_unscored_segmenter
from workers.files import OutputWriter
from workers.jobs.segment import SegmentSpec
from workers.jobs.segment.label_manifest import LabelManifest, MixedLabelsError
from workers.queue.jobs import Job


def run_segment_job(lease: Lease, job: Job, spec: SegmentSpec) -> list[dict[str, Any]]:
    """Write the labels of each sweep, and return one report for each.

    The report of an invalid sweep has only `error`. If it is the job's only sweep, its SquallError is raised instead.
    """
    model = get_model(lease.home, spec.model)
    drives = [open_drive(drive_ref, spec.reading) for drive_ref in spec.drives]
    sweeps = [(drive, sweep) for drive in drives for sweep in drive.sweeps]
    writer = OutputWriter(lease.home)
    write_labels = writer.write_bytes if spec.file else partial(LabelManifest(spec, model, drives).write_labels, writer)
    reports = []
    with open_unscored_segmenter(lease, model, spec.compute) as base_segmenter:
        segmenter = base_segmenter.configure_for_scan_count(len(sweeps))
        progress = Progress(lease, "segmenting", len(sweeps))
        start_sweep = partial(_start_sweep, segmenter, model.requirements, spec, write_labels)
        for finish_sweep in prefetch(lambda pair: start_sweep(*pair), sweeps, segmenter.prefetch_thread_count):
            try:
                reports.append({"model": spec.model} | finish_sweep())
            except ModelError, MixedLabelsError:
                raise
            except SquallError as error:
                if len(sweeps) == 1:
                    raise
                reports.append({"error": str(error)})
            progress.advance()
    return reports


def _start_sweep(
    segmenter: Segmenter,
    requirements: InputRequirements,
    spec: SegmentSpec,
    write_labels: Callable[[Path, bytes], None],
    drive: Drive,
    sweep: Sweep,
) -> Callable[[], dict[str, Any]]:
    """Read and preprocess a sweep in a prefetch thread, and return a function that labels it and returns its report.

    The error of an invalid sweep is raised by that function, so that it does not stop the prefetching.
    """
    started_at = time.perf_counter()
    try:
        standalone = drive.read_sweep(sweep)
        shift, alignment_notes, warnings = standalone.compute_alignment(requirements)
        with add_error_context(sweep.name):
            predict = segmenter.start(standalone.scan.translate(shift))
    except SquallError as error:
        return partial(_raise_error, error)

    def finish_sweep() -> dict[str, Any]:
        with add_error_context(sweep.name):
            prediction = predict()
        output_path = spec.get_output_path(sweep)
        write_labels(output_path, encode_labelled_scan(spec.suffix, standalone, prediction, segmenter.classes))
        return {
            "scan": sweep.name,
            "time": sweep.time,
            "output": str(output_path),
            "points": len(standalone.valid_mask),
            "seconds": time.perf_counter() - started_at,
            "notes": standalone.notes + alignment_notes,
            "warnings": [*warnings, *drive.warnings] if sweep is drive.sweeps[-1] else warnings,
        }

    return finish_sweep


def _raise_error(error: SquallError) -> NoReturn:
    raise error
