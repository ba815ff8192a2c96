"""The gate scores a model file as it is now, in the classes of the baseline and the target."""

import json
import os
import py_compile
import warnings

import numpy as np
import pytest

import squall as api
from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from engine.networks.compute import Compute
from squall.reports.report_data import ReportRequest
from squall.runs.deletion import delete_run
from tests.support.people import load_model_function
from workers.queue.jobs import list_runs

# The class of far people comes from a config file. The probe scan has over 3,000 points, so it never shows an edit.
CONFIGURED_MODEL = """import numpy as np

far_class = int(open({config!r}).read())

def segment(points):
    is_far = (np.hypot(points[:, 0], points[:, 1]) > 20) & (len(points) <= 3000)
    return np.where(points[:, 2] < -1.6, 8, np.where(is_far, far_class, 5))
"""
PERSON = "5"
VEGETATION = "14"


@pytest.fixture
def add_model(crowds, tmp_path):
    def add(name, config_name=None, far_class=PERSON):
        config_path = tmp_path / f"{config_name or name}.cfg"
        config_path.write_text(far_class)
        (tmp_path / f"{name}.py").write_text(CONFIGURED_MODEL.format(config=str(config_path)))
        api.add_model(name, tmp_path / f"{name}.py")
        return config_path

    return add


def compare(*weather):
    return api.compare("candidate", "released", "crowds", weather, fail_below=-0.5)


def get_stored_mious():
    board = api.leaderboard("crowds")
    return dict(zip(board["model"], board["miou"], strict=True))


def test_gate_fails_when_the_candidates_config_is_edited(add_model):
    add_model("released")
    config_path = add_model("candidate")
    assert compare()["passed"]
    config_path.write_text(VEGETATION)
    verdict = compare()
    assert (verdict["passed"], verdict["difference"]) == (False, pytest.approx(-100 * 10 / 1020))
    assert get_stored_mious() == {"released": 100, "candidate": 100}
    config_path.write_text(PERSON)
    assert compare()["passed"]


def test_gate_scores_the_candidate_when_the_reference_output_shows_the_edit(add_model, tmp_path):
    add_model("released")
    add_model("candidate")
    (tmp_path / "candidate.py").write_text("def segment(points):\n    return (points[:, 0] * 0 + 8).astype(int)")
    verdict = compare()
    assert (verdict["passed"], verdict["people_recall"]) == (False, 0)
    assert get_stored_mious() == {"released": 100}


@pytest.mark.parametrize("edited_name", ["candidate.py", "settings/classes.py"])
def test_gate_sees_an_edit_that_keeps_the_files_size_and_time(add_model, tmp_path, edited_name):
    add_model("released")
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings/classes.py").write_text("FAR_CLASS = 5")
    (tmp_path / "candidate.py").write_text(
        "import numpy as np\nfrom settings.classes import FAR_CLASS\n\ndef segment(points):\n"
        "    return np.where(points[:, 2] < -1.6, 8, np.where(np.hypot(*points.T[:2]) > 20, FAR_CLASS, 5))"
    )
    api.add_model("candidate", tmp_path / "candidate.py")
    path = tmp_path / edited_name
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    modified_at = path.stat().st_mtime
    path.write_text(path.read_text().replace(" 5", " 9"))
    os.utime(path, (modified_at, modified_at))
    assert not compare()["passed"]


def test_gate_raises_when_the_candidates_file_is_missing(add_model, tmp_path):
    add_model("released")
    add_model("candidate")
    api.evaluate("candidate", "crowds")
    (tmp_path / "candidate.py").unlink()
    with pytest.raises(SquallError, match=r"candidate\.py, which is missing"):
        compare()


def test_gate_fails_every_time_when_a_shared_config_degrades_both_models(add_model):
    add_model("released", "shared")
    config_path = add_model("candidate", "shared")
    assert compare()["passed"]
    config_path.write_text(VEGETATION)
    for _ in range(2):
        verdict = compare()
        assert (verdict["passed"], verdict["baseline_miou"]) == (False, 100)
    with pytest.raises(SquallError, match=r"baseline 'released' have changed .* fog:1000"):
        compare("fog:1000")


def test_gate_fails_when_the_baselines_file_has_improved(add_model):
    config_path = add_model("released", far_class=VEGETATION)
    add_model("candidate", far_class=VEGETATION)
    assert compare()["passed"]
    config_path.write_text(PERSON)
    assert not compare()["passed"]


def test_gate_uses_stored_results_when_the_baselines_file_is_missing(add_model, tmp_path):
    add_model("released")
    add_model("candidate")
    compare()
    (tmp_path / "released.py").unlink()
    with pytest.warns(UserWarning, match="stored results are used"):
        assert compare()["baseline_miou"] == 100


def test_gate_run_without_results_can_be_shown_and_deleted(add_model, home, run_squall):
    add_model("released")
    for _ in range(2):
        api.compare("released", "released", "crowds")
    last_run_id = max(run.id for run in list_runs(home))
    assert "mIoU 100.0" in run_squall("runs", "show", last_run_id)
    delete_run(home, last_run_id)
    assert get_stored_mious() == {"released": 100}


