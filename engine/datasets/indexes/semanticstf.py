"""SemanticSTF: a directory for each split, with a text file that lists each scan's weather."""

import re
from dataclasses import replace
from pathlib import Path

from engine.common.errors import SquallError
from engine.datasets.base import Frame, Splits
from engine.datasets.description import DatasetKind
from engine.datasets.label_maps import LabelMap
from engine.datasets.layout import ScanSequence, find_sequences, list_files_by_stem

WEATHERS = ("dense_fog", "light_fog", "rain", "snow")


def find_splits(root: Path, kind: DatasetKind, label_map: LabelMap) -> Splits:
    """Return the frames of train, val and test. Raises SquallError for another directory or an invalid weather list."""
    splits: Splits = {}
    for split in find_sequences(root):
        if split.name not in ("train", "val", "test"):
            raise SquallError(
                f"{split.scan_directory} is not in a train, val or test directory, as SemanticSTF's scans are."
            )
        frames = split.list_frames(kind, label_map, _read_weather_list(split))
        splits[split.name] = [_assign_to_recording(frame) for frame in frames]
    return splits


def _assign_to_recording(frame: Frame) -> Frame:
    """Set the drive from a scan name of the form DATE_TIME_FRAME. A recording is short enough to be one block."""
    match = re.fullmatch(r"(.+_[\d-]+)_\d+", frame.name)
    return replace(frame, drive=match[1], frame_number=0) if match else frame


def _read_weather_list(split: ScanSequence) -> dict[str, str] | None:
    """Return the weather of each scan by stem, from SPLIT.txt or SPLIT.csv, or None if neither exists."""
    file_name_by_stem = {
        stem.lower(): file_name
        for suffix in (".csv", ".txt")
        for stem, file_name in list_files_by_stem(split.scan_directory.parent, suffix).items()
    }
    if split.name not in file_name_by_stem:
        return None
    path = split.scan_directory.with_name(file_name_by_stem[split.name])
    weather_by_stem: dict[str, str] = {}
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        # A spreadsheet may save the list with other separators, quotes and a header.
        cells = [cell.strip(' "') for cell in re.split("[,;\t]", line)]
        match [cell for cell in cells if cell]:
            case []:
                continue
            case [name, text] if (weather := re.sub("[ -]", "_", text.lower())) in WEATHERS:
                earlier_weather = weather_by_stem.setdefault(name.removesuffix(".bin"), weather)
                if earlier_weather != weather:
                    raise SquallError(
                        f"Line {line_number} of {path} says {weather} for {name}, and an earlier one {earlier_weather}."
                    )
            case [name, *_] if line_number == 1 and name not in split.scan_file_names:  # a header
                continue
            case _:
                raise SquallError(
                    f"Line {line_number} of {path} is not NAME,WEATHER with one of {', '.join(WEATHERS)}."
                )
    for stem in split.scan_file_names:
        if stem not in weather_by_stem:
            raise SquallError(f"{path} does not give the weather of {stem}.bin. Add a line for it.")
    return weather_by_stem
