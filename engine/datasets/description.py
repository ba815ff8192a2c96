"""The schema of dataset descriptions: the TOML files in kinds/, and the classes file of a user's `folder` dataset.

Field names are users' TOML keys, and are stored as JSON in the database and in job specs.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from engine.classes import ClassSet, SemanticClass, get_built_in_set, load_built_in_sets
from engine.common.errors import SquallError, get_choice, parse_toml_model
from engine.common.frozen import FrozenModel
from engine.common.text import format_truncated_list
from engine.datasets.label_maps import CLASSES_FILE_MAP_NAME, LabelMap
from engine.scans.read_options import METRES_PER_UNIT, ReadOptions
from engine.scans.scan import DEFAULT_REACH

FOLDER_KIND = "folder"
# Glob patterns of scan names, by the name of a split or a weather condition.
Patterns = dict[Annotated[str, StringConstraints(pattern=r"^\w[\w-]{0,39}$")], list[str]]
RawId = Annotated[int, Field(ge=-(2**15), lt=2**16)]
_KINDS_DIRECTORY = Path(__file__).with_name("kinds")
# Fields that do not affect scores, or that the split's fingerprint already covers.
_UNHASHED_FIELDS = {"splits", "weather", "scans", "adverse", "simulated"}
BUILT_IN_KINDS = sorted(
    (path.stem for path in _KINDS_DIRECTORY.glob("*.toml")), key=lambda name: (name != "semantickitti", name)
)


class LabelMapDescription(FrozenModel):
    """The raw ids of each class, and the raw ids that are not scored."""

    classes: dict[str, SemanticClass] = Field({})
    ignore: list[RawId] | Literal["others"] = Field([], description='It is "others", or a list of raw ids.')


class DatasetDescription(LabelMapDescription):
    """The keys that a user's classes file may have."""

    labels: str = Field("{stem}.label", description='It is a field of each scan, or as in "{stem}.label".')
    scans: str | None = None  # a glob pattern, for a directory that also holds other files
    columns: int | str | None = None  # the number or the names of a .bin file's columns
    units: Literal[*METRES_PER_UNIT] | None = None  # type: ignore[valid-type]
    intensity_scale: float = Field(1, gt=0)
    ids_of: str | None = None  # a built-in kind, whose classes and raw ids this dataset uses
    false_returns: list[RawId] = Field([])
    splits: Patterns = Field({})
    weather: Patterns = Field({})
    sensor_height: float | None = Field(None, ge=-100, le=100)  # of the origin above the ground, in metres
    reach: float = Field(DEFAULT_REACH, ge=1, le=2000)  # see `Scan.reach`
    simulated: bool = False

    @field_validator("columns")
    @classmethod
    def _validate_columns(cls, columns: int | str | None) -> int | str | None:
        return ReadOptions(columns=columns).columns


