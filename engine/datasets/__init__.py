"""Opening datasets. A `DatasetKind` defines how files are read, and names the index module that lists the frames."""

from functools import lru_cache
from importlib import import_module
from pathlib import Path

from engine.common.errors import SquallError, get_choice
from engine.datasets.base import Splits
from engine.datasets.description import BUILT_IN_KINDS, FOLDER_KIND, DatasetKind, load_built_in_kind
from engine.datasets.streets import find_splits as find_street_splits

BUILT_IN_BEAM_COUNTS = {"streets": 64, "streets-32": 32, "streets-mixed": None}
KIND_NAMES = dict.fromkeys([*BUILT_IN_KINDS, FOLDER_KIND])
# Simulated datasets, which need no files. The name of each is also its kind.
BUILT_IN_DATASETS = dict.fromkeys(
    BUILT_IN_BEAM_COUNTS, DatasetKind(name="streets", ids_of="semantickitti", simulated=True)
)


@lru_cache(64)
def get_dataset_kind(kind: str, description: str = "") -> DatasetKind:
    """Return the kind stored in `description`, the JSON of a `folder` dataset, or else the built-in kind `kind`.

    Raises SquallError if there is no such built-in kind.
    """
    if description:
        return DatasetKind.model_validate_json(description)
    return BUILT_IN_DATASETS.get(kind) or load_built_in_kind(kind)


def open_dataset(kind: str, path: str, label_map: str | None = None, description: str = "") -> Splits:
    """Return the frames of each non-empty split, without reading scans. A partial download may lack some splits.

    Raises SquallError if `path` has no scans or does not have the layout of `kind`.
    """
    if kind in BUILT_IN_DATASETS:
        return find_street_splits(BUILT_IN_BEAM_COUNTS[kind])
    dataset_kind = get_dataset_kind(kind, description)
    index_module = import_module(f"{__name__}.indexes.{dataset_kind.index}")
    all_splits = index_module.find_splits(Path(path), dataset_kind, dataset_kind.build_label_map(label_map))
    splits = {name: frames for name, frames in all_splits.items() if frames}
    if not splits:
        raise SquallError(f"{path} has no .bin scans in its 'velodyne' directories.")
    return splits


def resolve_label_map_name(kind: DatasetKind, name: str) -> str:
    """Return the name to store for `--label-map name`. Raises SquallError if `kind` has no such label map."""
    stored_names = {"official": kind.default_label_map_name} | {map_name: map_name for map_name in kind.label_maps}
    return get_choice(f"label map of {kind.name} named", name, stored_names)
