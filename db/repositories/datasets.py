"""Reads registered and built-in datasets, and resolves the names of their splits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from db import schema
from db.errors import DatasetNotFoundError
from db.home import Home
from engine.classes import SHARED_CLASSES, ClassSet
from engine.common.errors import get_choice
from engine.datasets import BUILT_IN_DATASETS, get_dataset_kind, streets
from engine.datasets.built_in_fingerprints import get_built_in_fingerprint
from engine.datasets.description import DatasetKind
from engine.datasets.identity import compute_split_identity
from engine.datasets.split import ClassMap, SplitRef

_SPLIT_ORDER = {"train": 0, "val": 1}  # other splits follow


@dataclass(frozen=True)
class Dataset:
    """A registered or built-in dataset. Its field names are JSON keys of `squall dataset list`."""

    name: str
    kind: str
    path: str  # empty for a built-in dataset
    label_map: str
    scans: dict[str, int]  # the scan count of each split
    description: str = ""  # JSON; only for the kind `folder`

    @property
    def format(self) -> DatasetKind:
        """The file layout, sensor and classes that `kind` and `description` define."""
        return get_dataset_kind(self.kind, self.description)


class _Target(NamedTuple):
    """The components of DATASET[:SPLIT][@MAP]. An omitted one is empty."""

    dataset: str
    split: str
    class_map: str


def list_datasets(home: Home) -> dict[str, Dataset]:
    """Return all datasets by name: the registered ones in alphabetical order, then the built-in ones."""
    with home.transaction() as connection:
        rows = connection.execute(select(schema.datasets).order_by("name")).all()
        splits = connection.execute(select(*schema.splits.c["dataset", "name", "scans"])).all()
    splits = sorted(splits, key=lambda split: _SPLIT_ORDER.get(split.name, len(_SPLIT_ORDER)))
    datasets = {}
    for row in rows:
        scan_counts = {split.name: split.scans for split in splits if split.dataset == row.name}
        datasets[row.name] = Dataset(row.name, row.kind, row.path, row.label_map, scan_counts, row.description)
    built_in_scan_counts = {split: len(seeds) for split, seeds in streets.SEEDS.items()}
    for name, kind in BUILT_IN_DATASETS.items():
        datasets[name] = Dataset(name, name, "", kind.default_label_map_name, built_in_scan_counts)
    return datasets


def get_dataset(home: Home, name: str) -> Dataset:
    """Return the dataset `name`. Raises DatasetNotFoundError if there is none."""
    datasets = list_datasets(home)
    if name not in datasets:
        raise DatasetNotFoundError(f"There is no dataset '{name}'. Choose from {', '.join(datasets)}.")
    return datasets[name]


def resolve_split(home: Home, text: str, default_split: str) -> SplitRef:
    """Return the split that `text` names as DATASET[:SPLIT][@MAP]. Raises SquallError if a component is unknown.

    Without SPLIT it is `all` for a dataset that is not divided into splits, and `default_split` otherwise.
    """
    target = _parse_target(text)
    dataset = get_dataset(home, target.dataset)
    split = target.split or ("all" if "all" in dataset.scans else default_split)
    get_choice(f"split of {dataset.name} named", split, dataset.scans)
    classes = dataset.format.resolved_classes
    if target.class_map not in ("", classes.name):
        classes = get_choice("class map", target.class_map, list_class_maps(home))
    return SplitRef(
        dataset=dataset.name,
        kind=dataset.kind,
        path=dataset.path,
        split=split,
        label_map=dataset.label_map,
        description=dataset.description,
        class_map=None
        if classes == dataset.format.resolved_classes
        else ClassMap.from_class_set(target.class_map, classes),
    )


def list_class_maps(home: Home) -> dict[str, ClassSet]:
    """Return the class sets that @MAP can name: that of each dataset with a classes file, and the shared classes."""
    datasets = list_datasets(home).values()
    class_maps = {dataset.name: dataset.format.resolved_classes for dataset in datasets if dataset.description}
    return class_maps | {SHARED_CLASSES.name: SHARED_CLASSES}


def get_scan_signatures(home: Home, split: SplitRef) -> np.ndarray:
    """Return the MinHash signatures of the split's scans as they were registered: (scan, hash) uint64."""
    if split.kind in BUILT_IN_DATASETS:
        return compute_split_identity(split.list_frames()).minhash_signatures
    query = select(*schema.splits.c["scans", "minhash_signatures"]).filter_by(dataset=split.dataset, name=split.split)
    with home.transaction() as connection:
        scan_count, signature_bytes = connection.execute(query).one()
    return np.frombuffer(signature_bytes, "<u8").reshape(scan_count, -1)


def get_split_fingerprints(home: Home, text: str) -> set[str]:
    """Return the registered fingerprint of DATASET:SPLIT, or those of all splits of DATASET. Empty if it is unknown."""
    target = _parse_target(text)
    if target.dataset in BUILT_IN_DATASETS:
        splits = [split for split in streets.SEEDS if target.split in ("", split)]
        return {get_built_in_fingerprint(target.dataset, split) for split in splits}
    query = select(schema.splits.c.fingerprint).filter_by(dataset=target.dataset)
    if target.split:
        query = query.filter_by(name=target.split)
    with home.transaction() as connection:
        return set(connection.scalars(query))


def find_split_by_fingerprint(home: Home, fingerprint: str, preferred_name: str) -> str | None:
    """Return DATASET:SPLIT of the split that now has `fingerprint`, or None if no split does.

    `preferred_name` is returned if it matches. Any other name gets the @MAP suffix of `preferred_name`.
    """
    with home.transaction() as connection:
        rows = connection.execute(select(*schema.splits.c["dataset", "name"]).filter_by(fingerprint=fingerprint)).all()
    _, separator, class_map = preferred_name.partition("@")
    names = [f"{dataset}:{split}{separator}{class_map}" for dataset, split in rows]
    is_built_in = preferred_name.partition(":")[0] in BUILT_IN_DATASETS
    if preferred_name in names or (is_built_in and fingerprint in get_split_fingerprints(home, preferred_name)):
        return preferred_name
    return min(names, default=None)


def _parse_target(text: str) -> _Target:
    dataset_and_split, _, class_map = text.partition("@")
    dataset, _, split = dataset_and_split.partition(":")
    return _Target(dataset, split, class_map)
