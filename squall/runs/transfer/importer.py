"""Imports the runs in a zip file that `exporter.py` wrote."""

import zipfile
import zlib
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydantic_core import from_json

from db.file_store import matches_checksum
from db.home import Home
from db.model_rows import ModelOrigin, prepare_model_row
from db.repositories.models import find_model
from db.repositories.predictions import list_bundle_keys
from db.repositories.result_writer import (
    PreparedResult,
    RunInfo,
    prepare_result,
)
from db.repositories.run_transfer import (
    ImportedRun,
    RowReference,
    find_model_by_uid,
    find_runs_by_uid,
    insert_imported_runs,
)
from engine import weather
from engine.classes import ClassSet
from engine.common.errors import SquallError
from engine.models.model import ModelKind
from engine.models.reference_output import ReferenceOutput
from engine.scoring.bootstrap import Resampled
from engine.scoring.confusion import ConfusionAccumulator
from squall.models.exchange import MAX_CHECKPOINT_BYTES
from squall.runs.requests import MAX_NAME_LENGTH, validate_name
from squall.runs.transfer import FORMAT_VERSION, MANIFEST_NAME, ExportedModel, ExportedResult, ExportedRun, Manifest
from workers.queue.creation import get_reserved_model_names

_JOB_FIELDS = {"uid", "digest", "attempts", "created_at", "started_at", "finished_at", "earlier_seconds"}
_MAX_SUFFIX_LENGTH = 15  # of "-imported-N"


class ImportResult(NamedTuple):
    """One exported run, as this home stores it."""

    id: int
    name: str
    renamed_from: str | None  # the exported name, if this home uses another
    is_new: bool  # False if this home already had the run


def import_runs(home: Home, path: Path) -> list[ImportResult]:
    """Import all runs in the export at `path` or none, skipping those that `home` has. Returns one result for each.

    Raises SquallError if the file is damaged or was written by a newer version.
    """
    written_keys: list[str] = []
    try:
        with path.open("rb") as file, home.artifacts.remove_on_failure(written_keys):
            return _Importer(home, _open_verified_archive(file), written_keys).import_runs()
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, EOFError) as error:
        raise SquallError(f"{path} is damaged, or is not a file of `squall runs export`.") from error


def _open_verified_archive(file: BinaryIO) -> zipfile.ZipFile:
    """Return the archive if every member can be read and matches its CRC. Raises BadZipFile otherwise."""
    try:
        archive = zipfile.ZipFile(file)
        damaged_name = archive.testzip()
    except Exception as error:  # zipfile and each decompressor raise their own types, even OSError and RuntimeError
        raise zipfile.BadZipFile from error
    if damaged_name is not None:
        raise zipfile.BadZipFile(damaged_name)
    return archive


