"""A user's directory of scans in any format. Each subdirectory is a drive."""

import os
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from engine.common.directories import walk_files
from engine.common.errors import SquallError, validate_utf8_names
from engine.common.text import format_truncated_list
from engine.datasets.base import Splits
from engine.datasets.cloud_frame import CloudFrame
from engine.datasets.description import DatasetKind
from engine.datasets.label_maps import LabelMap
from engine.datasets.layout import assign_frame_numbers, find_matching_key, match_patterns
from engine.scans.formats import SCAN_READERS, filter_scan_files, get_suffix
from engine.weather.condition import CLEAR, Condition


def find_splits(root: Path, kind: DatasetKind, label_map: LabelMap) -> Splits:
    """Return the frames of each of `kind.splits`, or of the single split `all`. Scans in no split are omitted.

    Raises SquallError if there are no scans, if they have several formats, or if a pattern matches no scan.
    """
    path_by_name = {path.relative_to(root).with_suffix("").as_posix(): path for path in _find_scan_files(root, kind)}
    names_by_drive = defaultdict[str, list[str]](list)
    for name in sorted(path_by_name):
        names_by_drive[str(PurePosixPath(name).parent)].append(name)
    splits: Splits = {name: [] for name in kind.splits or ["all"]}
    for drive, names in names_by_drive.items():
        frame_numbers = assign_frame_numbers([path_by_name[name].stem for name in names])
        for name in names:
            path = path_by_name[name]
            split = find_matching_key(kind.splits, name, name + path.suffix) if kind.splits else "all"
            if not split:
                continue
            conditions = _find_conditions(kind, name, name + path.suffix)
            frame = CloudFrame(
                name=name,
                condition=conditions[0] if conditions else None,
                extra_conditions=tuple(conditions[1:]),
                drive=drive,
                frame_number=frame_numbers[path.stem],
                scan_path=path,
                label_path=get_label_path(path, kind) or path,
                kind=kind,
                label_map=label_map,
            )
            splits[split].append(frame)
    _validate_patterns_used(kind, path_by_name)
    return splits


def get_label_path(scan: Path, kind: DatasetKind) -> Path | None:
    """Return the path of the label file of `scan`, or None if the labels are a field of the scan."""
    if "{stem}" not in kind.labels:
        return None
    return Path(os.path.normpath(scan.parent / kind.labels.replace("{stem}", scan.stem)))


def _find_conditions(kind: DatasetKind, *names: str) -> list[Condition]:
    """Return the keys of `kind.weather` that match, or CLEAR if none does. It is empty without a [weather] table."""
    if not kind.weather:
        return []
    return [Condition(key) for key, patterns in kind.weather.items() if match_patterns(patterns, *names)] or [CLEAR]


def _find_scan_files(root: Path, kind: DatasetKind) -> list[Path]:
    if not root.is_dir():
        raise SquallError(f"There is no directory {root}.")
    paths = [path for path in walk_files(root, include_hidden=False) if get_suffix(path.name) in SCAN_READERS]
    if kind.scans:
        paths = [path for path in paths if fnmatchcase(path.relative_to(root).as_posix(), kind.scans)]
    label_paths = {label_path for path in paths if (label_path := get_label_path(path, kind)) != path}
    paths = filter_scan_files([path for path in paths if path not in label_paths])
    if not paths and kind.scans:
        raise SquallError(f"{root} has no scans that match {kind.scans}.")
    if not paths:
        raise SquallError(f"{root} has no scans in a format that Squall reads: {', '.join(SCAN_READERS)}.")
    suffixes = sorted({get_suffix(path.name) for path in paths})
    if len(suffixes) > 1:
        raise SquallError(
            f"{root} has {' and '.join(suffixes)} files. Select the scans in the classes file, as in "
            f'scans = "*.{suffixes[0]}".'
        )
    validate_utf8_names(map(str, paths))
    return paths


def _validate_patterns_used(kind: DatasetKind, path_by_name: dict[str, Path]) -> None:
    for key, patterns in (*kind.splits.items(), *kind.weather.items()):
        for pattern in patterns:
            if not any(match_patterns([pattern], name, name + path.suffix) for name, path in path_by_name.items()):
                examples = format_truncated_list(sorted(path_by_name), 3)
                raise SquallError(f"No scan matches '{pattern}', which {key} lists. Scans are named as in {examples}.")
