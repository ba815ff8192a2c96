"""Mapping the raw label ids in a file to the class indices of a class set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from engine.classes import IGNORE, ClassSet
from engine.common.errors import SquallError

# Label map names. The first two are stored in ScoreSpec.ids: do not reword.
TRAIN_IDS = "train ids"  # files that hold class indices, as the PointDR code saves them
TRAIN_IDS_FROM_ONE = "train ids from 1"  # with 0 for no class, as semantic-kitti-api and nuScenes number them
CLASSES_FILE_MAP_NAME = "its classes file"  # the label map of a `folder` dataset, worded for error messages
_UNDEFINED = 254  # in `LabelMap.lookup`, for a raw id that is neither mapped nor ignored
_MAX_LISTED_IDS = 8


class UnknownIdsError(SquallError):
    """A file has raw ids that its label map does not define. `ids` lists the first few, separated by commas."""

    def __init__(self, file_name: str, map_name: str, ids: str) -> None:
        is_classes_file = map_name == CLASSES_FILE_MAP_NAME
        hint = "List them there, or under ignore." if is_classes_file else "Check the dataset's --kind."
        super().__init__(f"{file_name} has label ids that {map_name} does not define ({ids}). {hint}")
        self.ids = ids


def extract_class_ids(raw_labels: np.ndarray) -> np.ndarray:
    """Return a view of the low 16 bits of uint32 labels. The high 16 bits are the instance id."""
    return raw_labels.view("<u2")[::2]


@dataclass(frozen=True)
class LabelMap:
    """A lookup table from 16-bit raw ids to the class indices of `classes`."""

    name: str
    classes: ClassSet = field(repr=False)
    lookup: bytes = field(repr=False)  # a uint8 class index for each raw id

    @classmethod
    def from_ids(
        cls,
        name: str,
        classes: ClassSet,
        ids_by_class: Mapping[str, Iterable[int]],
        ignored_ids: list[int],
        ignore_unlisted: bool = False,
    ) -> "LabelMap":
        """Return the label map. Decoding an id that is not listed is an error, unless `ignore_unlisted` is set."""
        lookup = np.full(1 << 16, IGNORE if ignore_unlisted else _UNDEFINED, np.uint8)
        for class_name, raw_ids in ids_by_class.items():
            lookup[list(raw_ids)] = classes.indices[class_name]
        lookup[ignored_ids] = IGNORE
        return cls(name, classes, lookup.tobytes())

    def convert_to(self, classes: ClassSet) -> "LabelMap":
        """Return the label map from the same raw ids to the class set `classes`."""
        class_lookup = self.classes.build_lookup_to(classes)
        class_lookup[_UNDEFINED] = _UNDEFINED
        return replace(self, classes=classes, lookup=class_lookup[np.frombuffer(self.lookup, np.uint8)].tobytes())

    def decode(self, raw_labels: np.ndarray, file_name: str) -> np.ndarray:
        """Return the uint8 class indices of uint32 `raw_labels`. Raises UnknownIdsError for an undefined id."""
        raw_ids = extract_class_ids(raw_labels)
        labels = np.frombuffer(self.lookup, np.uint8).take(raw_ids)
        is_undefined = labels == _UNDEFINED
        if is_undefined.any():
            undefined_ids = np.unique(raw_ids[is_undefined])[:_MAX_LISTED_IDS]
            raise UnknownIdsError(file_name, self.name, ", ".join(map(str, undefined_ids)))
        return labels

    def decode_file(self, data: bytes, file_name: str, point_count: int) -> np.ndarray:
        """Return the class indices in a .label file. Raises SquallError for a wrong size or an undefined id."""
        if len(data) != 4 * point_count:
            raise SquallError(f"{file_name} has {len(data) / 4:,.10g} labels, but its scan has {point_count:,} points.")
        return self.decode(np.frombuffer(data, "<u4"), file_name)


def build_train_id_map(classes: ClassSet, from_one: bool) -> LabelMap:
    """Return the label map for files that hold the class indices of `classes`, counted from 0 or from 1."""
    ids_by_class = {name: [index + from_one] for name, index in classes.indices.items()}
    if from_one:
        return LabelMap.from_ids(TRAIN_IDS_FROM_ONE, classes, ids_by_class, [0, IGNORE])
    return LabelMap.from_ids(TRAIN_IDS, classes, ids_by_class, [len(classes), IGNORE])
