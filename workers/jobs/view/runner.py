"""Segmenting one scan for the viewer."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from db.artifacts import UPLOADS_DIRECTORY
from db.home import Home
from db.repositories.datasets import get_split_fingerprints
from db.repositories.leases import Lease
from db.repositories.models import get_model
from db.repositories.predictions import read_prediction
from db.repositories.results import find_prediction_directory
from engine.classes import IGNORE, ClassSet
from engine.common.errors import SquallError, add_error_context
from engine.datasets.base import Frame
from engine.datasets.split import SplitRef
from engine.export.inspection import Inspection
from engine.models.header import STARTER
from engine.models.model import Model
from engine.models.segmenter import remap_labels, strip_labels
from engine.networks.compute import Compute
from engine.scans.scan import Scan
from engine.scoring.counting import count_scan, count_weathered
from engine.weather import apply_weather
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key
from workers.execution.segmenters import get_cached_segmenter
from workers.jobs.view import ViewSpec
from workers.queue.jobs import Job


class _SplitIndex(NamedTuple):
    frames: list[Frame]
    scan_indices_by_name: dict[str, int]
    scan_indices_by_weather: dict[str, list[int]]


def warm_up(home: Home) -> None:
    """Segment a synthetic scan, so that the first upload does not wait for the starter model, kernels and memory."""
    ground = np.random.default_rng(0).normal([0, 0, -1.7], [10, 10, 0.05], (60_000, 3)).astype(np.float32)
    scan = Scan(ground, np.zeros(len(ground), np.float32), np.zeros(len(ground), np.uint8))
    _inspect_scan(home, ViewSpec(model=STARTER, scan=""), scan)


def run_view_job(lease: Lease, job: Job, spec: ViewSpec) -> str:
    """Return the key of the artifact with the scan's Inspection."""
    home = lease.home
    inspection = _inspect_upload(home, spec) if spec.split is None else _inspect_frame(home, spec, spec.split)
    return home.artifacts.add(UPLOADS_DIRECTORY, ".npz", inspection.to_bytes())


def _inspect_upload(home: Home, spec: ViewSpec) -> Inspection:
    key = str(spec.scan)
    scan = Scan.from_bytes(home.artifacts.read(key))
    home.artifacts.remove(key)  # at once, so that it is deleted even if the job fails or its page is closed
    classes = ClassSet.deserialize(json.loads(spec.classes))
    labels = scan.classes.build_lookup_to(classes)[scan.labels]
    return _inspect_scan(home, spec, replace(scan, labels=labels, classes=classes))


def _inspect_frame(home: Home, spec: ViewSpec, split: SplitRef) -> Inspection:
    split_index = _build_split_index(split, frozenset(get_split_fingerprints(home, str(split))))
    scan_index = _resolve_scan_index(split, split_index, spec.scan)
    frame = split_index.frames[scan_index]
    if frame.has_labels:
        scan = frame.read()
        rows, _, intensity_scale = frame.read_raw()
    else:
        scan = frame.read_unlabelled()
        intensity_scale = split.dataset_kind.intensity_scale
        rows = np.column_stack([scan.xyz, scan.intensity * intensity_scale])
    return replace(
        _inspect_scan(home, spec, scan, frame.name, scan_index),
        rows=rows,
        intensity_scale=intensity_scale,
        scan_indices_by_weather=split_index.scan_indices_by_weather,
    )


def _inspect_scan(home: Home, spec: ViewSpec, scan: Scan, scan_name: str = "", scan_index: int = 0) -> Inspection:
    model = get_model(home, spec.model)

    def predict_arrays(input_scan: Scan, condition: Condition, draw_count: int = 0) -> dict[str, Any]:
        if spec.split and not model.is_runnable:
            directory = _get_prediction_directory(home, model, spec.split, condition)
            return {"labels": read_prediction(home, directory, scan_index, len(input_scan))}
        # On the CPU, since a CUDA context would hold GPU memory for the life of the process.
        segmenter = get_cached_segmenter(home, model, Compute(device="cpu"))
        with add_error_context(scan_name or "the upload"):
            prediction = segmenter.inspect(strip_labels(input_scan).translate(spec.shift), draw_count)
        prediction = remap_labels(prediction, segmenter.classes, scan.classes)
        return {
            "labels": prediction.labels,
            "confidence": prediction.confidence,
            "entropy": prediction.entropy,
            "confidence_std": prediction.confidence_std,
        }

    if spec.weather is None:
        shown_scan = scan
        arrays = predict_arrays(scan, ALL, spec.draws)
        counts = count_scan(scan.xyz, scan.labels, arrays["labels"], scan.classes)
    else:
        weathered = apply_weather(scan, spec.weather, spec.sensor_z)
        shown_scan = weathered.scan
        arrays = predict_arrays(shown_scan, spec.weather, spec.draws)
        is_unlabelled = (scan.labels == IGNORE).all()
        clear_labels = scan.labels if is_unlabelled else predict_arrays(scan, ALL)["labels"]
        counts = count_weathered(scan, clear_labels, weathered, arrays["labels"])
        retained_mask = ~weathered.lost
        arrays |= {
            "retained_mask": retained_mask,
            "false_return_mask": weathered.false[retained_mask],
            "moved_mask": weathered.moved[retained_mask],
            "skip_reason": weathered.skip_reason,
        }
    arrays["counts"] = counts.compute_totals()
    return Inspection(
        scan_name, scan_index, scan.classes, shown_scan.xyz, shown_scan.intensity, shown_scan.labels, **arrays
    )


def _get_prediction_directory(home: Home, model: Model, split: SplitRef, condition: Condition) -> str:
    fingerprints = get_split_fingerprints(home, str(split))
    if directory := find_prediction_directory(home, model.id, fingerprints, split.label_map_key, condition):
        return directory
    qualifier = f"under {condition}" if condition.simulated else "as it is now"
    raise SquallError(
        f"Squall has only predictions of '{model.name}', and none for {split} {qualifier}. Score it there first."
    )


def _resolve_scan_index(split: SplitRef, split_index: _SplitIndex, name_or_index: int | str) -> int:
    frames = split_index.frames
    if isinstance(name_or_index, str):
        index = split_index.scan_indices_by_name.get(name_or_index, -1)
        description = f"'{name_or_index}'"
    else:
        index = name_or_index
        description = f"#{index + 1}"
    if not 0 <= index < len(frames):
        raise SquallError(
            f"{split} has no scan {description}. It has #1 to #{len(frames)}, and the first is {frames[0].name}."
        )
    return index


@lru_cache(4)
def _build_split_index(split: SplitRef, _fingerprints: frozenset[str]) -> _SplitIndex:
    """Return the split's frames, with their indices by name and by condition.

    `_fingerprints` is only a part of the cache key, so that a dataset that is registered again is listed again.
    """
    frames = split.list_frames()
    indices_by_condition = defaultdict[Condition, list[int]](list)
    for index, frame in enumerate(frames):
        for condition in set(frame.conditions) - {ALL}:
            indices_by_condition[condition].append(index)
    conditions = sorted(indices_by_condition, key=get_condition_sort_key)
    return _SplitIndex(
        frames,
        {frame.name: index for index, frame in enumerate(frames)},
        {condition: indices_by_condition[condition] for condition in conditions},
    )
