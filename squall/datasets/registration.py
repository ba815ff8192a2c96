"""Registering and unregistering datasets."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from db.home import Home
from db.repositories.dataset_registration import delete_dataset, save_dataset
from db.repositories.dataset_reports import list_dataset_reports
from db.repositories.datasets import get_dataset, get_split_fingerprints, list_datasets
from db.repositories.legacy_fingerprints import migrate_legacy_fingerprint
from db.repositories.split_identities import identify_frames
from engine.common.errors import SquallError, get_choice, validate_utf8_names
from engine.datasets import BUILT_IN_DATASETS, KIND_NAMES, get_dataset_kind, open_dataset, resolve_label_map_name
from engine.datasets.description import FOLDER_KIND, parse_classes_file
from engine.datasets.layout import has_files
from engine.datasets.validation import (
    check_dataset,
    measure_sensor_height,
    validate_intensity_scale,
    validate_sample_readable,
)


class ClassesFile(NamedTuple):
    """The TOML file that describes a dataset of kind `folder`."""

    name: str  # for error messages
    data: bytes


def read_classes_file(path: str | os.PathLike[str] | None) -> ClassesFile | None:
    """Return the file at `path`, or None without a path. Raise SquallError if it does not exist."""
    if not path:
        return None
    expanded_path = Path(path).expanduser()
    if not expanded_path.is_file():
        raise SquallError(f"There is no classes file {path}.")
    return ClassesFile(os.fspath(path), expanded_path.read_bytes())


def add_dataset(
    home: Home, name: str, path: Path, kind: str, label_map: str = "official", classes: ClassesFile | None = None
) -> str | None:
    """Register a dataset, or update one whose files have changed or moved.

    Return the first error in a sample of its scans, or None. Raise SquallError if `name` is invalid or belongs to
    another dataset, or `path` does not hold a dataset of this `kind`.
    """
    if not re.fullmatch(r"\w[\w .+-]{0,59}", name):
        raise SquallError("A dataset's name has up to 60 letters, digits, spaces, '.', '_', '+' and '-'.")
    get_choice("dataset kind", kind, KIND_NAMES)
    _validate_not_built_in(name)
    directory = str(path.expanduser().resolve())
    validate_utf8_names([directory])
    existing = list_datasets(home).get(name)
    if existing and (existing.kind != kind or (existing.path != directory and has_files(existing.path))):
        raise SquallError(
            f"The dataset '{name}' is already {existing.path}, of kind {existing.kind}. "
            "Use `squall dataset remove` first, or choose another name."
        )
    if (kind == FOLDER_KIND) != bool(classes):
        raise SquallError(
            f"The kind folder requires a classes file, and no other kind accepts one. The kind given is {kind}. "
            "docs/datasets.md has the file's format."
        )
    description = _build_description(directory, classes) if classes else ""
    dataset_format = get_dataset_kind(kind, description)
    label_map = resolve_label_map_name(dataset_format, label_map)
    splits = open_dataset(kind, directory, label_map, description)
    validate_intensity_scale(splits)

    identities = {split: identify_frames(home, frames) for split, frames in splits.items()}
    previous_fingerprints = get_split_fingerprints(home, name)
    for split, identity in identities.items():
        if identity.fingerprint not in previous_fingerprints:
            migrate_legacy_fingerprint(home, splits[split], identity)

    previous_report = list_dataset_reports(home).get(name) if existing else None
    previous_errors = previous_report.problems if previous_report else []
    report, preview = check_dataset(dataset_format, splits, read_all=False, earlier_problems=previous_errors)
    if existing and previous_report:
        fingerprints = {identity.fingerprint for identity in identities.values()}
        is_unchanged = (existing.path, existing.label_map, previous_fingerprints) == (
            directory,
            label_map,
            fingerprints,
        )
        if is_unchanged and previous_report.read > report.read:  # a full check is still valid
            report = previous_report
    save_dataset(
        home,
        name,
        kind=kind,
        path=directory,
        label_map=label_map,
        description=description,
        identities=identities,
        report=report,
        preview=preview,
    )
    return next(iter(report.problems), None)


def remove_dataset(home: Home, name: str) -> None:
    """Unregister a dataset, keeping its files and results. Raise SquallError if it is unknown or built in."""
    _validate_not_built_in(get_dataset(home, name).name)
    delete_dataset(home, name)


def resolve_data_path(home: Home, path: Path) -> Path:
    """Return `path` with symbolic links resolved. Raise SquallError if that is outside SQUALL_DATA_ROOTS.

    The error does not reveal whether the path exists.
    """
    roots = home.settings.data_root_paths
    resolved_path = path.expanduser().resolve()
    if not any(map(resolved_path.is_relative_to, roots)):
        raise SquallError(f"From here, data must be in a directory under {' or '.join(map(str, roots))}.")
    return resolved_path


def _build_description(directory: str, classes: ClassesFile) -> str:
    """Return the classes file as JSON, with the sensor height measured from the scans if the file omits it."""
    description = parse_classes_file(classes.data, classes.name)
    splits = open_dataset(FOLDER_KIND, directory, None, description.model_dump_json(exclude_defaults=True))
    validate_sample_readable(splits)
    height = measure_sensor_height(splits) if description.sensor_height is None else None
    return description.model_copy(update={"found_height": height}).model_dump_json(exclude_defaults=True)


def _validate_not_built_in(name: str) -> None:
    if name in BUILT_IN_DATASETS:
        raise SquallError(f"'{name}' is a built-in dataset, which cannot be replaced or removed.")
