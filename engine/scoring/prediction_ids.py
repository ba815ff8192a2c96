"""Decoding prediction files under the id numbering that the user selected, and validating that selection."""

from contextlib import suppress

import numpy as np

from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.datasets.description import load_built_in_kind
from engine.datasets.label_maps import TRAIN_IDS, TRAIN_IDS_FROM_ONE, LabelMap, UnknownIdsError, build_train_id_map
from engine.datasets.split import SplitRef
from engine.scans.formats.labels import LABEL_BYTE_WIDTHS, is_integer_valued, read_label_values
from engine.scoring.submission import PredictionFile

# Stored in ScoreSpec.ids, like TRAIN_IDS and TRAIN_IDS_FROM_ONE: do not reword.
KITTI_IDS = "raw SemanticKITTI ids"
DATASET_IDS = "the target's own ids"
OPTION_BY_IDS = {
    KITTI_IDS: "--semantickitti-ids",
    TRAIN_IDS: "--train-ids",
    TRAIN_IDS_FROM_ONE: "--train-ids-from-one",
    DATASET_IDS: "--dataset-ids",
}
_MAX_NPY_HEADER_BYTES = 4096
_MIN_ACCURACY_GAIN = 0.15  # another numbering must add this much accuracy, and double it, to overrule the user's
_DASHBOARD_HINT = "or set They hold on the Runs page"


def get_label_map(ids: str, target: SplitRef) -> LabelMap:
    """Return the label map from the numbering `ids` to the classes of `target`.

    `ids` is a key of OPTION_BY_IDS, or the name of a label map in runs that were stored before release 0.4.
    """
    if ids in (TRAIN_IDS, TRAIN_IDS_FROM_ONE):
        return build_train_id_map(target.classes, ids == TRAIN_IDS_FROM_ONE)
    kind = target.dataset_kind
    # The label maps of WADS and SemanticKITTI-C are supersets of SemanticKITTI's.
    if ids in (DATASET_IDS, target.label_map) or kind.ids_of == SEMANTIC_KITTI.name:
        label_map = kind.build_label_map(target.label_map)
    else:
        label_map = load_built_in_kind(SEMANTIC_KITTI.name).build_label_map()
    return label_map.convert_to(target.classes)


def validate_file_sizes(files: list[PredictionFile], point_counts: list[int]) -> None:
    """Raise SquallError if the size of a file does not fit its scan's point count.

    All raw files must have the same dtype, so that one truncated to half its size does not pass as a narrower dtype.
    """
    bytes_per_point = [file.size / point_count for file, point_count in zip(files, point_counts, strict=True)]
    item_size = max((size for size in bytes_per_point if size in LABEL_BYTE_WIDTHS), default=4)
    mismatches = []
    for file, point_count in zip(files, point_counts, strict=True):
        if file.is_npy:
            is_valid = file.size <= 8 * point_count + _MAX_NPY_HEADER_BYTES
        else:
            is_valid = file.size == item_size * point_count
        if not is_valid:
            mismatches.append(f"{file.path} has {file.size / item_size:,.10g} labels for {point_count:,} points")
    if mismatches:
        raise SquallError(
            f"{len(mismatches):,} of the predictions are not one class for each point: "
            f"{format_truncated_list(mismatches)}."
        )


def read_labels(file: PredictionFile, label_map: LabelMap, point_count: int) -> np.ndarray:
    """Return the class indices in `file`. Raises SquallError for a wrong size or an id that `label_map` lacks."""
    try:
        return label_map.decode(_read_raw_ids(file, point_count), str(file.path))
    except UnknownIdsError as error:
        raise SquallError(
            f"{file.path} has ids that are not those of {label_map.name} ({error.ids}). "
            f"Select their numbering with one of {', '.join(OPTION_BY_IDS.values())}, {_DASHBOARD_HINT}."
        ) from None


def validate_numbering(files: list[PredictionFile], truths: list[np.ndarray], ids: str, target: SplitRef) -> None:
    """Raise SquallError if `files` agree with `truths` much better under another numbering than under `ids`.

    Many files decode without error under several numberings, so only the ground truth can tell them apart.
    """
    raw_ids = np.concatenate([_read_raw_ids(file, len(truth)) for file, truth in zip(files, truths, strict=True)])
    truth = np.concatenate(truths)
    is_labelled = truth != IGNORE
    accuracy_by_ids: dict[str, float] = {}
    for candidate_ids in (ids, *OPTION_BY_IDS):
        with suppress(SquallError):
            labels = get_label_map(candidate_ids, target).decode(raw_ids, "")
            accuracy_by_ids[candidate_ids] = float(np.mean((labels == truth)[is_labelled])) if is_labelled.any() else 0
    best_ids = max(accuracy_by_ids, key=accuracy_by_ids.__getitem__, default=ids)
    best_accuracy = accuracy_by_ids.get(best_ids, 0)
    selected_accuracy = accuracy_by_ids.get(ids, 0)
    if best_accuracy > max(2 * selected_accuracy, selected_accuracy + _MIN_ACCURACY_GAIN):
        raise SquallError(
            f"{files[0].path} does not hold {ids}: as {best_ids}, {best_accuracy:.0%} of the labels are correct. "
            f"Give {OPTION_BY_IDS[best_ids]}, {_DASHBOARD_HINT}."
        )


def _read_raw_ids(file: PredictionFile, point_count: int) -> np.ndarray:
    """Return one uint32 for each point."""
    validate_file_sizes([file], [point_count])
    values = read_label_values(file.read(), str(file.path), point_count)
    if values.dtype != np.uint32 and not is_integer_valued(values, 1 << 32):
        raise SquallError(f"{file.path} holds values that are not classes, such as scores or negative numbers.")
    return values.astype("<u4", copy=False)
