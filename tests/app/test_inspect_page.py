"""The Upload and Dataset tabs of the Inspect page, in a browser."""

import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.timing import open_browser
from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.datasets import open_dataset
from engine.weather import apply_weather
from squall.reports.layers import RED
from tests.support.browser import count_pixels, fill_input, select_option, take_screenshot, upload_file, wait_until_idle
from tests.support.formats import WRITERS
from tests.support.model_files import write_model
from tests.support.runs import list_artifact_keys, wait_until
from tests.support.scans import encode_scan, make_synthetic_scan

pytestmark = pytest.mark.slow


def wait_for_panes(page, panes):
    """Wait until the viewer has rendered exactly the comma-separated pane titles `panes`."""
    expect(page.locator(f'.stage canvas[data-drawn$=" {panes}"]')).to_be_attached()


def get_point_mask(page):
    """Return the mask of the first pane's pixels that display a point, of any colour."""
    image = take_screenshot(page.locator(".pane").first)[60:-10, 10:-10]
    return (image != image[0, 0]).any(2)


def download_file(page, name, row_key=None):
    """Click the button `name`, in the `labelled` or `weathered` row if `row_key` is given, and return the download."""
    with page.expect_download() as download:
        parent = page.locator(f".st-key-{row_key}-files") if row_key else page
        parent.get_by_role("button", name=name).first.click()
    return download.value


def assert_tooltips_match(page, rows):
    """Assert that tooltips across the first pane each give the x, y, z and intensity of one of `rows`."""
    positions = np.argwhere(get_point_mask(page))
    for y, x in positions[:: len(positions) // 6]:
        page.locator(".stage").hover(position={"x": int(x) + 10, "y": int(y) + 60})
        tooltip_match = re.search(r"x, y, z: (.*), (.*), (.*)\nIntensity: (.*)", page.locator(".tip").inner_text())
        assert np.abs(rows[:, :4] - np.array(tooltip_match.groups(), float)).max(1).min() < 0.001
    page.mouse.move(0, 0)


def expect_text(page, text):
    expect(page.get_by_text(text)).to_be_visible()


def test_viewer_renders_upload_with_tooltips_and_keeps_camera_when_recoloured(serve, page, home):
    scan = open_dataset("streets", "")["val"][1].read()
    frame_sizes = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frame_sizes.append(len(frame))))
    page.goto(serve("up") + "/inspect")
    upload_file(page, 0, "drive.pcap", b"packets")
    expect_text(page, "Export a frame as PCD or CSV")
    upload_file(page, 0, "../street.pcd", WRITERS["packed.PCD"](np.column_stack([scan.xyz, scan.intensity])))
    wait_for_panes(page, "Prediction")
    stage = page.locator(".stage")
    assert count_pixels(stage, "road") > 1000 and count_pixels(stage, "vegetation") > 1000
    assert not list(home.directory.rglob("uploads/*"))

    page.get_by_role("button", name="road").click(modifiers=["Shift"])
    wait_until(lambda: count_pixels(stage, "vegetation") == 0, 10)
    y, x = np.argwhere(get_point_mask(page))[2000]
    stage.hover(position={"x": int(x) + 10, "y": int(y) + 60})
    expect(page.locator(".tip")).to_contain_text("Prediction: roadConfidence: ")
    page.get_by_role("button", name="Show all").click()

    initial_mask = get_point_mask(page)
    stage.drag_to(stage, source_position={"x": 300, "y": 300}, target_position={"x": 420, "y": 330})
    page.mouse.move(0, 0)

    def get_mask_if_rotated():
        mask = get_point_mask(page)
        return [mask] if (mask != initial_mask).mean() > 0.05 else None  # in a list, since an array has no truth value

    (rotated_mask,) = wait_until(get_mask_if_rotated, 10)
    frame_sizes.clear()
    page.get_by_label("Colour pane 1 by").select_option("Entropy")
    wait_for_panes(page, "Entropy")
    page.wait_for_timeout(1000)
    assert count_pixels(stage, "road") == 0
    assert sum(frame_sizes) < 100_000
    page.get_by_text("Its ground truth").click()
    upload_file(page, 1, "street.label", SEMANTIC_KITTI.export_ids[scan.labels].tobytes())
    wait_for_panes(page, "Prediction,Ground truth")
    page.get_by_label("Close pane 2").click()
    wait_for_panes(page, "Prediction")
    assert sum(frame_sizes) < 12 * len(scan)
    assert (get_point_mask(page) != rotated_mask).mean() < 0.002

    table = download_file(page, "CSV")
    assert table.suggested_filename == "street.csv"
    assert len(table.path().read_text().splitlines()) == len(scan) + 1

    map_rows = np.column_stack([scan.xyz + np.array([500_000, 4_000_000, 300]), np.rint(255 * scan.intensity)])
    upload_file(page, 0, "map.csv", "\n".join(",".join(map(repr, row)) for row in map_rows.tolist()).encode())
    expect_text(page, "map.csv, with")
    page.get_by_label("Colour pane 1 by").select_option("Height")
    wait_for_panes(page, "Height")
    assert_tooltips_match(page, map_rows)
    page.get_by_text("How to read it").click()
    fill_input(page, "Sensor height in metres", 3)
    expect_text(page, "For this model it is moved")
    assert_tooltips_match(page, map_rows)


