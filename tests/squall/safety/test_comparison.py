"""The gate, with models whose faults are known."""

import json

import numpy as np
import pytest

import squall as api
from engine.common.errors import SquallError
from engine.scoring.metrics import Metric, MetricChange
from tests.support.people import load_model_function
from tests.support.scans import make_synthetic_scan


@pytest.fixture
def evaluate(home, crowds):
    """Scores models by their names."""
    return lambda name, weather=(): api.evaluate(load_model_function(name), "crowds", weather, name=name, home=home)


def test_compare_reports_regression_when_far_people_are_labelled_vegetation(evaluate, run_squall):
    evaluate("right")
    (scored,) = evaluate("near-sighted").to_dict("records")
    assert scored["people_recall"] == pytest.approx(100 * 1000 / 1020)
    assert scored["people_recall_by_range"] == {"0:10": None, "10:20": 100, "20:30": None, "30:50": 0, "50:": None}
    assert [(entry["scan"], entry["wrong"]) for entry in scored["worst_scans"]][:2] == [
        ("08/000000", 20),
        ("08/000020", 20),
    ]

    plain = ["compare", "near-sighted", "right", "--target=crowds"]
    assert "recall of people beyond 30 m, from 100.0 to 0.0 (200 labelled points)" in run_squall(*plain)
    assert "1 sharp fall" in run_squall(*plain, "--fail-on-falls", should_fail=True)
    far = [*plain, "--metric=recall:people", "--range=20:"]
    assert "-100.00 recall of people beyond 20 m" in run_squall(*far, "--fail-below=-5", should_fail=True)
    verdict = json.loads(run_squall(*far, "--json"))
    assert (verdict["value"], verdict["baseline_value"], verdict["difference"], verdict["points"]) == (
        0,
        100,
        -100,
        200,
    )
    assert (verdict["miou"], verdict["baseline_miou"], verdict["margin"]) == (pytest.approx(99.02, abs=0.01), 100, None)
    assert verdict["worst_scans"][0] == {"scan": "08/000000", "condition": "all", "wrong": 20, "baseline_wrong": 0}


def test_gate_fails_for_one_simulated_condition_despite_gain_in_another(home, evaluate):
    for name in ("dim", "near-sighted"):
        evaluate(name, ["fog:1000", "fog:50"])
    arguments = "near-sighted", "dim", "crowds", ["fog:1000", "fog:50"]
    verdict = api.compare(*arguments, metric="iou:person", fail_below=-0.5, home=home)
    assert verdict["difference"] == pytest.approx((1000 - 20) / 1020 * 100 / 2) and not verdict["passed"]
    assert [(entry["condition"], entry["passed"]) for entry in verdict["by_condition"]] == [
        ("fog:1000", False),
        ("fog:heavy", True),
    ]
    near = api.compare(*arguments, metric="iou:person", range="0:20", fail_below=0, home=home)
    assert [rule["passed"] for rule in near["rules"] if rule["metric"] == "iou:person"] == [True, True]


def test_gate_checks_recorded_weathers_separately(home, synthetic_kitti):
    def evaluate_with_errors(name, scan_indices):
        first_x_values = [
            make_synthetic_scan(100 + index).xyz[0, 0] for index in scan_indices
        ]  # as write_stf seeds them

        def segment(points):
            labels = np.select([points[:, 2] < -1.6, points[:, 1] >= 6], [8, 12], 0)
            return np.where((labels == 0) & (points[0, 0] in first_x_values), 14, labels)

        api.evaluate(segment, "storm", name=name, home=home)

    evaluate_with_errors("new", [1])
    evaluate_with_errors("old", [0, 2])
    verdict = api.compare("new", "old", "storm", fail_below=0, home=home)
    assert verdict["difference"] > 0 and not verdict["passed"]
    assert {entry["condition"]: entry["passed"] for entry in verdict["by_condition"]} == {
        "all": True,
        "rain": False,
        "snow": True,
    }
    assert [(entry["condition"], entry["metric"]) for entry in verdict["sharp_falls"]] == [
        ("rain", "recall:vehicles"),
        ("rain", "iou:car"),
    ]


def test_compare_raises_for_invalid_or_unmeasurable_options(home, evaluate):
    evaluate("right")
    for options, message in [
        ({"metric": "recall:vehicles"}, "no labelled point for the recall of vehicles"),
        ({"metric": "recall:people", "range": "50:"}, "no labelled point"),
        ({"range": "20:40"}, "nearest that holds 20:40 is 20:50"),
        ({"metric": "iou:people"}, "no class 'people'"),
        ({"metric": "recall:person"}, "Choose from: people, vehicles"),
        ({"metric": "recall"}, "A metric is"),
        ({"fail_below": float("nan")}, "threshold"),
    ]:
        with pytest.raises(SquallError, match=message):
            api.compare("right", "right", "crowds", home=home, **options)


@pytest.mark.parametrize(
    ("before", "after", "points", "sharp"),
    [(90, 80, 100, True), (90, 81, 9999, False), (8, 3, 999, True), (1, 0, 9999, False), (100, 0, 9, False)],
)
def test_sharp_regression_depends_on_size_and_point_count(before, after, points, sharp):
    assert MetricChange(Metric(), after, before, points).is_regression == sharp
