"""One scan with one model's prediction, as a worker passes it to the viewer."""

import json
from dataclasses import dataclass, field

import numpy as np

from engine.classes import IGNORE, ClassSet
from engine.common.npz import decode_npz, encode_npz
from engine.scans.formats.points import Points
from engine.scans.read_options import ReadOptions
from engine.scans.scan import Scan
from engine.scans.sensor_transform import SensorTransform
from engine.scans.standalone import StandaloneScan
from engine.scoring.scores import Scores, compute_scores
from engine.weather.base import Weathered


@dataclass(frozen=True)
class Inspection:
    """A scan and its prediction. Each array has a value for each point, except `counts`, `retained_mask` and `rows`."""

    name: str
    scan_index: int  # in its split
    classes: ClassSet
    xyz: np.ndarray  # before any translation that aligns the scan with the model
    intensity: np.ndarray
    truth: np.ndarray
    labels: np.ndarray
    counts: np.ndarray  # (class, [TP, FP, FN])
    # These three need a runnable model, and are None for stored predictions.
    confidence: np.ndarray | None = None
    entropy: np.ndarray | None = None
    confidence_std: np.ndarray | None = None
    # These four are set only in simulated weather.
    retained_mask: np.ndarray | None = None  # for each point of the clear scan, whether it still has a return
    false_return_mask: np.ndarray | None = None
    moved_mask: np.ndarray | None = None  # the point is no longer on its surface
    skip_reason: str | None = None  # why the weather could not be applied
    # These three are set only for a dataset's scan.
    rows: np.ndarray | None = None  # the clear scan, as in its file
    intensity_scale: float = 1  # of `rows`
    scan_indices_by_weather: dict[str, list[int]] = field(default_factory=dict)  # as its split records them, sorted

    @property
    def has_truth(self) -> bool:
        return bool((self.truth != IGNORE).any())

    @property
    def scores(self) -> Scores:
        return compute_scores(self.counts, self.classes)

    @property
    def scan(self) -> Scan:
        return Scan(self.xyz, self.intensity, self.truth, classes=self.classes)

    def to_weathered(self) -> Weathered:
        """Return the simulation's result, with masks over the clear scan. Valid only in simulated weather."""
        assert self.retained_mask is not None and self.moved_mask is not None and self.false_return_mask is not None
        moved_mask = np.zeros(len(self.retained_mask), bool)
        moved_mask[self.retained_mask] = self.moved_mask
        false_return_mask = np.zeros(len(self.retained_mask), bool)
        false_return_mask[self.retained_mask] = self.false_return_mask
        return Weathered(self.scan, ~self.retained_mask, moved_mask, false_return_mask, self.skip_reason)

    def to_standalone_scan(self) -> StandaloneScan:
        """Return a dataset's clear scan in the form that the writers take, with every row valid and no transform."""
        assert self.rows is not None
        xyz = self.rows[:, :3]
        intensity = self.rows[:, 3]
        return StandaloneScan(
            points=Points(xyz, intensity, "its dataset's rows", extra_columns=self.rows[:, 4:]),
            options=ReadOptions(),
            valid_mask=np.ones(len(xyz), bool),
            scan=Scan(xyz, (intensity / self.intensity_scale).clip(0, 1), np.full(len(xyz), IGNORE, np.uint8)),
            intensity_scale=self.intensity_scale,
            transform=SensorTransform(1, np.eye(3)),
            warnings=[],
        )

    def to_bytes(self) -> bytes:
        """Return an .npz archive keyed by field name. It is a temporary artifact, and not a stored format."""
        values = vars(self) | {"classes": json.dumps(self.classes.serialize())}
        values["scan_indices_by_weather"] = json.dumps(self.scan_indices_by_weather).encode()
        return encode_npz({name: value for name, value in values.items() if value is not None})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Inspection":
        """Return the inspection that `to_bytes` serialised."""
        values = {name: array if array.ndim else array.item() for name, array in decode_npz(data).items()}
        values["scan_indices_by_weather"] = json.loads(values.get("scan_indices_by_weather", "{}"))
        return cls(classes=ClassSet.deserialize(json.loads(values.pop("classes"))), **values)


def compute_label_stability(clear: Inspection, weathered: Inspection) -> list[dict[str, str | int | float | None]]:
    """Return a table row for each class that is predicted in the clear scan.

    "taken" is the percentage of its points that the weather removed or turned into false returns, and "stable" the
    percentage of the others whose label is unchanged. Only the IoU columns need ground truth.
    """
    assert weathered.retained_mask is not None and weathered.false_return_mask is not None
    clear_labels = clear.labels[weathered.retained_mask]
    is_surviving = ~weathered.false_return_mask
    is_unchanged = is_surviving & (clear_labels == weathered.labels)
    counts = (
        np.bincount(labels, minlength=len(clear.classes)).tolist()
        for labels in (clear.labels, clear_labels[is_surviving], clear_labels[is_unchanged])
    )
    ious = {"IoU before": clear.scores.iou, "IoU after": weathered.scores.iou} if clear.has_truth else {}
    return [
        {
            "class": name,
            "points": point_count,
            "taken": 100 * (1 - surviving_count / point_count),
            "stable": 100 * unchanged_count / surviving_count if surviving_count else None,
        }
        | {title: iou[name] for title, iou in ious.items()}
        for name, point_count, surviving_count, unchanged_count in zip(clear.classes.names, *counts, strict=False)
        if point_count
    ]
