"""The Leaderboard and Datasets pages, in a browser."""

import csv
import io
import json
import re
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from db.repositories.jobs import ACTIVE_STATES
from engine.classes import SEMANTIC_KITTI
from engine.datasets import open_dataset
from squall.reports.layers import GREEN, RED
from tests.support.browser import (
    count_pixels,
    download_text,
    fill_input,
    go_to_page,
    select_option,
    upload_file,
    wait_until_idle,
)
from tests.support.results import BOARD, store_result
from tests.support.runs import wait_until
from workers.queue.jobs import list_runs

pytestmark = pytest.mark.slow
MARKUP_NAMES = ["=1+1", "a_b & c%", "![x](http://localhost/x)"]


def build_predictions_zip(synthetic_kitti, wrong_points):
    """Return a zip of the true labels, except that the car points `wrong_points` of the second scan are trucks."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, frame in enumerate(open_dataset("semantickitti", synthetic_kitti)["val"]):
            labels = frame.read().labels
            labels[wrong_points if index else []] = SEMANTIC_KITTI.indices["truck"]
            archive.writestr(frame.label_path.name, SEMANTIC_KITTI.export_ids[labels].tobytes())
    return buffer.getvalue()


def test_leaderboard_cell_links_uploaded_predictions_to_scan_in_viewer(
    home, synthetic_kitti, serve, page, run_squall, tmp_path
):
    (tmp_path / "other.zip").write_bytes(build_predictions_zip(synthetic_kitti, slice(2000, 2600)))
    run_squall("score", "other.zip", "--target=toy", "--name=other")
    page.goto(serve("up") + "/runs")
    page.get_by_role("radio", name="Predictions").click()
    expect(page.get_by_role("button", name="Score them")).to_be_visible()
    upload_file(page, 0, "mine.zip", build_predictions_zip(synthetic_kitti, slice(2600, 3000)))
    expect(page.get_by_role("button", name="Score them")).to_be_enabled()
    select_option(page, "They are for", "toy:val (2 scans)")
    fill_input(page, "The model's name", MARKUP_NAMES[2])
    wait_until_idle(page)
    page.get_by_role("button", name="Score them").click()
    expect(page.get_by_text("Queued the scoring")).to_be_visible()
    wait_until(lambda: [job.state for job in list_runs(home)] == ["done"] * 2)
    go_to_page(page, "Leaderboard")
    page.get_by_role("radio", name="Classes").click()
    expect(page.locator("th", has_text="building")).to_be_attached()

    table = page.get_by_test_id("stDataFrame")
    for x in range(int(table.bounding_box()["width"]) - 40, 0, -110):  # the grid is a canvas
        previous_url = page.url
        table.click(position={"x": x, "y": 52})
        with suppress(PlaywrightError):  # no URL change if the click hit the same column
            page.wait_for_url(lambda url, previous_url=previous_url: url != previous_url, timeout=8000)
        page.wait_for_timeout(1000)
        page.keyboard.press("Escape")
        if "class=car" in page.url:
            break
    page.get_by_role("link", name=re.compile("000001.*IoU 60.0.*400 points missed")).click()
    change_pane = page.locator(".pane").nth(3)
    expect(page.get_by_role("button", name="fixed 600")).to_be_visible()
    expect(page.get_by_role("button", name="broken 400")).to_be_visible()
    wait_until(lambda: count_pixels(change_pane, GREEN) > 50 and count_pixels(change_pane, RED) > 50, 20)
    assert count_pixels(page.locator(".pane").nth(1), "car") > 100


def test_leaderboard_url_restores_view_and_model_names_are_escaped(home, synthetic_kitti, serve, page):
    for index, name in enumerate(MARKUP_NAMES):
        store_result(home, name, range(100 * index, 100 * index + 12), ("all", "snow", "rain"))
    page.goto(serve("web") + "/leaderboard")
    expect(page.locator("td", has_text=MARKUP_NAMES[2]).first).to_be_attached()
    for view in ["Classes", "Weather", "Clear and adverse", "Confusion", "Range", "People", "Calibration", "Cost"]:
        page.get_by_role("radio", name=view, exact=True).click()
        page.wait_for_timeout(1000)
        expect(page.get_by_test_id("stException")).to_have_count(0, timeout=1)
    fill_input(page, "Name contains", "a_b")
    select_option(page, "Weather", "snow")
    page.wait_for_url(re.compile("weather=snow"))
    page.goto(page.url)
    expect(page.get_by_text("Trained on toy:train, in snow")).to_be_visible()
    expect(page.locator("td", has_text=MARKUP_NAMES[1]).first).to_be_attached()
    expect(page.locator("td", has_text=MARKUP_NAMES[0])).to_have_count(0)
    for view, column in (("Cost", "training minutes"), ("Ranking", "spread")):
        page.get_by_role("radio", name=view, exact=True).click()
        expect(page.locator("th", has_text=column)).to_be_attached()
        wait_until_idle(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="LaTeX").click()
        latex = download.value.path().read_text()
        assert all(text in latex for text in (r"a\_b \& c\%", column))


def test_datasets_page_displays_counts_errors_and_preview(synthetic_kitti, serve, page):
    (synthetic_kitti / "sequences/08/labels/000001.label").unlink()
    page.goto(serve("up") + "/datasets?dataset=storm")
    expect(page.locator("th", has_text="rain")).to_be_attached()
    wait_until(lambda: count_pixels(page.locator(".stage"), "road") > 1000, 20)
    select_option(page, "Dataset", "toy")
    expect(page.get_by_text("08 has 2 of 4,071")).to_be_visible()
    page.get_by_role("button", name="Check every scan").click()
    expect(page.get_by_text("000001.label is missing")).to_be_visible()


def test_leaderboard_defaults_to_current_weather_and_queues_missing_conditions_once(
    home, synthetic_kitti, run_squall, serve, page
):
    fog_results = json.loads(run_squall("evaluate", "starter", "--target=toy", "--weather=fog", "--json"))["results"][
        1:
    ]
    store_result(home, "old", 0, ("fog:heavy",), replace(BOARD, dataset="gone", weather_version=1))
    page.goto(serve("web") + "/leaderboard?view=Damage")
    expect(page.get_by_text("Ranked by mean mIoU over fog (3 conditions)")).to_be_visible()
    (row,) = csv.DictReader(download_text(page, "CSV").splitlines())
    assert float(row["model loss"]) == pytest.approx(np.mean([result["model_loss"] for result in fog_results]))
    page.get_by_role("button", name="Queue the rest (1 run)").dblclick()
    expect(page.get_by_role("button", name="Queue the rest")).to_have_count(0)
    assert [len(job.spec.weather) for job in list_runs(home, states=ACTIVE_STATES)] == [9]
    select_option(page, "Target", "gone:val, 3 scans, real, under simulated weather v1 (superseded)")
    expect(page.get_by_text("These results are superseded")).to_be_visible()
