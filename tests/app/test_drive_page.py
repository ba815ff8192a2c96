"""The Drive tab of the Inspect page, in a browser."""

import csv
import io
import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from engine.datasets import open_dataset
from engine.weather import apply_weather
from tests.support.browser import count_pixels, download_text, fill_input, take_screenshot
from tests.support.drives import to_rows, write_recording

pytestmark = pytest.mark.slow
FOGGY_SWEEP_INDICES = range(120, 125)
RECORD_SWEEPS_SCRIPT = """status => {
  globalThis.sweepLog = [];
  const observer = new MutationObserver(() => sweepLog.push(+status.dataset.sweep));
  observer.observe(status, { attributeFilter: ["data-sweep"] });
}"""


def test_drive_tab_triages_and_plays_bag_of_200_sweeps(serve, page, run_squall, real_data_directory, tmp_path):
    real_frames = open_dataset("semantickitti", str(real_data_directory / "semantickitti"))["val"]
    scans = [frame.read() for frame in (*real_frames[:2], *open_dataset("streets", "")["val"][:2])]
    subsampled_scans = [to_rows(scan)[:: len(scan) // 9000][:9000] for scan in scans]
    sweeps = [subsampled_scans[index % 4] for index in range(200)]
    sweeps[120:125] = [to_rows(apply_weather(scans[0], "fog:20").scan)[::14]] * 5
    bag = write_recording(tmp_path, "mcap", sweeps)

    page.goto(serve("up") + "/inspect?source=Drive")
    fill_input(page, "Path of a drive", real_data_directory / "drives/packets_ros2")
    page.get_by_role("button", name="Label and triage").click()
    expect(page.get_by_text("raw packets")).to_be_visible()
    fill_input(page, "Path of a drive", bag)
    page.wait_for_timeout(1000)
    page.get_by_role("button", name="Label and triage").dblclick()
    status = page.locator(".status")
    stage = page.locator(".stage")
    expect(status).to_contain_text("Sweep 000000, at 0:00.0, labelled by starter", timeout=400_000)
    assert len(json.loads(run_squall("runs", "list", "--json"))) == 1
    assert count_pixels(stage, "road") > 100

    ranking = list(csv.DictReader(io.StringIO(download_text(page, "The ranking, as CSV"))))
    assert len(ranking) == 200
    assert {int(row["sweep"]) for row in ranking[:5]} == set(FOGGY_SWEEP_INDICES)
    page.get_by_role("button", name="000120").click()
    doubt = float(ranking[0]["doubt"])
    reasons = ranking[0]["reasons"]
    expect(status).to_contain_text(f"at 0:12.0, labelled by starter. Doubt {doubt:.0f} ({reasons})")
    assert "lost range" in reasons
    expect(page).to_have_url(re.compile("sweep=120"))
    page.get_by_label("Sweep", exact=True).fill("3")
    expect(page).to_have_url(re.compile("sweep=3"))
    page.go_back()
    expect(status).to_have_attribute("data-sweep", "120")

    page.get_by_label("Sweep", exact=True).fill("3")
    expect(status).to_have_attribute("data-sweep", "3")
    initial_image = take_screenshot(stage)
    stage.drag_to(stage, source_position={"x": 300, "y": 200}, target_position={"x": 450, "y": 230})
    page.mouse.move(0, 0)
    page.wait_for_timeout(500)
    rotated_image = take_screenshot(stage)
    status.evaluate(RECORD_SWEEPS_SCRIPT)
    page.get_by_role("button", name="Play").click()
    expect(page).to_have_url(re.compile("sweep=199"), timeout=200_000)
    assert sorted(set(page.evaluate("sweepLog"))) == list(range(4, 200))
    assert np.array_equal(take_screenshot(stage), rotated_image)  # sweep 199 has the points of sweep 3
    assert not np.array_equal(rotated_image, initial_image)

    with page.expect_download() as download:
        page.get_by_role("button", name=".label").click()
    assert download.value.suggested_filename == "000199.label"
    assert download.value.path().stat().st_size == 4 * 9000
    next(bag.glob("*.mcap")).touch()
    page.reload()
    expect(page.get_by_text("The drive has changed since run")).to_be_visible()
