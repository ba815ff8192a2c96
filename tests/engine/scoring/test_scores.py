import json

import numpy as np
import pytest

from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.datasets import open_dataset
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.counting import count_scan
from engine.scoring.diagnosis import compute_calibration, count_group_by_band, find_worst_scans
from engine.scoring.scores import find_low_support_classes

CAR, TRUCK, ROAD, PERSON, RIDER = (
    SEMANTIC_KITTI.indices[name] for name in ("car", "truck", "road", "person", "bicyclist")
)


def expand_labels(*runs):
    """Return the labels that (label, count) pairs encode."""
    return np.concatenate([np.full(count, label, np.uint8) for label, count in runs])


def count_labels(truth, predicted, confidence=None):
    return count_scan(np.ones((len(truth), 3), np.float32), truth, predicted, SEMANTIC_KITTI, confidence)


def accumulate_scans(**counts_by_scan):
    accumulator = ConfusionAccumulator()
    for scan_name, counts in counts_by_scan.items():
        accumulator.add(scan_name, counts)
    return accumulator


@pytest.fixture
def three_scans():
    truth = expand_labels((PERSON, 10), (ROAD, 2000))
    return accumulate_scans(
        perfect=count_labels(truth, truth),
        false_negatives=count_labels(truth, expand_labels((RIDER, 2), (ROAD, 2008))),
        false_positives=count_labels(truth, expand_labels((PERSON, 40), (ROAD, 1970))),
    )


def test_only_official_miou_includes_absent_classes():
    truth = expand_labels((CAR, 10), (ROAD, 10))
    scores = count_labels(truth, expand_labels((CAR, 8), (TRUCK, 2), (ROAD, 10))).compute_scores()
    assert (scores.miou, scores.classes, scores.accuracy) == (90, 2, 90)
    assert scores.miou_official == pytest.approx(9.47, abs=0.005)
    assert scores.iou["truck"] is None


def test_count_scan_excludes_ignored_truth_and_counts_predicted_ignore_as_false_negative():
    counts = count_labels(expand_labels((CAR, 4), (IGNORE, 5)), expand_labels((CAR, 3), (IGNORE, 1), (CAR, 5)))
    assert counts.compute_scores().miou == 75


def test_miou_is_none_without_ground_truth():
    assert count_labels(expand_labels((IGNORE, 3)), expand_labels((CAR, 3))).compute_scores().miou is None


def test_accumulator_round_trip_preserves_bands_calibration_and_scan_counts():
    xyz = np.float32([[3, 4, 0], [6, 8, 0], [60, 0, 0], [1, 0, 0]])
    truth = expand_labels((CAR, 3), (IGNORE, 1))
    predicted = expand_labels((CAR, 2), (ROAD, 2))
    counts = count_scan(xyz, truth, predicted, SEMANTIC_KITTI, confidence=np.float32([1, 0.97, 0.32, 0.5]))
    restored = ConfusionAccumulator.from_bytes(accumulate_scans(a=counts).to_bytes(), SEMANTIC_KITTI)
    assert np.argwhere(restored.confusion).tolist() == [[0, CAR, CAR], [1, CAR, CAR], [4, CAR, ROAD]]
    assert (restored.calibration[19, 1], restored.calibration[6, 0], restored.calibration.sum()) == (2, 1, 3)
    assert restored.scan_names == ["a"]
    assert restored.scan_counts[0][CAR].tolist() == [2, 0, 1]


def test_scores_match_official_scorer(real_data_directory):
    golden_directory = real_data_directory.parent / "golden"
    accumulator = ConfusionAccumulator()
    for frame in open_dataset("semantickitti", real_data_directory / "semantickitti")["val"]:
        scan = frame.read()
        path = golden_directory / "sequences/08/predictions" / frame.label_path.name
        predicted = frame.label_map.decode_file(path.read_bytes(), path.name, len(scan))
        accumulator.add(frame.name, count_scan(scan.xyz, scan.labels, predicted, scan.classes))
    actual = accumulator.compute_scores()
    expected = json.loads((golden_directory / "official-scores.json").read_text())
    assert actual.miou_official == pytest.approx(expected["miou_official"], abs=1e-3)
    assert actual.accuracy == pytest.approx(expected["accuracy"], abs=1e-3)
    assert {name: iou or 0 for name, iou in actual.iou.items()} == pytest.approx(expected["iou"], abs=1e-3)


def test_calibration_uses_exact_confidences_not_bin_centres():
    confidence = np.repeat(np.float32([0.99, 0.62]), 10)
    counts = count_labels(expand_labels((CAR, 20)), expand_labels((CAR, 9), (ROAD, 4), (CAR, 7)), confidence)
    calibration = compute_calibration([accumulate_scans(a=counts)])
    assert calibration.error == pytest.approx((9 + 8) / 2, abs=1e-4)
    assert calibration.confident_error_percent == pytest.approx(25, abs=1e-4)


def test_calibration_is_none_without_confidences():
    labels = expand_labels((CAR, 2))
    assert compute_calibration([accumulate_scans(a=count_labels(labels, labels))]) is None


def test_find_worst_scans_sorts_by_error_count_and_omits_perfect_scans(three_scans):
    assert find_worst_scans(three_scans, PERSON, 5) == [("false_positives", 25, 0, 30), ("false_negatives", 0, 10, 0)]


def test_count_group_by_band_accepts_any_class_of_the_group(three_scans):
    true_positives, point_counts = count_group_by_band(three_scans)
    assert (true_positives[0], point_counts[0]) == (22, 30)


def test_find_low_support_classes_returns_only_present_classes_with_few_points(three_scans):
    assert find_low_support_classes(three_scans.compute_totals(), SEMANTIC_KITTI) == {"person": 30}
