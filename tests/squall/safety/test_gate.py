"""The verdicts of --fail-below, --fail-on-falls and --rules, and the JUnit report."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import squall as api
from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from tests.support.people import load_model_function, make_crowd_scan, write_crowds
from tests.support.scans import write_frame

FAR_PEOPLE_RULE = '[[rule]]\nmetric = "recall:people"\nrange = "20:"\n'


@pytest.fixture
def models(crowds):
    for name in ("right", "near-sighted"):
        api.evaluate(load_model_function(name), "crowds", "fog:1000", name=name)


@pytest.fixture
def write_rules(tmp_path):
    def write(text):
        (tmp_path / "rules.toml").write_text(text)
        return tmp_path / "rules.toml"

    return write


@pytest.fixture
def compare_phantoms(home, tmp_path):
    """Compare models with the given numbers of phantoms, on a scan with 1,000 false returns at 12 m and 20 at 35 m."""
    scan, instance_ids = make_crowd_scan(0)
    write_frame(tmp_path / "spray/drive", "0", scan, np.where(instance_ids > 0, 110, 40))
    (tmp_path / "classes.toml").write_text(
        'scans = "*/velodyne/*.bin"\nlabels = "../labels/{stem}.label"\nfalse_returns = [110]\n'
        '[classes]\nroad = { ids = [40] }\nperson = { ids = [30], group = "people" }'
    )
    api.add_dataset("spray", tmp_path / "spray", "folder", classes=tmp_path / "classes.toml")

    def compare(candidate_count, baseline_count, **options):
        for name, count in (("candidate", candidate_count), ("baseline", baseline_count)):
            api.evaluate(
                lambda points, count=count: np.where(np.arange(len(points)) >= len(points) - count, 5, 8),
                "spray",
                name=name,
            )
        return api.compare("candidate", "baseline", "spray", **options)

    return compare


def read_junit(path):
    suite = ElementTree.parse(path).find("testsuite")
    return suite.attrib, [(case.get("name"), case[0].tag) for case in suite]


def test_fail_below_fails_when_far_people_vanish(models, run_squall):
    message = run_squall("compare", "near-sighted", "right", "--target=crowds", "--fail-below=-1", should_fail=True)
    assert "recall of people beyond 30 m is 0.00 against the baseline's 100.00, and must be over 90.00" in message


@pytest.mark.parametrize(("scan_count", "passed"), [(4, True), (5, False)])
def test_fail_below_needs_100_points_for_group_regression(home, tmp_path, scan_count, passed):
    api.add_dataset("few", write_crowds(tmp_path / "few", scan_count), "semantickitti")
    for name in ("right", "near-sighted"):
        api.evaluate(load_model_function(name), "few", name=name)
    assert api.compare("near-sighted", "right", "few", fail_below=-1)["passed"] == passed
    assert not api.compare("near-sighted", "right", "few", fail_on_falls=True)["passed"]


def test_fail_on_falls_adds_single_classes(models):
    bicyclist = SEMANTIC_KITTI.indices["bicyclist"]
    api.evaluate(lambda points: np.where(points[:, 2] < -1.6, 8, bicyclist), "crowds", name="riders")
    assert api.compare("riders", "right", "crowds", fail_below=-100)["passed"]
    verdict = api.compare("riders", "right", "crowds", fail_below=-100, fail_on_falls=True)
    assert [rule["metric"] for rule in verdict["rules"] if not rule["passed"]] == ["iou:person"]


@pytest.mark.parametrize(
    ("candidate_count", "baseline_count", "passed"), [(100, 50, False), (99, 50, True), (10, 0, False), (12, 3, True)]
)
def test_fail_below_fails_when_phantoms_rise_sharply(compare_phantoms, candidate_count, baseline_count, passed):
    verdict = compare_phantoms(candidate_count, baseline_count, fail_below=0)
    assert (verdict["phantoms"], verdict["baseline_phantoms"]) == (candidate_count, baseline_count)
    assert (verdict["difference"], verdict["passed"]) == (0, passed)


def test_compare_prints_phantoms_without_a_gate(compare_phantoms, run_squall):
    compare_phantoms(100, 50)
    assert "Phantoms per scan: candidate 100.0, baseline 50.0." in run_squall(
        "compare", "candidate", "baseline", "--target=spray"
    )


def test_rules_bound_phantoms_by_range(compare_phantoms, write_rules):
    rule = '[[rule]]\nmetric = "phantoms"\n'
    text = f'{rule}range = "20:"\nmax_increase = 5\n{rule}range = ":20"\nmax_value = 80\n{rule}max_value = 99\n'
    verdict = compare_phantoms(100, 10, rules=write_rules(text))
    assert [(rule["candidate"], rule["threshold"], rule["passed"]) for rule in verdict["rules"]] == [
        (20, 15, False),
        (80, 80, True),
        (100, 99, False),
    ]


def test_fail_below_fails_for_zero_against_zero(models, run_squall):
    arguments = ["compare", "near-sighted", "near-sighted", "--target=crowds", "--metric=recall:people", "--range=20:"]
    assert "judged nothing" in run_squall(*arguments, "--fail-below=-2", should_fail=True)


def test_rules_apply_in_their_own_weather(models, write_rules, run_squall):
    path = write_rules(f'{FAR_PEOPLE_RULE}weather = ["fog:1000"]\nmax_drop = 2\nmin_value = 20')
    verdict = json.loads(run_squall("compare", "right", "right", "--target=crowds", "--rules", path, "--json"))
    expected = {"metric": "recall:people", "range": "20:", "condition": "fog:1000", "candidate": 100, "baseline": 100}
    assert verdict["rules"] == [expected | {"threshold": 98, "passed": True}]
    assert not api.compare("near-sighted", "right", "crowds", rules=path)["passed"]


def test_rules_floor_fails_when_the_baseline_is_equally_bad(models, write_rules):
    path = write_rules(f"{FAR_PEOPLE_RULE}max_drop = 2\nmin_value = 20")
    (rule,) = api.compare("near-sighted", "near-sighted", "crowds", rules=path)["rules"]
    assert (rule["threshold"], rule["passed"]) == (20, False)


def test_rules_fail_when_all_are_skipped(models, write_rules, tmp_path):
    path = write_rules('[[rule]]\nmetric = "iou:car"\nmax_drop = 1\n[[rule]]\nmetric = "phantoms"\nmax_value = 1')
    verdict = api.compare("right", "right", "crowds", rules=path, fail_below=0, junit=tmp_path / "gate.xml")
    assert [rule["passed"] for rule in verdict["rules"][:2]] == [None, None]
    assert not verdict["passed"]
    assert read_junit(tmp_path / "gate.xml")[0]["failures"] == "1"


def test_junit_has_a_test_case_for_each_rule(models, write_rules, run_squall, tmp_path):
    miou_rule = '[[rule]]\nmetric = "miou"\nmax_drop = 1\n'
    path = write_rules(f'{FAR_PEOPLE_RULE}max_drop = 2\n{miou_rule * 2}[[rule]]\nmetric = "iou:car"\nmin_value = 5')
    run_squall(
        "compare", "near-sighted", "right", "--target=crowds", "--rules", path, "--junit=ci/gate.xml", should_fail=True
    )
    attributes, cases = read_junit(tmp_path / "ci/gate.xml")
    assert [attributes[name] for name in ("tests", "failures", "skipped", "errors")] == ["4", "1", "1", "0"]
    assert cases == [
        ("recall of people beyond 20 m (--rules)", "failure"),
        ("mIoU (--rules)", "system-out"),
        ("mIoU (--rules) #2", "system-out"),
        ("IoU of car (--rules)", "skipped"),
    ]


def test_junit_replaces_a_passing_report_when_the_comparison_raises(models, tmp_path):
    api.compare("right", "right", "crowds", fail_below=0, junit=tmp_path / "gate.xml")
    with pytest.raises(SquallError, match="no model"):
        api.compare("<\x1b>", "right", "crowds", fail_below=0, junit=tmp_path / "gate.xml")
    assert read_junit(tmp_path / "gate.xml")[1] == [("compare", "error")]


def test_junit_never_replaces_the_rules_file(home, write_rules):
    path = write_rules(f"{FAR_PEOPLE_RULE}max_drop = 2")
    with pytest.raises(SquallError, match=r"ends in \.xml"):
        api.compare("starter", "starter", "streets", rules=path, junit=path)
