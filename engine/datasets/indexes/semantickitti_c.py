"""SemanticKITTI-C: a directory for each corruption and severity."""

from dataclasses import replace
from pathlib import Path

from engine.common.errors import SquallError
from engine.datasets.base import Frame, Splits
from engine.datasets.description import DatasetKind
from engine.datasets.label_maps import LabelMap
from engine.datasets.layout import ScanSequence, find_data_directories


def find_splits(root: Path, kind: DatasetKind, label_map: LabelMap) -> Splits:
    """Return the single split `all`. Raises SquallError for scans outside a CORRUPTION/SEVERITY directory."""
    frames: list[Frame] = []
    for directory in find_data_directories(root):
        if directory.name != "velodyne":
            continue
        # The slash distinguishes it from a simulated condition, such as fog:heavy.
        condition = "/".join(directory.parts[-3:-1])
        if condition not in kind.official["all"]:
            raise SquallError(
                f"{directory} is not in a CORRUPTION/SEVERITY directory of SemanticKITTI-C, such as fog/light."
            )
        sequence = ScanSequence(condition, directory, directory.with_name("labels"))
        corrupted_frames = sequence.list_frames(kind, label_map, dict.fromkeys(sequence.scan_file_names, condition))
        # Every corruption is a copy of sequence 08, so the copies of a scan belong to one bootstrap block.
        frames += [replace(frame, drive="08") for frame in corrupted_frames]
    return {"all": frames}
