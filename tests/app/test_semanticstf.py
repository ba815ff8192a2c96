"""The paper's benchmark from the Runs page to the viewer, on real SemanticSTF scans."""

import csv
import json
import zipfile
from collections import defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from squall.datasets.registration import add_dataset
from tests.support.browser import (
    count_pixels,
    download_text,
    fill_input,
    fill_recipe,
    read_grid,
    select_option,
    wait_until_idle,
)
from tests.support.runs import wait_until
from workers.execution.describe import describe_methods

pytestmark = pytest.mark.slow

WEATHERS = ("dense_fog", "light_fog", "rain", "snow")
SCANS_PER_WEATHER = 3
# SemanticKITTI's raw id for each of SemanticSTF's labels 1 to 19. Predictions are written in raw ids.
RAW_IDS = np.array([10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81])


def unpack_scans(parquet_directory, split_directory):
    """Write the first scans of each weather in the official layout, and return their labels by weather and name."""
    labels_by_weather = defaultdict(dict)
    for name in ("velodyne", "labels"):
        (split_directory / name).mkdir(parents=True)
    for parquet_file in map(pq.ParquetFile, sorted(parquet_directory.glob("val-*.parquet"))):
        for group_index, (_, name, weather) in enumerate(json.loads(parquet_file.schema_arrow.metadata[b"scans"])):
            if len(labels_by_weather[weather]) < SCANS_PER_WEATHER:
                table = parquet_file.read_row_group(group_index)
                x, y, z, intensity, labels = (column.to_numpy() for column in table.columns[:5])
                rings = np.sort(table["ring"].to_numpy())  # the other columns are sorted by ring
                points = np.column_stack([x / 1000, y / 1000, z / 1000, intensity, rings])
                points.astype("<f4").tofile(split_directory / f"velodyne/{name}.bin")
                labels.astype("<u4").tofile(split_directory / f"labels/{name}.label")
                labels_by_weather[weather][name] = labels.astype(int)
    lines = [f"{name},{weather}\n" for weather, scans in labels_by_weather.items() for name in scans]
    (split_directory / "val.txt").write_text("".join(lines))
    return labels_by_weather


def read_scored_points(archive, name, labels):
    """Return the true and the predicted raw ids of the scan's labelled points."""
    predicted_ids = np.frombuffer(archive.read(f"sequences/val/predictions/{name}.label"), "<u4")
    is_scored = (labels >= 1) & (labels <= len(RAW_IDS))
    return np.stack([RAW_IDS[labels[is_scored] - 1], predicted_ids[is_scored]])


def compute_miou(true_ids, predicted_ids):
    masks = [(true_ids == raw_id, predicted_ids == raw_id) for raw_id in np.unique(true_ids)]
    return 100 * np.mean([(true & predicted).sum() / (true | predicted).sum() for true, predicted in masks])


def test_queued_dguil_matches_numpy_by_weather_and_opens_worst_fog_scan(
    real_data_directory, home, run_squall, serve, page, tmp_path
):
    labels_by_weather = unpack_scans(real_data_directory / "semanticstf", tmp_path / "stf/val")
    describe_methods(home)
    add_dataset(home, "stf", tmp_path / "stf", "semanticstf")
    page.goto(serve("up") + "/runs")
    fill_input(page, "Name", "dguil-stf")  # DGUIL, `streets` and the only real target are the form's defaults
    fill_recipe(page, steps=20, learning_rate=0.02, batch_size=1)
    page.get_by_role("button", name="Queue run").click()
    page.goto(page.get_by_role("link", name="Its ranking").evaluate("link => link.href", timeout=400_000))
    page.get_by_role("radio", name="Weather", exact=True).click()
    expect(page.locator("th", has_text="dense_fog")).to_be_attached()
    wait_until_idle(page)
    displayed_row = dict(zip(*read_grid(page), strict=True))
    (exported_row,) = csv.DictReader(download_text(page, "CSV").splitlines())

    run_squall("predict", "dguil-stf", "--target=stf", "-o", "predictions.zip")
    with zipfile.ZipFile(tmp_path / "predictions.zip") as archive:
        points_by_weather = {
            weather: {name: read_scored_points(archive, name, labels) for name, labels in scans.items()}
            for weather, scans in labels_by_weather.items()
        }
    expected_mious = [compute_miou(*np.hstack(list(points_by_weather[weather].values()))) for weather in WEATHERS]
    assert exported_row["method"].startswith("dguil") and min(expected_mious) > 0.5
    assert [float(exported_row[weather]) for weather in WEATHERS] == pytest.approx(expected_mious, abs=0.001)
    assert [float(displayed_row[weather]) for weather in WEATHERS] == pytest.approx(expected_mious, abs=0.051)

    error_counts = {name: (ids[0] != ids[1]).sum() for name, ids in points_by_weather["dense_fog"].items()}
    worst_name = max(error_counts, key=error_counts.get)
    select_option(page, "Scored in", "dense_fog")
    expect(page.get_by_text("gets most points wrong in dense_fog")).to_be_visible()
    wait_until_idle(page)
    page.get_by_role("link", name="points missed").first.click()
    expect(page.get_by_text(f"Scan val/{worst_name} of stf:val")).to_contain_text("Recorded weather: dense_fog")
    wait_until(lambda: count_pixels(page.locator(".stage"), "road") > 1000, 60)
