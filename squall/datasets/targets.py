"""Resolving DATASET[:SPLIT][@MAP] to a split, and choosing the class map that a model is scored in."""

from collections.abc import Sequence

from db.home import Home
from db.repositories.datasets import list_class_maps, list_datasets, resolve_split
from engine.classes import SHARED_CLASSES, ClassSet
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.datasets.split import SplitRef


def resolve_target(home: Home, target: str, *model_class_sets: ClassSet) -> SplitRef:
    """Return the split that `target` names, by default `val`.

    Without an explicit @MAP, a class map is applied if a model would be penalised for classes that it cannot predict.
    Raise SquallError if the split is unknown, or has no class in common with one of `model_class_sets`.
    """
    split = resolve_split(home, target, "val")
    if "@" not in target and split.classes.name:
        map_name = _choose_class_map(home, split.classes, model_class_sets)
        if map_name:
            split = resolve_split(home, f"{split}@{map_name}", "val")
    for classes in model_class_sets:
        if len(classes.find_missing_classes(split.classes)) == len(split.classes):
            raise SquallError(
                f"None of the model's classes ({format_truncated_list(classes.names)}) maps to a class of {split} "
                f"({format_truncated_list(split.classes.names)}). "
                "List them under `from` in a classes file; see docs/datasets.md."
            )
    return split


def resolve_targets(home: Home, targets: Sequence[str], classes: ClassSet) -> tuple[SplitRef, ...]:
    """Return the distinct splits of `targets`, as `resolve_target` does. Raise SquallError if there is none."""
    if not targets:
        raise SquallError("Choose at least one target to score on.")
    return tuple(dict.fromkeys(resolve_target(home, target, classes) for target in targets))


def resolve_sources(home: Home, sources: Sequence[str]) -> tuple[SplitRef, ...]:
    """Return the distinct splits of `sources`, by default `train`. Raise SquallError if their classes differ."""
    splits = tuple(dict.fromkeys(resolve_split(home, source, "train") for source in sources))
    if not splits:
        raise SquallError("Choose at least one source to train on.")
    for split in splits[1:]:
        if split.classes != splits[0].classes:
            raise SquallError(
                f"{splits[0]} and {split} have different classes. Give both the same map, as in "
                f"{split.dataset}:{split.split}@shared."
            )
    return splits


def list_shared_class_splits(home: Home) -> list[str]:
    """Return DATASET:SPLIT@shared for each split with a built-in class set, or nothing if all have the same set."""
    datasets = [dataset for dataset in list_datasets(home).values() if dataset.format.resolved_classes.name]
    if len({dataset.format.resolved_classes for dataset in datasets}) < 2:
        return []
    return [f"{dataset.name}:{split}@{SHARED_CLASSES.name}" for dataset in datasets for split in dataset.scans]


def _choose_class_map(home: Home, target_classes: ClassSet, model_class_sets: Sequence[ClassSet]) -> str | None:
    """Return the map for the first model that needs one: the custom map with its classes, or else the shared one."""
    for classes in model_class_sets:
        if set(classes.names) <= set(target_classes.names):
            continue
        custom_map_names = [
            name for name, class_map in list_class_maps(home).items() if class_map == classes and not class_map.name
        ]
        if custom_map_names and len(target_classes.find_missing_classes(classes)) < len(classes):
            return custom_map_names[0]
        supports_shared_classes = classes.name or not classes.find_missing_classes(SHARED_CLASSES)
        if classes.find_missing_classes(target_classes) and supports_shared_classes:
            return SHARED_CLASSES.name
    return None