def test_inspect_counts_rapid_steps_and_restores_view_from_url_and_history(synthetic_kitti, serve, page):
    url = serve("up") + "/inspect?source=Dataset&split=streets:val"
    frames = open_dataset("streets", "")["val"]

    def expect_scan(number):
        expect_text(page, f"Scan {frames[number - 1].name} of streets:val")
        expect(page.get_by_label("Scan", exact=True)).to_have_value(f"#{number}")

    page.goto(f"{url}&scan=%2310")
    expect_scan(10)
    page.get_by_role("button", name="Next").click()
    expect_scan(11)
    page.get_by_role("button", name="Previous").click(click_count=5)
    expect_scan(6)
    for _ in range(5):
        page.get_by_role("button", name="Next").click(delay=60)
    expect_scan(11)
    select_option(page, "What if there were", "fog")
    expect_text(page, "Simulated fog:moderate lost")
    page.get_by_role("slider").press("ArrowRight")
    expect_text(page, "Simulated fog:70 lost")
    page.go_back()
    expect_text(page, "Simulated fog:moderate lost")
    page.reload()
    expect_text(page, "Simulated fog:moderate lost")
    expect_scan(11)

    page.goto(f"{url}&scan={frames[3].name}")
    page.get_by_role("button", name="Next").click(click_count=2)  # before a worker has reported that scan's index
    expect_scan(6)
    for invalid_param in ("model=gone", "versus=gone", "class=gone", "weather=gone", "split=gone"):
        page.goto(f"{url.partition('&')[0]}&{invalid_param}")
        expect_text(page, "'gone' was not found")
        expect(page.locator(".stage")).to_have_count(0)

    select_option(page, "Dataset", re.compile("^storm:val"))
    expect_text(page, "of storm:val")
    frame = open_dataset("semanticstf", synthetic_kitti.with_name("storm"))["val"][0]
    rows = frame.read_raw()[0]
    assert_tooltips_match(page, rows)
    table = np.loadtxt(download_file(page, "CSV").path(), delimiter=",", skiprows=1, usecols=range(3))
    np.testing.assert_allclose(table, rows[:, :3], rtol=1e-6)


