"""SemanticKITTI's layout: numbered sequences, each with a `velodyne` and a `labels` directory."""

from collections import defaultdict
from pathlib import Path

from engine.common.errors import SquallError
from engine.datasets.base import Splits
from engine.datasets.description import DatasetKind
from engine.datasets.label_maps import LabelMap
from engine.datasets.layout import find_matching_key, find_sequences


def find_splits(root: Path, kind: DatasetKind, label_map: LabelMap) -> Splits:
    """Return the frames of each of `kind.splits`, or of `all`. Raises SquallError if a sequence is in no split."""
    splits: Splits = defaultdict(list, {name: [] for name in kind.splits})
    for sequence in find_sequences(root):
        sequence_number = f"{int(sequence.name):02d}" if sequence.name.isdecimal() else ""
        split = find_matching_key(kind.splits, sequence_number) if kind.splits else "all"
        if not split:
            raise SquallError(
                f"{sequence.scan_directory} is not in a numbered sequence directory of {kind.name}, such as 03."
            )
        splits[split] += sequence.list_frames(kind, label_map)
    return splits
