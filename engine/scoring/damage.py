"""The mIoU that a model loses in weather, split into the loss due to the sensor and the loss due to the model."""

from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from engine.scoring.confusion import ConfusionAccumulator, compute_class_counts, convert_to_false_negatives
from engine.scoring.scores import compute_scores

PHANTOM_GROUPS = ("people", "vehicles")


class Damage(NamedTuple):
    """The effect of one condition. Recorded weather has no clear counterpart, so it has at most `phantoms`."""

    # The mIoU over the remaining points, as Robo3D scores. It can rise in bad weather, so nothing is ranked by it.
    miou_surviving: float | None = None
    sensor_loss: float | None = None  # the mIoU that the clear predictions lose if removed points are false negatives
    model_loss: float | None = None  # the rest of the mIoU drop: predictions that changed on the remaining points
    lost: float | None = None  # percent of the clear scans' points
    false_returns: float | None = None  # percent of the clear scans' points
    phantoms: float | None = None  # false returns per scan that are predicted as a person or a vehicle
    skipped_scans: int | None = None  # the number of scans that the effect could not be applied to

    def to_dict(self) -> dict[str, float | None]:
        """Return the values under the keys that `results.damage` stores and that JSON and CSV output use."""
        return {
            "miou_surviving": self.miou_surviving,
            "sensor_loss": self.sensor_loss,
            "model_loss": self.model_loss,
            "lost": self.lost,
            "false_returns": self.false_returns,
            "phantoms": self.phantoms,
            "skipped_scans": self.skipped_scans,
        }

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Damage":
        """Return the inverse of `to_dict`, with None for each missing key."""
        return cls(
            miou_surviving=values.get("miou_surviving"),
            sensor_loss=values.get("sensor_loss"),
            model_loss=values.get("model_loss"),
            lost=values.get("lost"),
            false_returns=values.get("false_returns"),
            phantoms=values.get("phantoms"),
            skipped_scans=values.get("skipped_scans"),
        )


def count_phantoms_per_scan(accumulator: ConfusionAccumulator, false_labels: np.ndarray) -> float:
    """Return the mean over the scans of `accumulator` of the `false_labels` that are people or vehicles."""
    class_indices = accumulator.classes.get_group_indices(*PHANTOM_GROUPS)
    return float(false_labels[class_indices].sum() / len(accumulator.scan_names))


def compute_damage(accumulator: ConfusionAccumulator) -> Damage | None:
    """Return the damage, or None if the weather is not simulated and the dataset does not label false returns."""
    if accumulator.false_labels is None:
        return None
    phantoms = count_phantoms_per_scan(accumulator, accumulator.false_labels)
    clear_counts = accumulator.clear_class_counts
    if accumulator.removed_confusion is None or clear_counts is None or accumulator.weather_totals is None:
        return Damage(phantoms=phantoms)

    def compute_miou(counts: np.ndarray) -> float | None:
        return compute_scores(counts, accumulator.classes).miou

    point_count, lost_count, skipped_scan_count = accumulator.weather_totals.tolist()
    removed_counts = compute_class_counts(accumulator.removed_confusion.sum(0))
    clear_miou = compute_miou(clear_counts) or 0.0
    sensor_only_miou = compute_miou(clear_counts - removed_counts + convert_to_false_negatives(removed_counts)) or 0.0
    weathered_miou = compute_miou(accumulator.compute_totals()) or 0.0
    return Damage(
        miou_surviving=compute_miou(compute_class_counts(accumulator.confusion.sum(0))),
        sensor_loss=clear_miou - sensor_only_miou,
        model_loss=sensor_only_miou - weathered_miou,
        lost=100 * lost_count / point_count,
        false_returns=100 * int(accumulator.false_labels.sum()) / point_count,
        phantoms=phantoms,
        skipped_scans=skipped_scan_count,
    )


def count_skipped_scans(accumulator: ConfusionAccumulator) -> int:
    """Return the number of scans that the simulated effect could not be applied to."""
    if accumulator.weather_totals is None:
        return 0
    _, _, skipped_scan_count = accumulator.weather_totals.tolist()
    return int(skipped_scan_count)


def average_damage(damages: list[Damage]) -> Damage:
    """Return the mean of each field, which is None if any of `damages` lacks it."""
    return Damage._make(None if None in values else fmean(values) for values in zip(*damages, strict=True))
