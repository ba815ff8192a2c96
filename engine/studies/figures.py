"""The data behind the paper's two figures, as named arrays."""

import numpy as np

from engine.common.errors import SquallError
from engine.datasets.base import Frame
from engine.models.network import NetworkSegmenter
from engine.scans.scan import Scan
from engine.weather import apply_weather
from engine.weather.condition import ALL, Condition
from engine.weather.suites import get_condition_sort_key

MAX_WEATHERS = 5
MAX_EMBEDDED_SCANS = 8
MAX_POINTS_PER_CLASS = 150  # over all embedded scans
MIN_EMBEDDED_POINTS = 50


def compute_weather_examples(
    segmenters: list[NetworkSegmenter], frames: list[Frame], weather: tuple[Condition, ...]
) -> dict[str, np.ndarray]:
    """Return Figure 4's arrays: a row for the middle scan of each recorded weather, then for each of `weather`.

    "rows" has the rows' titles. Row N has its points in "xyzN", and in "labelsN" each model's labels and then the
    ground truth.
    """
    scans: dict[str, Scan] = {}
    recorded_conditions = sorted({frame.condition or ALL for frame in frames}, key=get_condition_sort_key)
    for condition in recorded_conditions[:MAX_WEATHERS]:
        condition_frames = [frame for frame in frames if (frame.condition or ALL) == condition]
        scans["as recorded" if condition == ALL else condition] = condition_frames[len(condition_frames) // 2].read()
    first_scan = next(iter(scans.values()))
    for condition in weather[: MAX_WEATHERS - len(scans)]:
        scans[f"{condition} (simulated)"] = apply_weather(first_scan, condition).scan
    arrays = {"rows": np.array(list(scans))}
    for row_index, scan in enumerate(scans.values()):
        predictions = [
            segmenter.classes.build_lookup_to(scan.classes)[segmenter(scan).labels] for segmenter in segmenters
        ]
        arrays[f"xyz{row_index}"] = scan.xyz
        arrays[f"labels{row_index}"] = np.stack([*predictions, scan.labels])
    return arrays


def compute_feature_embeddings(segmenters: list[NetworkSegmenter], frames: list[Frame]) -> dict[str, np.ndarray]:
    """Return Figure 5's arrays: a t-SNE of each model's last features at one class-balanced sample of points.

    "labels" has the points' classes, and "places" their coordinates, shaped (model, point, 2).
    Raises SquallError if the sample has fewer than MIN_EMBEDDED_POINTS points.
    """
    from sklearn.manifold import TSNE  # slow to import, and only this job needs it

    rng = np.random.default_rng(0)
    scans = [frame.read() for frame in frames[:: len(frames) // MAX_EMBEDDED_SCANS + 1]]
    samples = [(scan, _sample_points_by_class(scan, MAX_POINTS_PER_CLASS // len(scans), rng)) for scan in scans]
    labels = np.concatenate([scan.labels[point_indices] for scan, point_indices in samples])
    if len(labels) < MIN_EMBEDDED_POINTS:
        raise SquallError(
            f"The target has too few labelled points for t-SNE: {len(labels)} were sampled, "
            f"and {MIN_EMBEDDED_POINTS} are needed."
        )
    embeddings = []
    for segmenter in segmenters:
        features = np.concatenate([segmenter.extract_features(scan, point_indices) for scan, point_indices in samples])
        embeddings.append(TSNE(random_state=0).fit_transform(features))
    return {"labels": labels, "places": np.stack(embeddings)}


def _sample_points_by_class(scan: Scan, max_points_per_class: int, rng: np.random.Generator) -> np.ndarray:
    indices_by_class = [np.flatnonzero(scan.labels == label) for label in range(len(scan.classes))]
    return np.concatenate([rng.permutation(indices)[:max_points_per_class] for indices in indices_by_class])