def test_inspect_downloads_match_display_for_two_models_under_weather(serve, page, run_squall, tmp_path):
    run_squall("model", "add", "mine", write_model(tmp_path / "mine"))
    scan = open_dataset("streets", "")["val"][0].read()
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(serve("up") + "/inspect?source=Dataset&split=streets:val&model=starter&class=road")
    wait_for_panes(page, "Prediction,Ground truth,Error")
    initial_mask = get_point_mask(page)
    select_option(page, "Model", "mine")
    expect_text(page, "mine: mIoU")
    assert (get_point_mask(page) != initial_mask).mean() < 0.002
    select_option(page, "Model", "starter")
    select_option(page, "Compare with", "mine")
    select_option(page, "What if there were", "snow")
    wait_for_panes(page, "Prediction,Prediction in the weather,Prediction of mine,Prediction of mine in the weather")
    page.get_by_text("Spread over 8 PUM draws").scroll_into_view_if_needed()
    expect(page.locator(".stage")).to_be_in_viewport(ratio=1)

    expected = apply_weather(scan, "snow:moderate")
    points = np.fromfile(download_file(page, ".bin", "weathered").path(), "<f4").reshape(-1, 4)
    np.testing.assert_allclose(points, np.column_stack([expected.scan.xyz, expected.scan.intensity]), atol=1e-6)
    clear_labels, weathered_labels = (
        np.fromfile(download_file(page, ".label", row).path(), "<u4") for row in ("labelled", "weathered")
    )
    for suffix, labels, truth in (
        ("without it", clear_labels, scan),
        ("in snow:moderate", weathered_labels, expected.scan),
    ):
        correct_count = ((labels == SEMANTIC_KITTI.export_ids[truth.labels]) & (truth.labels != IGNORE)).sum()
        accuracy = 100 * correct_count / (scan.labels != IGNORE).sum()
        expect_text(
            page,
            re.compile(rf"starter {suffix}: mIoU \S+ over \d+ classes, accuracy {accuracy:.1f}%.* mine {suffix}: "),
        )

    page.get_by_role("radio", name="After", exact=True).click()
    wait_for_panes(page, "Prediction,Ground truth,Prediction of mine,Fixed or broken")
    for pane_number, remaining_panes in (
        (4, "Prediction,Ground truth,Prediction of mine"),
        (3, "Prediction,Ground truth"),
    ):
        page.get_by_label(f"Close pane {pane_number}").click()
        wait_for_panes(page, remaining_panes)
    page.get_by_label("Colour pane 2 by").select_option("Height")
    page.get_by_role("button", name="Top").click()
    page.get_by_role("button", name="vegetation").click()
    wait_for_panes(page, "Prediction,Height")
    assert_tooltips_match(page, points)
    screenshot = take_screenshot(page.locator(".stage"))
    legend = page.locator(".legend").inner_text()
    saved_image = Image.open(download_file(page, "Save PNG").path()).convert("RGB")
    panes = saved_image.crop((0, 0, saved_image.width, 2 * len(screenshot))).resize(
        screenshot.shape[1::-1], Image.Resampling.NEAREST
    )
    assert (np.abs(np.asarray(panes) - screenshot).max(2) > 40)[60:].mean() < 0.08
    saved_legend = np.asarray(saved_image)[2 * len(screenshot) :]
    colours = dict(zip(SEMANTIC_KITTI.names, SEMANTIC_KITTI.colours, strict=False))
    assert (saved_legend == colours["road"]).all(2).any()
    assert not (np.asarray(saved_image) == colours["vegetation"]).all(2).any()

    html_path = tmp_path / "saved.html"
    download_file(page, "Save HTML").save_as(html_path)
    offline = page.context.browser.new_page(offline=True)
    requests = []
    size = page.locator(".stage").bounding_box()
    offline.on("request", lambda request: requests.append(request.url))
    offline.goto(html_path.as_uri())
    offline.add_style_tag(content=f".stage {{ width: {size['width']}px; height: {size['height']}px }}")
    wait_for_panes(offline, "Prediction,Height")
    assert offline.locator(".legend").inner_text() == legend
    assert requests == [html_path.as_uri()]
    assert offline.get_by_role("button", name="vegetation").get_attribute("aria-pressed") == "false"
    offline_mask = get_point_mask(offline)
    live_mask = get_point_mask(page)
    height, width = np.array(live_mask.shape) - 2
    assert (offline_mask[:height, :width] != live_mask[:height, :width]).mean() < 0.05
    assert_tooltips_match(offline, points)