class DatasetKind(DatasetDescription):
    """A description, with the fields that only Squall sets."""

    name: str = FOLDER_KIND
    index: str = FOLDER_KIND  # the module in indexes/ that lists the frames
    class_set: str | None = None  # the name of a built-in class set
    label_type: Literal["uint32", "uint8"] = "uint32"
    adverse: bool = False
    noise_free: bool = False
    found_height: float | None = None  # the sensor height measured at registration, if `sensor_height` is not set
    # Scan counts of the official download, by split and sequence. "*" stands for all sequences together.
    official: dict[str, dict[str, int]] = Field({})
    label_maps: dict[str, LabelMapDescription] = Field({})  # alternative label maps, as overrides of the default

    @cached_property
    def resolved_classes(self) -> ClassSet:
        """The class set, from `ids_of`, `class_set` or `classes`."""
        if self.ids_of:
            return load_built_in_kind(self.ids_of).resolved_classes
        return get_built_in_set(self.class_set) if self.class_set else ClassSet(classes=self.classes)

    @property
    def resolved_sensor_height(self) -> float | None:
        """The configured sensor height, or else the measured one. None means the default height."""
        return self.found_height if self.sensor_height is None else self.sensor_height

    @property
    def default_label_map_name(self) -> str:
        """The kind's name. It separates boards, so for a `folder` it is a hash of every field that affects scores."""
        if self.name != FOLDER_KIND:
            return self.name
        excluded: dict[str, Any] = {"classes": {"__all__": {"rgb"}}} | dict.fromkeys(_UNHASHED_FIELDS, True)
        hash_input = self.model_dump_json(exclude=excluded, exclude_defaults=True)
        return f"{FOLDER_KIND}-{hashlib.sha256(hash_input.encode()).hexdigest()[:12]}"

    def build_label_map(self, name: str | None = None) -> LabelMap:
        """Return the label map `name` of `label_maps`, or the default label map for any other name."""
        base_kind = load_built_in_kind(self.ids_of) if self.ids_of else self
        classes = base_kind.classes or self.resolved_classes.classes
        ignore = self.ignore
        map_name = CLASSES_FILE_MAP_NAME if self.name == FOLDER_KIND else self.name
        if name and name in self.label_maps:
            classes = classes | self.label_maps[name].classes
            ignore = self.label_maps[name].ignore
            map_name = name
        ignore = ignore or base_kind.ignore
        return LabelMap.from_ids(
            map_name,
            self.resolved_classes,
            ids_by_class={class_name: classes[class_name].ids for class_name in self.resolved_classes.names},
            ignored_ids=[*([] if ignore == "others" else ignore), *self.false_returns],
            ignore_unlisted=ignore == "others",
        )

    def list_notes(self) -> list[str]:
        """Return notes for the user on classes that match no built-in class, and on a measured sensor height."""
        built_in_names = {name for class_set in load_built_in_sets().values() for name in class_set.names}
        source_names = [name for semantic_class in self.classes.values() for name in semantic_class.source_names]
        unknown_names = [name for name in source_names if name not in built_in_names]
        unmapped_names = [
            name
            for name, semantic_class in self.classes.items()
            if not semantic_class.source_names and name not in built_in_names
        ]
        notes = []
        if unknown_names:
            notes.append(f"No built-in class set has {format_truncated_list(unknown_names)}, which `from` names.")
        if unmapped_names:
            notes.append(
                "Without a `from`, only a model with these same classes can score on "
                f"{format_truncated_list(unmapped_names)}."
            )
        if self.found_height is not None:
            notes.append(
                f"Its origin is {self.found_height:g} m above the ground, so scans are moved to the sensor height that "
                "Squall's networks expect. Set sensor_height in the classes file if that is wrong."
            )
        return notes


def parse_classes_file(data: bytes, file_name: str) -> DatasetKind:
    """Return the `folder` kind that a user's classes file describes. Raises SquallError if the file is invalid."""
    description = parse_toml_model(DatasetDescription, data, file_name)
    if bool(description.classes) == bool(description.ids_of):
        raise SquallError(
            f'{file_name} needs either [classes] or a line such as ids_of = "semantickitti", and not both.'
        )
    _validate_class_ids(description, file_name)
    if re.search("[{}]", description.labels.replace("{stem}", "")) or Path(description.labels).is_absolute():
        raise SquallError(
            f'In {file_name}, labels = "{description.labels}" must be a field name, or a path relative to the '
            "scan's directory with {stem} in it."
        )
    if "all" in description.weather:
        raise SquallError(f"In {file_name}, [weather] cannot have the key 'all', which stands for the whole split.")
    kind = DatasetKind(**vars(description))
    # Both calls are for their errors: an unknown `ids_of`, or an invalid class set.
    if description.ids_of:
        load_built_in_kind(description.ids_of)
    else:
        parse_toml_model(ClassSet, data, file_name)
    return kind


def _validate_class_ids(description: DatasetDescription, file_name: str) -> None:
    """Raise SquallError if a class has no raw ids, or if a raw id or a `from` name has two meanings."""
    raw_ids: list[int] = []
    source_names: list[str] = []
    for class_name, semantic_class in description.classes.items():
        if not semantic_class.ids:
            raise SquallError(f"In {file_name}, the class {class_name} has no ids.")
        raw_ids += set(semantic_class.ids)
        source_names += set(semantic_class.source_names)
    raw_ids += {*description.false_returns, *([] if description.ignore == "others" else description.ignore)}
    _validate_unique(raw_ids, "id", file_name)
    _validate_unique(source_names, "class", file_name)


def _validate_unique(values: Iterable[Hashable], noun: str, file_name: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise SquallError(f"In {file_name}, the {noun} {value} is listed more than once.")


@cache
def load_built_in_kind(name: str) -> DatasetKind:
    """Return the kind that kinds/`name`.toml describes. Raises SquallError if there is no such kind."""
    paths = {kind_name: _KINDS_DIRECTORY / f"{kind_name}.toml" for kind_name in BUILT_IN_KINDS}
    path = get_choice("dataset kind", name, paths)
    return parse_toml_model(DatasetKind, path.read_bytes(), path.name).model_copy(update={"name": name})
