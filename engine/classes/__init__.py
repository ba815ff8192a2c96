"""Sets of semantic classes. Labels in scans and predictions are class indices: positions in the set."""

import colorsys
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import ConfigDict, Field

from engine.common.errors import get_choice, parse_toml_model
from engine.common.frozen import FrozenModel

IGNORE = 255  # the label of points that are neither trained on nor scored
MAX_CLASSES = 250
Group = Literal["people", "vehicles", "things"]
THING_GROUPS: tuple[Group, ...] = get_args(Group)  # countable objects; a class without a group is "stuff"
Byte = Annotated[int, Field(ge=0, le=255)]
_GOLDEN_ANGLE_TURNS = 0.381966


class SemanticClass(FrozenModel):
    """One entry of the `classes` table in a classes file."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    ids: tuple[Annotated[int, Field(ge=0, lt=2**16)], ...] = ()  # raw label ids; exports use the first
    rgb: tuple[Byte, Byte, Byte] | None = None
    group: Group | None = None
    source_names: tuple[str, ...] = Field((), alias="from")  # the classes of other sets that map to this one


class ClassSet(FrozenModel):
    """An ordered set of classes. Its lookup tables have a row for every uint8 label, including IGNORE."""

    model_config = ConfigDict(extra="ignore")  # a classes file also has keys that describe a dataset

    name: str = ""  # empty unless the set is built in
    classes: dict[str, SemanticClass] = Field(min_length=1, max_length=MAX_CLASSES)

    def __len__(self) -> int:
        return len(self.classes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassSet) and list(self.classes.items()) == list(other.classes.items())

    def __hash__(self) -> int:
        return hash(self.names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Class names by index."""
        return tuple(self.classes)

    @cached_property
    def indices(self) -> dict[str, int]:
        """Class indices by name."""
        return {name: index for index, name in enumerate(self.classes)}

    @cached_property
    def export_ids(self) -> np.ndarray:
        """Raw label ids by index. A class without an id gets its index plus one, since 0 stands for IGNORE."""
        ids = [entry.ids[0] if entry.ids else index + 1 for index, entry in enumerate(self.classes.values())]
        return np.pad(np.array(ids, "<u4"), (0, IGNORE + 1 - len(self)))

    @cached_property
    def colours(self) -> np.ndarray:
        """RGB colours by index, with black for IGNORE."""
        colours = [entry.rgb or _generate_colour(index) for index, entry in enumerate(self.classes.values())]
        return np.pad(np.array(colours, np.uint8), ((0, IGNORE + 1 - len(self)), (0, 0)))

    def get_group_indices(self, *groups: str) -> list[int]:
        """Return the indices of the classes in any of `groups`."""
        return [index for index, entry in enumerate(self.classes.values()) if entry.group in groups]

    def build_lookup_to(self, target: "ClassSet") -> np.ndarray:
        """Return the lookup table from this set's indices to those of `target`.

        A class maps to the target class whose `from` lists it, or else to the one with its name, or else to IGNORE.
        A target class whose `from` lists any class of this set does not also match by name. If both sets have the same
        names, `from` is ignored.
        """
        target_indices: dict[str, int] = {}
        if set(self.names) == set(target.names):
            target_indices |= target.indices
        else:
            for index, (name, entry) in enumerate(target.classes.items()):
                if self.indices.keys().isdisjoint(entry.source_names):
                    target_indices.setdefault(name, index)
                target_indices |= dict.fromkeys(entry.source_names, index)
        lookup = np.array([target_indices.get(name, IGNORE) for name in self.names], np.uint8)
        return np.pad(lookup, (0, IGNORE + 1 - len(self)), constant_values=IGNORE)

    def find_missing_classes(self, target: "ClassSet") -> list[str]:
        """Return the names of the classes of `target` that no class of this set maps to."""
        mapped_indices = set(self.build_lookup_to(target).tolist())
        return [name for name, index in target.indices.items() if index not in mapped_indices]

    def serialize(self) -> Any:
        """Return a JSON value: the name of a built-in set, or the full definition of any other."""
        return self.name or self.model_dump(mode="json")

    @staticmethod
    def deserialize(value: Any) -> "ClassSet":
        """Return the set for which `serialize` returned `value`."""
        return get_built_in_set(value) if isinstance(value, str) else ClassSet(**value)


def _generate_colour(index: int) -> tuple[int, ...]:
    """Consecutive indices get hues a golden angle apart."""
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(index * _GOLDEN_ANGLE_TURNS % 1, 0.75, 0.9))


def read_class_set(name_or_path: str) -> ClassSet:
    """Return the set in a .toml file, or a built-in set. Raises SquallError for an invalid file or an unknown name."""
    if not name_or_path.lower().endswith(".toml"):
        return get_built_in_set(name_or_path)
    data = Path(name_or_path).expanduser().read_bytes()
    return parse_toml_model(ClassSet, data, name_or_path).model_copy(update={"name": ""})


@cache
def load_built_in_sets() -> dict[str, ClassSet]:
    """Return the sets defined by this package's .toml files, by name."""
    return {
        path.stem: parse_toml_model(ClassSet, path.read_bytes(), path.stem).model_copy(update={"name": path.stem})
        for path in sorted(Path(__file__).parent.glob("*.toml"))
    }


def get_built_in_set(name: str) -> ClassSet:
    """Return the built-in set `name`. Raises SquallError if there is none."""
    return get_choice("class set or .toml file", name, load_built_in_sets())


SEMANTIC_KITTI = get_built_in_set("semantickitti")
SHARED_CLASSES = get_built_in_set("shared")


def select_common_classes(model_class_sets: Sequence[ClassSet]) -> ClassSet:
    """Return the classes in which to show several models' predictions for a standalone scan.

    This is the first set that every model's classes cover, or else SHARED_CLASSES. A subset of SemanticKITTI's classes
    counts as the full set.
    """
    class_sets = [
        SEMANTIC_KITTI if set(class_set.names) <= set(SEMANTIC_KITTI.names) else class_set
        for class_set in model_class_sets
    ]
    for candidate in class_sets:
        if not any(class_set.find_missing_classes(candidate) for class_set in class_sets):
            return candidate
    return SHARED_CLASSES