class _Importer:
    """Imports one archive, and appends the key of each artifact that it writes to `written_keys`."""

    def __init__(self, home: Home, archive: zipfile.ZipFile, written_keys: list[str]) -> None:
        self._home = home
        self._archive = archive
        self._written_keys = written_keys
        self._reserved_names = get_reserved_model_names(home)
        self._prediction_directories: dict[str, str] = {}  # from the archive's directory to this home's

    def import_runs(self) -> list[ImportResult]:
        runs = self._read_manifest().runs
        existing_runs = find_runs_by_uid(self._home, [run.uid for run in runs])
        new_runs = {run.uid: run for run in runs if run.uid not in existing_runs}
        stored_runs = existing_runs | self._store_runs(list(new_runs.values()))
        results = []
        for run in runs:
            job_id, name = stored_runs[run.uid]
            renamed_from = None if name == run.model.name else run.model.name
            results.append(ImportResult(job_id, name, renamed_from, is_new=run.uid in new_runs))
        return results

    def _store_runs(self, runs: list[ExportedRun]) -> dict[str, RowReference]:
        """Store the files first, so that the transaction is short and no row references a missing file."""
        existing_models = {}
        new_model_rows = {}
        model_names = {}
        for uid, model in {run.model.uid: run.model for run in runs}.items():
            checkpoint = self._read_member(model.checkpoint) if model.checkpoint else None
            if existing_model := self._find_existing_model(model, checkpoint):
                existing_models[uid] = existing_model
                model_names[uid] = existing_model.name
            else:
                new_model_rows[uid] = self._prepare_model(model, checkpoint)
                model_names[uid] = new_model_rows[uid]["name"]
        prepared_runs = [self._prepare_run(run, model_names[run.model.uid]) for run in runs]
        return insert_imported_runs(self._home, prepared_runs, existing_models, new_model_rows)

    def _read_manifest(self) -> Manifest:
        fields = from_json(self._read_member(MANIFEST_NAME))
        weather_versions = (result["board"]["weather_version"] for run in fields["runs"] for result in run["results"])
        if fields["format"] > FORMAT_VERSION or max(weather_versions, default=0) > weather.VERSION:
            raise SquallError("These runs were exported by a newer Squall. Upgrade to import them.")
        return Manifest(**fields)

    def _read_member(self, name: str) -> bytes:
        if self._archive.getinfo(name).file_size > MAX_CHECKPOINT_BYTES:
            raise ValueError(f"Archive member {name} is larger than {MAX_CHECKPOINT_BYTES} bytes.")
        data = self._archive.read(name)
        if not matches_checksum(name, data):
            raise ValueError(f"Archive member {name} does not match the checksum in its name.")
        return data

    def _find_existing_model(self, model: ExportedModel, checkpoint: bytes | None) -> RowReference | None:
        """Match by uid, or by name and checkpoint, since the starter has another uid in each home."""
        if existing_model := find_model_by_uid(self._home, model.uid):
            return existing_model
        candidate = find_model(self._home, model.name)
        if not (checkpoint and candidate and candidate.checkpoint):
            return None
        is_identical = self._home.artifacts.read(candidate.checkpoint) == checkpoint
        return RowReference(candidate.id, candidate.name) if is_identical else None

    def _prepare_model(self, model: ExportedModel, checkpoint: bytes | None) -> dict[str, Any]:
        """Store the model's files and return its row."""
        if bool(checkpoint) != (model.kind in (ModelKind.TRAINED, ModelKind.IMPORTED)):
            raise ValueError(f"Checkpoint {model.checkpoint!r} is invalid for a model of kind {model.kind}.")
        origin_fields = model.model_dump(exclude={"uid", "name", "checkpoint", "code_version"})
        # A path from another machine is never run here. `squall model add` can attach a local file again.
        origin_fields["kind"] = ModelKind.FUNCTION if model.kind == ModelKind.CODE else model.kind
        origin_fields["classes"] = ClassSet.deserialize(model.classes)
        if model.probe:
            reference_output = ReferenceOutput.from_bytes(self._read_member(model.probe))
            origin_fields["probe"] = self._home.artifacts.add("models", ".npz", reference_output.to_bytes())
            self._written_keys.append(origin_fields["probe"])
        name = self._allocate_name(validate_name(model.name))
        row = prepare_model_row(self._home.artifacts, name, checkpoint, ModelOrigin(**origin_fields))
        self._written_keys.append(row["checkpoint"])
        return row | {"uid": model.uid, "code_version": model.code_version}

    def _allocate_name(self, exported_name: str) -> str:
        """Return the first unused of NAME, NAME-imported, NAME-imported-2 and so on."""
        stem = f"{exported_name[: MAX_NAME_LENGTH - _MAX_SUFFIX_LENGTH]}-imported"
        candidates = chain([exported_name, stem], (f"{stem}-{number}" for number in count(2)))
        name = next(candidate for candidate in candidates if candidate not in self._reserved_names)
        self._reserved_names.add(name)
        return name

    def _prepare_run(self, run: ExportedRun, model_name: str) -> ImportedRun:
        spec = run.spec.model_dump(mode="json")
        if "model" in spec:
            spec["model"] = model_name
        return ImportedRun(
            job=run.model_dump(include=_JOB_FIELDS) | {"name": model_name, "spec": spec},
            model_uid=run.model.uid,
            results=[(result.board.model_dump(), self._prepare_result(result)) for result in run.results],
            log=run.log,
            curves=run.curves,
        )

    def _prepare_result(self, result: ExportedResult) -> PreparedResult:
        classes = ClassSet.deserialize(result.board.classes)
        accumulator = ConfusionAccumulator.from_bytes(self._read_member(result.arrays), classes)
        prediction_directories = {}
        if result.predictions:
            prediction_directories[result.condition] = self._copy_predictions(result.predictions, result.board.scans)
        info = RunInfo(result.runtime, result.scans_a_second, prediction_directories, result.code_version)
        bootstrap_samples = Resampled(result.blocks, np.array(result.deviations))
        prepared = prepare_result(self._home.artifacts, result.condition, accumulator, bootstrap_samples, info)
        self._written_keys.append(prepared.row["arrays"])
        return prepared

    def _copy_predictions(self, archive_directory: str, scan_count: int) -> str:
        """Copy a directory of predictions to the store, once for all results that share it, and return its key."""
        if archive_directory not in self._prediction_directories:
            directory = self._home.artifacts.generate_key("predictions")
            self._prediction_directories[archive_directory] = directory
            self._written_keys.append(directory)
            member_names = list_bundle_keys(archive_directory, scan_count)
            for member_name, key in zip(member_names, list_bundle_keys(directory, scan_count), strict=True):
                self._home.artifacts.write(key, self._read_member(member_name))
        return self._prediction_directories[archive_directory]