def test_inspect_renders_sample_with_weather_pum_draws_and_pyvista(serve, page):
    page.goto(serve("up") + "/inspect")
    page.get_by_role("button", name="Try a simulated sample").click()
    wait_for_panes(page, "Prediction,Ground truth")
    select_option(page, "What if there were", "beam missing")
    wait_for_panes(page, "Prediction,Prediction in the weather,Flipped by the weather")
    assert count_pixels(page.locator(".pane").nth(2), RED) > 100
    expect(page.locator("th", has_text="stable")).to_be_attached()
    page.get_by_text("Spread over 8 PUM draws").click()
    expect(page.locator(".pane")).to_have_count(4)
    page.get_by_text("Draw it in PyVista too").click()
    wait_until(lambda: count_pixels(page.locator("iframe"), "road") > 500, 60)


def test_viewer_renders_and_saves_png_without_webgl(serve):
    with open_browser("--disable-3d-apis") as page:
        page.goto(serve("up") + "/inspect?source=Dataset")
        page.locator("canvas[data-drawn]").wait_for(timeout=90_000)
        assert count_pixels(page.locator(".stage"), "road") > 1000
        saved_image = np.asarray(Image.open(download_file(page, "Save PNG").path()).convert("RGB"))
        assert (saved_image == SEMANTIC_KITTI.colours[SEMANTIC_KITTI.indices["road"]]).all(2).sum() > 4000


def test_inspect_deletes_superseded_upload_when_labels_arrive_while_queued(serve, start_squall, page, home):
    scan = make_synthetic_scan()
    page.goto(serve("web") + "/inspect")
    upload_file(page, 0, "a.bin", encode_scan(scan))
    page.get_by_text("Its ground truth").click()
    upload_file(page, 1, "a.label", SEMANTIC_KITTI.export_ids[scan.labels].tobytes())
    wait_until(lambda: len(list_artifact_keys(home, "uploads")) == 2)
    start_squall("worker")
    wait_for_panes(page, "Prediction,Ground truth")
    assert list_artifact_keys(home, "uploads") == []


def test_inspect_keeps_read_options_when_upload_is_replaced(serve, page):
    page.goto(serve("web") + "/inspect")
    upload_file(page, 0, "first.pcap", b"packets")
    page.get_by_text("How to read it").click()
    select_option(page, "Units", "cm")
    for number in range(8):
        upload_file(page, 0, f"{number}.pcap", b"packets")
        expect_text(page, f"{number}.pcap holds")
    wait_until_idle(page)
    assert page.get_by_label("Level a tilted scan").is_checked()
    assert page.get_by_role("combobox", name="Units", include_hidden=True).input_value() == "cm"


def test_inspect_steps_through_one_recorded_weather(synthetic_kitti, serve, page):
    url = serve("up") + "/inspect?source=Dataset&split=storm:val"
    page.goto(url)
    expect_text(page, "Recorded weather: snow (scan 1 of 2)")
    select_option(page, "Recorded weather", "rain (1 scan)")
    expect_text(page, "Scan val/2018_1 of storm:val")
    select_option(page, "Recorded weather", "snow (2 scans)")
    expect_text(page, "Recorded weather: snow (scan 2 of 2)")
    page.get_by_role("button", name="Previous").click()
    expect_text(page, "Scan val/2018_0 of storm:val")
    fill_input(page, "Scan", "#2")  # a scan of another weather clears the choice
    expect_text(page, "Recorded weather: rain (scan 1 of 1)")

    page.goto(f"{url}&recorded=snow&scan=val/2018_0")
    page.get_by_role("button", name="Next").click()  # before a worker has reported the weathers
    expect_text(page, "Scan val/2018_2 of storm:val")
    page.goto(f"{url}&recorded=hail")
    expect_text(page, "'hail' was not found")
