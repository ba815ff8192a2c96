import json

import numpy as np
import pytest

import squall as api
from db.garbage import collect_garbage
from engine.classes import SEMANTIC_KITTI
from squall.drives.triage_runs import TriageResult, list_triage_runs
from squall.runs.deletion import delete_run
from tests.support.drives import START_TIME_NS, to_rows, write_recording, write_scan_directory
from tests.support.model_files import write_model
from tests.support.runs import list_artifact_keys, wait_for_job
from tests.support.scans import make_synthetic_scan
from workers.processes.submit import retry_job
from workers.queue.jobs import list_runs

SWEEPS = [to_rows(make_synthetic_scan(seed, 2700)) for seed in range(6)]


def open_latest_triage(home):
    return TriageResult.open(home, *list_triage_runs(home)[0])


def test_bag_is_described_and_segmented_by_topic(run_squall, tmp_path, home):
    api.add_model("mine", write_model(tmp_path))
    bag = write_recording(tmp_path, "ros1.bag", SWEEPS, topics=("/roof", "/front"))
    assert json.loads(run_squall("scan", "info", bag, "--json"))["topics"] == ["/front", "/roof"]
    description = json.loads(run_squall("scan", "info", bag, "--topic", "/roof", "--json"))
    assert (description["sweeps"], description["seconds"], description["points"]) == (6, 0.5, 2700)
    assert "(--topic): /front (6 sweeps)" in run_squall("segment", bag, should_fail=True)

    reports = json.loads(run_squall("segment", bag, "--topic=/roof", "--model=mine", "-o", "out", "--json"))
    assert [record["time"] for record in reports] == pytest.approx(START_TIME_NS / 1e9 + np.arange(6) / 10, abs=1e-6)
    for index in range(6):
        expected_ids = SEMANTIC_KITTI.export_ids[make_synthetic_scan(index, 2700).labels]
        assert np.mean(np.fromfile(tmp_path / f"out/{index:06d}.label", "<u4") == expected_ids) > 0.98
    shorter_recording = write_recording(tmp_path, "mcap", SWEEPS[:2])
    assert "would be mixed" in run_squall("segment", shorter_recording, "-o", "out", should_fail=True)


def test_compare_and_report_ignore_stored_results_of_edited_model(synthetic_kitti, tmp_path):
    api.add_model("released", write_model(tmp_path, name="released.py"))
    model_path = write_model(tmp_path)
    api.add_model("candidate", model_path)
    assert api.compare("candidate", "released", "toy", fail_below=-0.5)["passed"]
    model_path.write_text(model_path.read_text().replace("[8, 12]", "[14, 14]"))
    assert not api.compare("candidate", "released", "toy", fail_below=-0.5)["passed"]
    with pytest.raises(api.SquallError, match="candidate"):
        api.report("candidate", "toy", tmp_path / "report.html", measure=False)


def test_triage_ranks_sweeps_by_doubt(run_squall, tmp_path, home):
    api.add_model("mine", write_model(tmp_path))
    api.add_model("other", write_model(tmp_path, "labels[:270] = 14", "other.py"))
    sweeps = [*SWEEPS[:2], SWEEPS[2][::2], SWEEPS[3], np.zeros((9, 4)), SWEEPS[5]]
    drive = write_scan_directory(tmp_path / "drive", sweeps)
    ranking = json.loads(run_squall("triage", "drive", "--model=mine", "--json"))
    empty_sweep, sparse_sweep, *other_sweeps = ranking
    assert (empty_sweep["scan"], empty_sweep["doubt"]) == ("drive/000004.bin", 100)
    assert "no usable point" in empty_sweep["reasons"][0]
    assert sparse_sweep["scan"] == "drive/000002.bin"
    assert any("50% fewer" in reason for reason in sparse_sweep["reasons"])
    assert sparse_sweep["doubt"] > other_sweeps[0]["doubt"] + 10

    collect_garbage(home)
    assert open_latest_triage(home).serialize_ranking()[2]["doubt"] == ranking[2]["doubt"]
    two_model_ranking = api.triage(drive, "mine", second="other")
    assert (two_model_ranking["doubt"] > [record["doubt"] for record in ranking])[1:].all()
    SWEEPS[4].astype("<f4").tofile(drive / "000004.bin")
    assert api.triage(drive, "mine")["sweep"][0] == 2

    for job in list_runs(home)[:3]:
        delete_run(home, job.id)
    assert not list_artifact_keys(home, "runs")
    assert len(api.segment(SWEEPS[0], "mine").labels) == 2700


def test_triage_reuses_run_of_checkpoint_until_drive_changes(tmp_path, home):
    drive = write_scan_directory(tmp_path / "drive", SWEEPS[:1])
    assert api.triage(drive)["doubt"].tolist() == api.triage(drive)["doubt"].tolist()
    assert len(list_runs(home)) == 1
    SWEEPS[1][::2].astype("<f4").tofile(drive / "000000.bin")
    api.triage(drive)
    assert len(list_runs(home)) == 2


def test_triage_runs_model_file_again_when_it_is_edited(tmp_path):
    api.add_model("mine", write_model(tmp_path, "labels[:] = 8"))
    drive = write_scan_directory(tmp_path / "drive", SWEEPS[:1])
    (first_doubt,) = api.triage(drive, "mine")["doubt"]
    write_model(tmp_path, "labels = (points[:, 0] * 100).astype(int) % 19")
    assert api.triage(drive, "mine")["doubt"][0] > first_doubt + 10


@pytest.mark.slow
def test_retried_triage_resumes_after_last_block(run_squall, start_squall, tmp_path, home):
    call_log = tmp_path / "calls"
    fix_marker = tmp_path / "fixed"
    model_statement = (
        f"open({str(call_log)!r}, 'a').write('.'); assert len(points) != 2100 or os.path.exists({str(fix_marker)!r})"
    )
    api.add_model("mine", write_model(tmp_path, model_statement, preamble="import os\n"))
    bag = write_recording(tmp_path, "mcap", [*SWEEPS * 17, SWEEPS[0][:2100]])
    with pytest.raises(api.SquallError, match=r"On .*mcap:000102"):
        api.triage(bag, "mine")
    fix_marker.touch()
    call_log.unlink()
    start_squall("worker")
    assert wait_for_job(home, retry_job(home, list_runs(home)[0].id).id).state == "done"
    assert len(open_latest_triage(home).doubt_scores) == 103
    assert len(call_log.read_text()) == 2 * 3
