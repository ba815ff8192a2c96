"""A serializable reference to one split of a dataset. Job specs store it, so the field names are stored JSON keys."""

import hashlib
import json
from functools import lru_cache

from engine.classes import ClassSet
from engine.common.errors import get_choice
from engine.common.frozen import FrozenModel
from engine.datasets import get_dataset_kind, open_dataset
from engine.datasets.base import Frame, Splits
from engine.datasets.description import DatasetKind
from engine.datasets.remapped_frame import remap_frames


class ClassMap(FrozenModel):
    """A class set that replaces the dataset's classes for training or scoring, as in `dataset:split@name`."""

    name: str  # of a built-in class set, or of the dataset that defines the classes
    classes: str  # the class set as JSON, so that this model is hashable

    @classmethod
    def from_class_set(cls, name: str, classes: ClassSet) -> "ClassMap":
        return cls(name=name, classes=json.dumps(classes.serialize()))

    @property
    def key(self) -> str:
        """The name of a built-in class set, or else a hash of the class names, `from` lists and groups."""
        class_set = _parse_class_set(self.classes)
        hash_input = repr([(name, entry.source_names, entry.group) for name, entry in class_set.classes.items()])
        return class_set.name or hashlib.sha256(hash_input.encode()).hexdigest()[:12]


class SplitRef(FrozenModel):
    """Everything that a worker needs to open a split without the database."""

    dataset: str
    kind: str
    path: str
    split: str
    label_map: str
    description: str = ""  # the DatasetKind of a `folder` dataset, as JSON
    class_map: ClassMap | None = None

    def __str__(self) -> str:
        return f"{self.dataset}:{self.split}" + (f"@{self.class_map.name}" if self.class_map else "")

    @property
    def dataset_kind(self) -> DatasetKind:
        return get_dataset_kind(self.kind, self.description)

    @property
    def simulated(self) -> bool:
        return self.dataset_kind.simulated

    @property
    def classes(self) -> ClassSet:
        """The class set of the frames' labels, after any `class_map`."""
        return _parse_class_set(self.class_map.classes) if self.class_map else self.dataset_kind.resolved_classes

    @property
    def label_map_key(self) -> str:
        """A key that is equal if raw ids map to the same classes. Boards and models store it as `label_map`."""
        return self.label_map + (f"@{self.class_map.key}" if self.class_map else "")

    def open_splits(self) -> Splits:
        """Return all splits of the dataset, with labels in `classes`. Raises SquallError if it cannot be opened."""
        splits = open_dataset(self.kind, self.path, self.label_map, self.description)
        if not self.class_map:
            return splits
        dataset_classes = self.dataset_kind.resolved_classes
        return {name: remap_frames(frames, dataset_classes, self.classes) for name, frames in splits.items()}

    def list_frames(self) -> list[Frame]:
        """Return the frames of this split. Raises SquallError if the dataset cannot be opened or lacks the split."""
        return get_choice(f"split of {self.dataset} named", self.split, self.open_splits())


@lru_cache(32)
def _parse_class_set(classes_json: str) -> ClassSet:
    return ClassSet.deserialize(json.loads(classes_json))
