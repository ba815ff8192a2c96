"""Writes finished runs, with their models and results, to a zip file."""

import zipfile
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from db.home import Home
from db.repositories.jobs import JobState, get_job_curves, get_job_log
from db.repositories.predictions import list_bundle_keys
from db.repositories.results import StoredResults
from db.repositories.run_transfer import read_run_rows
from engine.common.errors import SquallError
from engine.scoring.bootstrap import average_resamples
from squall.runs.transfer import MANIFEST_NAME, ExportedBoard, ExportedModel, ExportedResult, ExportedRun, Manifest
from squall.runs.transfer.redaction import redact_log_entry, redact_spec
from workers.files import OutputWriter
from workers.queue.jobs import get_job


def export_runs(home: Home, job_ids: list[int], output: Path) -> Manifest:
    """Write the runs `job_ids` to the zip file `output`, and return its manifest.

    Raises SquallError if a run is not done or has nothing to export, or if `output` exists and is not a runs export.
    """
    writer = OutputWriter(home)
    writer.validate_paths([output])
    if output.is_dir() or (output.exists() and not _is_export(output)):
        raise SquallError(f"{output} exists and is not an export of runs, so it is not replaced.")
    manifest = Manifest(runs=[_build_exported_run(home, job_id) for job_id in sorted(set(job_ids))])
    with writer.open_stream(output) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST_NAME, manifest.model_dump_json(), zipfile.ZIP_DEFLATED)
        for key in _list_artifact_keys(manifest):
            archive.writestr(key, home.artifacts.read(key))
    return manifest


def _is_export(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, MANIFEST_NAME).exists()


def _list_artifact_keys(manifest: Manifest) -> list[str]:
    keys = [key for run in manifest.runs for key in (run.model.checkpoint, run.model.probe)]
    for run in manifest.runs:
        for result in run.results:
            keys.append(result.arrays)
            if result.predictions:
                keys += list_bundle_keys(result.predictions, result.board.scans)
    return list(dict.fromkeys(filter(None, keys)))


def _build_exported_run(home: Home, job_id: int) -> ExportedRun:
    job = get_job(home, job_id)
    if job.state != JobState.DONE:
        raise SquallError(f"Run {job_id} is {job.state}. Only a run that is done can be exported.")
    rows = read_run_rows(home, job_id)
    if rows.model is None:
        raise SquallError(f"Run {job_id} has neither a model nor a result to export.")
    return _build_from_row(
        ExportedRun,
        rows.job,
        model=_build_from_row(ExportedModel, rows.model),
        spec=redact_spec(job.spec),
        log=[(logged_at, redact_log_entry(text)) for logged_at, text in get_job_log(home, job_id)],
        curves=[(point["curve"], point["step"], point["value"]) for point in get_job_curves(home, job_id)],
        results=[_build_exported_result(home, row) for row in rows.results],
    )


def _build_exported_result(home: Home, row: dict[str, Any]) -> ExportedResult:
    block_count, deviations = average_resamples(StoredResults(home).get_bootstrap_samples([row["id"]]))
    board = _build_from_row(ExportedBoard, row["board"])
    return _build_from_row(ExportedResult, row, board=board, blocks=block_count, deviations=deviations.tolist())


def _build_from_row[ModelT: BaseModel](model_type: type[ModelT], row: dict[str, Any], **overrides: Any) -> ModelT:
    """Return a `model_type` whose fields come from `overrides`, or else from the columns of the same name."""
    values = row | overrides
    return model_type(**{name: values[name] for name in model_type.model_fields})