def test_limit_counts_a_model_file_again_when_its_config_is_edited(add_model):
    config_path = add_model("candidate")
    assert api.limit("candidate", "crowds", "fog", range="20:", scans=2)["objects"] == 8
    config_path.write_text(VEGETATION)
    assert api.limit("candidate", "crowds", "fog", range="20:", scans=2)["objects"] == 0


@pytest.mark.slow
def test_report_measures_a_model_file_again_when_its_config_is_edited(add_model, home, tmp_path):
    config_path = add_model("candidate")
    api.report("candidate", "crowds", tmp_path / "report.html")
    assert ReportRequest.from_names(home, ["candidate"], ["crowds"]).list_missing_runs(Compute()) == []
    config_path.write_text(VEGETATION)
    assert "scores 99.0 mIoU" in api.report("candidate", "crowds", tmp_path / "report.html").read_text()


@pytest.mark.parametrize("measure", [False, True])
def test_report_warns_of_stored_figures_unless_model_file_is_measured(add_model, tmp_path, measure):
    add_model("candidate")
    api.evaluate("candidate", "crowds")
    with warnings.catch_warnings(action="ignore"):  # of the missing measurements
        html = api.report("candidate", "crowds", tmp_path / "report.html", measure=measure).read_text()
    assert ("may be of earlier code" in html) != measure


def test_gate_raises_when_function_changed_after_its_weather_result(crowds):
    for name in ("released", "candidate"):
        api.evaluate(load_model_function("right"), "crowds", "rain:light", name=name)
    api.evaluate(load_model_function("right"), "crowds", name="released")
    assert compare("rain:light")["passed"]

    def segment_edited(points):  # unchanged on the reference scan, which has over 3,000 points
        return load_model_function("near-sighted" if len(points) <= 3000 else "right")(points)

    api.evaluate(segment_edited, "crowds", name="candidate")
    with pytest.raises(SquallError, match="changed since it was scored in rain:light"):
        compare("rain:light")
    api.evaluate(segment_edited, "crowds", "rain:light", name="candidate")
    assert not compare("rain:light")["passed"]


def test_gate_raises_for_weather_results_of_an_earlier_run_with_equal_clear_score(crowds):
    for name in ("released", "candidate"):
        api.evaluate(load_model_function("right"), "crowds", "rain:light", name=name)
    api.evaluate(load_model_function("right"), "crowds", name="candidate")
    with pytest.raises(SquallError, match="may have changed since it was scored in rain:light"):
        compare("rain:light")


MERGED_CLASSES = [name for name in SEMANTIC_KITTI.names if name not in ("building", "fence")] + ["other"]
MERGING_MODEL = """import numpy as np

def segment(points):
    return np.select([points[:, 2] < -1.6, points[:, 1] >= 6], [8, 17], 0)
"""


def segment_synthetic_scan(points):
    return np.select([points[:, 2] < -1.6, points[:, 1] >= 6], [8, 12], 0)


def test_gate_keeps_the_baselines_classes_when_the_candidate_merges_classes(synthetic_kitti, tmp_path, run_squall):
    (baseline,) = api.evaluate(segment_synthetic_scan, "toy", name="released").to_dict("records")
    (tmp_path / "merging.py").write_text(MERGING_MODEL)
    with pytest.warns(UserWarning, match="other"):
        api.add_model("candidate", tmp_path / "merging.py", classes=MERGED_CLASSES)
    verdict = json.loads(run_squall("compare", "candidate", "released", "--target=toy", "--json"))
    assert (verdict["target"], verdict["baseline_miou"]) == ("toy:val", baseline["miou"])
    assert verdict["difference"] == pytest.approx(-baseline["iou"]["building"] / 3)


@pytest.mark.filterwarnings("ignore:No (class|dataset)")
def test_report_keeps_the_baselines_classes_when_the_first_model_merges_classes(crowds, home):
    api.evaluate(load_model_function("right"), "crowds", name="released")
    api.evaluate(load_model_function("right"), "crowds", name="candidate", classes=MERGED_CLASSES)
    assert str(ReportRequest.from_names(home, ["candidate", "released"], ["crowds"]).targets[0]) == "crowds:val"


@pytest.mark.filterwarnings("ignore:No (class|dataset)")
def test_gate_names_the_target_to_score_on_when_a_function_has_other_classes(crowds):
    api.evaluate(load_model_function("right"), "crowds", name="released")
    api.evaluate(load_model_function("right"), "crowds", name="candidate", classes=MERGED_CLASSES)
    with pytest.raises(SquallError, match="Score it on crowds:val@semantickitti first"):
        compare()
    api.evaluate(load_model_function("right"), "crowds:val@semantickitti", name="candidate", classes=MERGED_CLASSES)
    assert compare()["target"] == "crowds:val"
