"""Workflows that span several pages, in a browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from engine.classes import SEMANTIC_KITTI
from engine.datasets import open_dataset
from tests.support.browser import count_pixels, fill_input, fill_recipe, go_to_page, upload_file
from tests.support.runs import wait_until
from tests.support.scans import encode_scan

pytestmark = pytest.mark.slow


def test_dashboard_trains_ranks_and_inspects_end_to_end(synthetic_kitti, serve, page):
    page.goto(serve("up"))
    expect(page.get_by_text("No result yet")).to_be_visible()
    page.get_by_text("Go to Runs").click()
    fill_input(page, "Name", "![x](http://localhost/x)")
    page.get_by_role("combobox", name="Also under simulated weather").fill("fog:heavy")
    page.get_by_role("option", name="fog:heavy", exact=True).click()
    page.keyboard.press("Escape")
    fill_recipe(page, steps=60, learning_rate=0.02)
    page.get_by_role("button", name="Queue run").click()
    expect(page.get_by_test_id("stVegaLiteChart").first).to_be_visible(timeout=120_000)

    page.goto(page.get_by_role("link", name="Its ranking").evaluate("link => link.href", timeout=120_000))
    expect(page.locator("td", has_text="![x](http://localhost/x)").first).to_be_attached()
    expect(page.get_by_text("under simulated weather.")).to_be_visible()
    page.get_by_role("link", name="points missed").first.click()
    expect(page.get_by_text("real, under simulated fog:heavy")).to_be_visible()
    page.get_by_role("radio", name="Before and after").click()
    expect(page.locator("th", has_text="stable")).to_be_attached()

    page.goto(page.url.partition("?")[0])
    scan = open_dataset("streets", "")["val"][1].read()
    upload_file(page, 0, "bad.bin", b"abc")
    expect(page.get_by_text("bad.bin is cut short")).to_be_visible()
    upload_file(page, 0, "street.bin", encode_scan(scan))
    viewer = page.locator(".stage")
    wait_until(lambda: count_pixels(viewer, "road") > 1000 and count_pixels(viewer, "vegetation") > 1000, 60)
    with page.expect_download() as download:
        page.get_by_role("button", name=".label", exact=True).click()
    assert download.value.suggested_filename == "street.label"
    assert len(np.fromfile(download.value.path(), "<u4")) == len(scan)
    page.get_by_text("Its ground truth").click()
    upload_file(page, 1, "street.label", SEMANTIC_KITTI.export_ids[scan.labels].tobytes())
    expect(page.get_by_text("classes, accuracy")).to_be_visible()


def test_empty_pages_display_next_steps(serve, page):
    page.goto(serve("web") + "/runs")
    expect(page.get_by_text("squall dataset add")).to_be_visible()
    go_to_page(page, "Inspect")
    expect(page.get_by_text("learned from simulated streets")).to_be_visible()
    go_to_page(page, "Published")
    expect(page.get_by_text("class scores that average 34.8")).to_be_visible()


def test_study_is_queued_and_renders_table_and_figures(synthetic_kitti, serve, page):
    page.goto(serve("up") + "/runs")
    page.get_by_text("A study").click()
    fill_input(page, "Seeds", 1)
    fill_recipe(page)
    expect(page.get_by_text("Runs: 4 new")).to_be_visible()
    page.get_by_role("button", name="Queue study").click()
    expect(page.get_by_text("Runs: 0 new, 4 reused")).to_be_visible()
    go_to_page(page, "Studies")
    expect(page.locator("td", has_text="Baseline + PUM + MIL").first).to_be_attached(timeout=180_000)
    for index, label in enumerate(["Figure 4", "Figure 5"]):
        page.get_by_role("button", name=label).click()
        image = page.get_by_test_id("stImage").nth(index)
        expect(image).to_be_visible()
        wait_until(lambda image=image: count_pixels(image, "car") > 650, 20)
