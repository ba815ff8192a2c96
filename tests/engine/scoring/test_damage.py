from dataclasses import replace

import numpy as np
import pytest

from engine.classes import SEMANTIC_KITTI
from engine.scans.scan import Scan
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.counting import count_scan, count_weathered
from engine.scoring.damage import Damage, compute_damage
from engine.scoring.diagnosis import build_confusion_with_removed, count_group_by_band, find_worst_scans
from engine.weather.base import build_weathered

PERSON, RIDER, ROAD = (SEMANTIC_KITTI.indices[name] for name in ("person", "bicyclist", "road"))
TRUTH = np.uint8([ROAD] * 6 + [PERSON] * 4)
SCAN = Scan(np.float32([[5, 0, 0]] * 6 + [[25, 0, 0]] * 4), np.ones(10, "f4"), TRUTH)
PERSON_BAND = 2  # 20-30 m
ROAD_IOU = 100 * 5 / 6  # this and the next: in `damaged_counts`
PERSON_IOU = 100 * 2 / 5


def count_in_weather(clear_labels, weathered_labels, lost_indices=(), false_return_indices=()):
    """Return the counts of SCAN after a round trip through storage. Both label arrays cover all its points."""
    lost_mask = np.isin(np.arange(len(SCAN)), lost_indices)
    false_return_mask = np.isin(np.arange(len(SCAN)), false_return_indices)
    displaced_scan = replace(SCAN, xyz=np.where(false_return_mask[:, None], SCAN.xyz / 5, SCAN.xyz))
    weathered = build_weathered(displaced_scan, lost_mask, false_return_mask)
    accumulator = ConfusionAccumulator()
    accumulator.add("a", count_weathered(SCAN, clear_labels, weathered, np.uint8(weathered_labels)[~lost_mask]))
    return ConfusionAccumulator.from_bytes(accumulator.to_bytes(), SEMANTIC_KITTI)


@pytest.fixture
def damaged_counts():
    """One person point is lost, one becomes a false return, and the model predicts one road point as a person."""
    return count_in_weather(TRUTH, [PERSON, *TRUTH[1:]], lost_indices=[6], false_return_indices=[7])


def test_damage_splits_miou_drop_between_sensor_and_model(damaged_counts):
    expected_miou = (ROAD_IOU + PERSON_IOU) / 2
    expected_damage = Damage(
        miou_surviving=75,
        sensor_loss=25,
        model_loss=75 - expected_miou,
        lost=10,
        false_returns=10,
        phantoms=1,
        skipped_scans=0,
    )
    assert damaged_counts.compute_scores().miou == pytest.approx(expected_miou)
    assert compute_damage(damaged_counts) == pytest.approx(expected_damage)


def test_removed_points_are_false_negatives_in_their_clear_band(damaged_counts):
    assert damaged_counts.compute_band_counts()[PERSON_BAND, PERSON].tolist() == [2, 0, 2]
    assert build_confusion_with_removed(damaged_counts)[PERSON, [PERSON, -1]].tolist() == [2, 2]
    assert find_worst_scans(damaged_counts, PERSON, 1) == [("a", PERSON_IOU, 2, 1)]


def test_score_does_not_rise_when_misclassified_points_are_lost():
    labels = np.uint8([ROAD] * 8 + [RIDER, PERSON])
    intact = count_in_weather(labels, labels)
    damaged = count_in_weather(labels, labels, lost_indices=[6, 7, 8])
    damage = compute_damage(damaged)
    assert damaged.compute_scores() == intact.compute_scores()
    assert (damage.miou_surviving, damage.sensor_loss, damage.model_loss) == (100, 0, 0)
    assert [counts[PERSON_BAND] for counts in count_group_by_band(intact)] == [2, 4]
    assert [counts[PERSON_BAND] for counts in count_group_by_band(damaged)] == [1, 4]


def test_class_scores_zero_when_all_its_points_are_lost():
    scores = count_in_weather(TRUTH, TRUTH, lost_indices=range(6, 10)).compute_scores()
    assert (scores.miou, scores.classes, scores.iou["person"]) == (50, 2, 0)


@pytest.mark.parametrize(
    ("false_return_mask", "expected"), [(np.arange(10) % 2 == 0, Damage(phantoms=2)), (None, None)]
)
def test_recorded_weather_has_phantoms_only_if_false_returns_are_labelled(false_return_mask, expected):
    accumulator = ConfusionAccumulator()
    accumulator.add("a", count_scan(SCAN.xyz, TRUTH, TRUTH, SEMANTIC_KITTI, false_return_mask=false_return_mask))
    assert compute_damage(accumulator) == expected
