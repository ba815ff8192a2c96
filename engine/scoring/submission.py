"""Prediction files: matching those in a directory or a zip file to frames, and writing benchmark submissions."""

import json
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import BinaryIO, NamedTuple

import numpy as np

from engine.common.directories import walk_files
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.datasets.base import Frame

_MAX_CONDITION_DEPTH = 6  # directory levels above a prediction file in which its condition's name is looked for


class PredictionFile(NamedTuple):
    """A file of predicted labels, on disk or in a zip file."""

    path: PurePath
    size: int  # in bytes
    read: Callable[[], bytes]

    @property
    def is_npy(self) -> bool:
        return self.path.suffix == ".npy"

    @property
    def canonical_path(self) -> PurePath:
        """The path as SCAN.label, for tools that save 08_000000_pred.npy or TOKEN_lidarseg.bin instead."""
        stem = self.path.stem.removesuffix("_pred").removesuffix("_lidarseg")
        return self.path.parent / (re.sub(r"^(\d\d)_(\d{6})$", r"\1/\2", stem) + ".label")


def list_directory_predictions(directory: Path) -> list[PredictionFile]:
    """Return the prediction files under `directory`, recursively."""
    paths = _filter_prediction_paths(walk_files(directory))
    return [PredictionFile(path, path.stat().st_size, path.read_bytes) for path in paths]


def list_zip_predictions(file: BinaryIO, name: str) -> list[PredictionFile]:
    """Return the prediction files in the zip file `name`. This, or their `read`, raises SquallError if it is corrupt.

    Nothing is extracted, so a member's name is never used as a path on disk.
    """
    corrupt_error = SquallError(f"{name} is damaged or is not a zip file.")
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise corrupt_error from None

    def read_member(member: zipfile.ZipInfo) -> bytes:
        try:
            return archive.read(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError):  # RuntimeError: encrypted, or unsupported compression
            raise corrupt_error from None

    members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
    return [
        PredictionFile(path, members[path].file_size, partial(read_member, members[path]))
        for path in _filter_prediction_paths(members)
    ]


def _filter_prediction_paths[AnyPath: PurePath](paths: Iterable[AnyPath]) -> list[AnyPath]:
    """Return the label files, or the .npy files if there are any and all label files are in `labels` directories.

    Next to predicted label files, .npy files hold scores or features.
    """
    visible_paths = [path for path in paths if not path.name.startswith(".")]
    label_paths = [path for path in visible_paths if path.name.endswith((".label", "_lidarseg.bin"))]
    if any(path.parent.name != "labels" for path in label_paths):
        return label_paths
    return [path for path in visible_paths if path.suffix == ".npy"] or label_paths


def filter_files_by_directory(files: list[PredictionFile], directory_name: str) -> list[PredictionFile]:
    """Return the files under one condition's directory, except the ground truth that `squall weather` wrote there."""
    return [
        file
        for file in files
        if directory_name in file.path.parent.parts[-_MAX_CONDITION_DEPTH:] and file.path.parent.name != "labels"
    ]


def get_submission_path(frame_name: str) -> PurePosixPath:
    """Return the frame's path in a SemanticKITTI submission: sequences/SEQUENCE/predictions/SCAN.label."""
    sequence, _, stem = frame_name.rpartition("/")
    return PurePosixPath("sequences", sequence or "00", "predictions", f"{stem}.label")


def match_files(frames: list[Frame], files: list[PredictionFile], source_name: str) -> list[PredictionFile]:
    """Return the file of each frame. Raises SquallError, naming `source_name`, if a frame has none or several.

    All files must follow the same layout, so that a ground-truth file never replaces a missing prediction.
    """
    files_by_name: dict[str, list[PredictionFile]] = defaultdict(list)
    for file in files:
        files_by_name[file.canonical_path.name].append(file)
    submission_paths = [get_submission_path(frame.name) for frame in frames]
    for path_suffixes in _list_layouts(frames, submission_paths):
        matches_by_frame = [
            _deduplicate_files([file for file in files_by_name[path.name] if _matches_frame(file, suffix, path)])
            for path, suffix in zip(submission_paths, path_suffixes, strict=True)
        ]
        if any(matches_by_frame):
            break
    else:
        raise SquallError(
            f"{source_name} holds no prediction for this target. The first would be {submission_paths[0]}."
        )
    missing_paths = []
    for suffix, matches in zip(path_suffixes, matches_by_frame, strict=True):
        if len(matches) > 1:
            raise SquallError(
                f"{matches[0].path} and {matches[1].path} are for the same scan. Give one set of predictions."
            )
        if not matches:
            missing_paths.append(suffix.removeprefix("/"))
    if missing_paths:
        raise SquallError(
            f"{source_name} lacks {len(missing_paths):,} of {len(frames):,} predictions: "
            f"{format_truncated_list(missing_paths)}."
        )
    return [file for (file,) in matches_by_frame]


def _list_layouts(frames: list[Frame], submission_paths: list[PurePosixPath]) -> list[list[str]]:
    """Return the accepted layouts, most specific first. A layout is the expected path suffix of each frame's file."""
    layouts = [
        [f"/{'/'.join(path.parts[1:])}" for path in submission_paths],
        [f"/{frame.name}.label" for frame in frames],
    ]
    has_unique_file_names = len({path.name for path in submission_paths}) == len(submission_paths)
    if has_unique_file_names:
        layouts.append([f"/{path.name}" for path in submission_paths])
    return layouts


def _matches_frame(file: PredictionFile, path_suffix: str, submission_path: PurePosixPath) -> bool:
    """Return whether the file's path ends with `path_suffix` and names no other sequence than `submission_path`."""
    path = f"/{file.canonical_path}"
    sequence_in_directory = re.search(r"/(\d\d)/(?:predictions|labels)/[^/]+$", path)
    sequence = sequence_in_directory or re.match(r"(\d\d)_\d{6}\b", file.path.stem.removesuffix("_pred"))
    return path.endswith(path_suffix) and (sequence is None or sequence[1] == submission_path.parts[1])


def _deduplicate_files(files: list[PredictionFile]) -> list[PredictionFile]:
    """Return one of each set of paths that resolve to the same file through symbolic links."""
    if len(files) < 2:
        return files
    return list({file.path.resolve() if isinstance(file.path, Path) else file.path: file for file in files}.values())


def write_submission(file: BinaryIO, predictions: Iterable[tuple[str, bytes]]) -> None:
    """Write a SemanticKITTI submission zip from each frame's name and .label contents.

    The official validator requires an entry for every directory.
    """
    written_directories = set[PurePosixPath]()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for frame_name, data in predictions:
            path = get_submission_path(frame_name)
            for directory in reversed(path.parents[:-1]):
                if directory not in written_directories:
                    archive.mkdir(str(directory))
                    written_directories.add(directory)
            archive.writestr(str(path), data)


def write_lidarseg(file: BinaryIO, split: str, predictions: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write a nuScenes-lidarseg submission zip from each frame's name and class indices, which it counts from 1."""
    meta = {"use_lidar": True} | dict.fromkeys(("use_camera", "use_radar", "use_map", "use_external"), False)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(f"{split}/submission.json", json.dumps({"meta": meta}))
        for frame_name, labels in predictions:
            token = frame_name.rpartition("/")[2]
            archive.writestr(f"lidarseg/{split}/{token}_lidarseg.bin", (labels + 1).tobytes())
