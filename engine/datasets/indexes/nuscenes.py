"""nuScenes, whose JSON tables join each scan to its labels and its scene."""

import json
import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from engine.common.errors import SquallError
from engine.datasets.base import Splits
from engine.datasets.description import DatasetKind
from engine.datasets.file_frame import FileFrame
from engine.datasets.label_maps import LabelMap
from engine.datasets.layout import find_matching_key
from engine.weather.condition import CLEAR, Condition

CONDITION_NAMES = ("rain", "night")  # searched for in each scene's description
# Scene patterns of each split. Those of v1.0-trainval are in kinds/nuscenes.toml.
_SPLITS_BY_VERSION = {
    "v1.0-mini": {"val": ["scene-0103", "scene-0916"], "train": ["*"]},
    "v1.0-test": {"test": ["*"]},
}
_TABLE_NAMES = ("scene", "sample", "sample_data", "lidarseg")
_SWEEPS_PER_KEY_FRAME = 10


class _KeyFrame(NamedTuple):
    """An annotated sweep. Key frames sort by scene and time."""

    scene: str
    timestamp: int
    token: str
    scan_path: str  # relative to the parent of the table directory, as is `label_path`
    label_path: str
    scene_description: str


def find_table_directories(root: Path) -> list[Path]:
    """Return the v1.0-* directories of JSON tables, in `root` or one level below it."""
    tables = [*root.glob("v1.0-*/sample_data.json")] or [*root.glob("*/v1.0-*/sample_data.json")]
    return [table.parent for table in tables]


def find_splits(root: Path, kind: DatasetKind, label_map: LabelMap) -> Splits:
    """Return train and val of v1.0-trainval, or else of v1.0-mini, and test of v1.0-test.

    Raises SquallError if the tables, the lidarseg labels or all scans are missing, or if a table is corrupt.
    """
    directory_by_version = {directory.name: directory for directory in find_table_directories(root)}
    if not directory_by_version:
        raise SquallError(f"{root} has no tables such as v1.0-mini/sample_data.json. Give the directory that has them.")
    if "v1.0-trainval" in directory_by_version:
        directory_by_version.pop("v1.0-mini", None)
    splits: Splits = defaultdict(list, train=[], val=[])
    for version, directory in directory_by_version.items():
        patterns_by_split = _SPLITS_BY_VERSION.get(version, kind.splits)
        if "test" not in patterns_by_split and not (directory / "lidarseg.json").is_file():
            raise SquallError(f"{directory} has no lidarseg.json. Unpack nuScenes-lidarseg into {directory.parent}.")
        for frame in _iter_frames(directory, kind, label_map):
            splits[str(find_matching_key(patterns_by_split, frame.drive))].append(frame)
    if not any(splits.values()):
        raise SquallError(f"{root} has nuScenes' tables, but none of their scans in samples/LIDAR_TOP.")
    return splits


def _iter_frames(table_directory: Path, kind: DatasetKind, label_map: LabelMap) -> Iterator[FileFrame]:
    """Yield the frames of each scene that has a scan on disk. The download has ten parts, and some may be missing."""
    data_root = table_directory.parent
    table_paths = [table_directory / f"{name}.json" for name in _TABLE_NAMES]
    modification_times = tuple(path.stat().st_mtime_ns for path in table_paths if path.exists())
    key_frames = _load_key_frames(table_directory, modification_times)
    downloaded_scenes = {key_frame.scene for key_frame in key_frames if (data_root / key_frame.scan_path).exists()}
    sweep_counts = Counter[str]()
    for key_frame in key_frames:
        if key_frame.scene not in downloaded_scenes:
            continue
        condition, *extra_conditions = _parse_conditions(key_frame.scene_description)
        yield FileFrame(
            name=f"{key_frame.scene}/{key_frame.token}",
            condition=condition,
            extra_conditions=tuple(extra_conditions),
            drive=key_frame.scene,
            frame_number=sweep_counts[key_frame.scene],
            scan_path=data_root / key_frame.scan_path,
            label_path=data_root / key_frame.label_path,
            kind=kind,
            label_map=label_map,
        )
        sweep_counts[key_frame.scene] += _SWEEPS_PER_KEY_FRAME


def _parse_conditions(scene_description: str) -> list[Condition]:
    names = [name for name in CONDITION_NAMES if re.search(rf"\b{name}", scene_description, re.IGNORECASE)]
    return [Condition(name) for name in names] or [CLEAR]


@lru_cache(4)
def _load_key_frames(directory: Path, _modification_times: tuple[int, ...]) -> list[_KeyFrame]:
    """Return the sorted LiDAR key frames. `_modification_times` is only part of the cache key."""

    def read_table(name: str) -> dict[str, Any]:
        return {row["token"]: row for row in json.loads((directory / f"{name}.json").read_bytes())}

    key_frames = []
    try:
        scenes = read_table("scene")
        samples = read_table("sample")
        label_rows = read_table("lidarseg").values() if (directory / "lidarseg.json").is_file() else []
        label_path_by_token = {row["sample_data_token"]: row["filename"] for row in label_rows}
        for row in _read_lidar_rows(directory / "sample_data.json"):
            scene = scenes[samples[row["sample_token"]]["scene_token"]]
            token = row["token"]
            label_path = label_path_by_token.get(token, f"lidarseg/{directory.name}/{token}_lidarseg.bin")
            key_frames.append(
                _KeyFrame(scene["name"], row["timestamp"], token, row["filename"], label_path, scene["description"])
            )
    except (ValueError, KeyError, TypeError) as error:
        raise SquallError(f"The tables in {directory} are damaged or do not belong together ({error!r:.80}).") from None
    return sorted(key_frames)


def _read_lidar_rows(path: Path) -> list[dict[str, Any]]:
    """Parse only the LiDAR key frames of sample_data.json, which are one row in 75 of a 1.3 GB table.

    A row contains no braces, so the nearest pair around its file name delimits it.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        offsets = [match.start() for match in re.finditer(rb"samples\\?/LIDAR_TOP", text)]
        return [json.loads(text[text.rfind(b"{", 0, offset) : text.find(b"}", offset) + 1]) for offset in offsets]
