"""The Overview, Models, Studies and Datasets pages and the links between them, in a browser."""

import csv
import re
from dataclasses import replace
from itertools import product

import pytest
from playwright.sync_api import expect

from db.repositories.datasets import list_datasets
from db.repositories.studies import save_study
from engine.common.errors import SquallError
from engine.studies import Study, Variant
from squall.datasets.registration import resolve_data_path
from squall.runs.deletion import delete_run
from tests.support.browser import (
    download_text,
    fill_input,
    find_low_contrast_texts,
    go_to_page,
    read_grid,
    select_option,
    wait_until_idle,
)
from tests.support.results import ADVERSE_BOARD, BOARD, store_methods, store_result
from tests.support.scans import write_kitti
from workers.queue.jobs import list_runs

# For each view, a column heading that the previous view does not have.
HEADING_BY_VIEW = {"Ranking": "spread", "Classes": "things", "Weather": "mRR", "Severity": "effect"}
HEADING_BY_VIEW |= {"Clear and adverse": "adverse", "Confusion": "ground truth", "Range": "0-10 m", "Cost": "scored on"}


def read_matrix(page):
    expect(page.locator(".matrix")).to_be_visible()
    return [row.locator("th, td").all_inner_texts() for row in page.locator(".matrix tbody tr:not(.group)").all()]


CSV_SUFFIXES = ("std", "low", "high", "note")


def assert_csv_matches_table(page, index=0):
    """Assert that the CSV download of table `index` has the displayed values, and return its rows."""
    expect(page.get_by_test_id("stDataFrame").nth(index).locator("td").first).to_be_attached()
    header, *displayed_rows = read_grid(page, index)
    rows = list(csv.DictReader(download_text(page, "CSV", index).splitlines()))
    for cells, row in zip(displayed_rows, rows, strict=False):
        for name, cell in zip(header, cells, strict=True):
            name = name.removesuffix("†")
            csv_values = [row[key] for key in (name, *(f"{name} {key}" for key in CSV_SUFFIXES)) if row.get(key)]
            displayed_numbers = [float(text) for text in re.findall(r"-?\d+(?:\.\d+)?", cell)]
            csv_numbers = [float(text) for text in csv_values if re.fullmatch(r"[-+\d.e]+", text)]
            is_same_text = cell in (text.removeprefix("'") for text in csv_values or [""])
            assert is_same_text or (displayed_numbers and displayed_numbers == pytest.approx(csv_numbers, abs=0.051)), (
                name
            )
    return rows


@pytest.mark.slow
def test_result_pages_link_to_each_other_and_downloads_match_tables(home, synthetic_kitti, serve, page):
    store_methods(home, seed_count=2)
    url = serve("web")
    page.goto(url)
    expect(page.get_by_role("heading", name=re.compile(r"dguil leads on gale:val .* 88\.6 mIoU"))).to_be_visible()
    assert read_matrix(page)[0][:5] == [
        "1",
        "dguil 2 seeds",
        "92.6",
        "88.6 \N{MINUS SIGN}4.0",
        "85.7 \N{MINUS SIGN}7.0",
    ]
    select_option(page, "Rank by", "calm:val")
    expect(page.get_by_role("heading", name="source-only leads on calm:val")).to_be_visible()
    page.get_by_text("Make a table for a paper").click()
    assert [row["method"] for row in assert_csv_matches_table(page)] == ["source-only", "dguil", "pointdr"]

    page.locator(".matrix tbody tr", has_text="pointdr").locator(".score a").nth(3).click()
    expect(page.get_by_text("Ranked by mean mIoU over fog (3 conditions)")).to_be_visible()
    for view, heading in HEADING_BY_VIEW.items():
        page.get_by_role("radio", name=view, exact=True).click()
        expect(page.locator("th", has_text=heading)).to_be_attached()
        wait_until_idle(page)
        rows = assert_csv_matches_table(page, -1)
        assert view not in ("Classes", "Confusion", "Range", "Cost") or rows[0]["weather"] == "fog:heavy"
    page.go_back()
    expect(page.get_by_role("radio", name="Range")).to_be_checked()
    page.goto(page.url + "&view=Weather&in=all&model=dguil-s1")
    expect(page.get_by_text("dguil-s1, one of the 2 seeds of dguil, gets most points wrong in clear")).to_be_visible()
    expect(page.get_by_role("link", name="s019").first).to_contain_text("413 points missed")

    page.get_by_role("link", name="All about dguil-s1").click()
    expect(page.get_by_text("Weakest classes")).to_be_visible()
    wait_until_idle(page)
    expect(page.get_by_role("combobox", name="Model")).to_have_value("dguil-s1")
    scores = assert_csv_matches_table(page)
    assert (len(scores), float(scores[-1]["fall in weather"])) == (15, pytest.approx(6.9))
    assert float(scores[0]["mean of seeds"]) == pytest.approx(92.617, abs=0.001)
    assert assert_csv_matches_table(page, 1)[0]["class"] == "road"
    page.get_by_role("button", name="Another seed: dguil-s0").click()
    expect(page.get_by_text("and seed 0")).to_be_visible()
    page.reload()
    expect(page.get_by_text("and seed 0")).to_be_visible()

    go_to_page(page, "Leaderboard")  # the URL names no board; Back must restore it after a newer one is added
    expect(page.get_by_text("under simulated weather. Ranked by")).to_be_visible()
    go_to_page(page, "Published")
    expect(page.get_by_text("Copied from papers")).to_be_visible()
    assert len(assert_csv_matches_table(page)) == len(read_grid(page)) - 1 == 38
    store_result(home, "new", 0, board=replace(BOARD, dataset="newer", fingerprint="new"))
    page.go_back()
    expect(page.get_by_text("under simulated weather. Ranked by")).to_be_visible()
    for relative_url in (
        "leaderboard?board=99",
        "leaderboard?board=1&model=99",
        "models?model=99",
        "datasets?dataset=99",
    ):
        page.goto(f"{url}/{relative_url}")
        expect(page.get_by_text("'99' was not found")).to_be_visible()


@pytest.mark.slow
def test_pages_have_text_contrast_and_study_survives_run_deletion(home, synthetic_kitti, serve, page):
    store_result(home, "short", 0, board=ADVERSE_BOARD)
    store_result(home, "long", 900, steps=9, board=ADVERSE_BOARD)
    job_ids = [[job.id] for job in list_runs(home)[::-1]]
    with home.transaction() as connection:
        variants = tuple(Variant(method="source-only", name=name) for name in ("short", "long"))
        save_study(connection, "two", Study(variants=variants), job_ids)
    url = serve("web")
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        for name, text in {"": "Ranks hold", "leaderboard": "Every result", "runs": "Workers"}.items():
            page.goto(f"{url}/{name}")
            expect(page.get_by_text(text).first).to_be_visible()
            wait_until_idle(page)
            expect(page.get_by_test_id("stMainBlockContainer")).to_have_css("padding-left", "40px")  # styles can lag
            assert find_low_contrast_texts(page) == []
    go_to_page(page, "Studies")
    expect(page.get_by_text("Figures")).to_be_visible()
    assert ["steps=9" in row["recipe"] for row in assert_csv_matches_table(page)] == [False, True]
    delete_run(home, job_ids[1][0])
    expect(page.locator("td", has_text="long")).to_have_count(0)
    assert [row["variant"] for row in assert_csv_matches_table(page)] == ["short"]
    delete_run(home, job_ids[0][0])
    expect(page.get_by_text("Study: '1' was not found")).to_be_visible()


@pytest.mark.slow
def test_datasets_page_registers_dataset(home, serve, page, tmp_path):
    page.goto(serve("up") + "/datasets")
    expect(page.get_by_text("Browse its scans")).to_be_visible()
    page.get_by_text("Add a dataset").click()
    fill_input(page, "Name", "mine")
    page.get_by_role("textbox", name="Folder").fill(str(tmp_path / "scans"))
    page.keyboard.press("Enter")
    wait_until_idle(page)
    page.get_by_role("button", name="Add it").click()
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("scans")
    write_kitti(tmp_path / "scans")
    page.wait_for_timeout(1500)
    page.get_by_role("button", name="Add it").dblclick()
    expect(page.get_by_text("Kind semantickitti")).to_be_visible()
    assert list_datasets(home)["mine"].path == str(tmp_path / "scans")


def test_resolve_data_path_rejects_paths_outside_data_roots(home, tmp_path):
    root = tmp_path / "data"
    root.mkdir()
    (root / "out").symlink_to(tmp_path)
    home.settings.data_roots = f"{root}:{tmp_path / 'more'}"
    assert resolve_data_path(home, root / "kitti") == root / "kitti"
    for path in (root / "out", root / "..", tmp_path / "data2"):
        with pytest.raises(SquallError, match="must be in a directory under"):
            resolve_data_path(home, path)


@pytest.mark.slow
def test_published_results_are_displayed_beside_study_and_official_board(home, synthetic_kitti, serve, page):
    board = replace(ADVERSE_BOARD, scans=250)
    conditions = ("all", "dense_fog", "light_fog", "rain", "snow")
    for index, (method, seed) in enumerate(product(("source-only", "dguil"), (0, 1))):
        store_result(home, str(index), 600 - 90 * index, conditions, board, seed=seed, method=method, source="streets")
    study = Study(columns="weather", variants=(Variant(method="source-only"), Variant(method="dguil"))).expand_grid({})
    with home.transaction() as connection:
        save_study(connection, "two", study, [[1, 2], [3, 4]])
    page.goto(serve("web") + "/studies")
    expect(page.get_by_text("Published by weather, SynLiDAR to SemanticSTF")).to_be_visible()
    assert [row["published mIoU"] for row in assert_csv_matches_table(page)] == ["15.0", "21.1"]
    assert [float(row["snow"]) for row in assert_csv_matches_table(page, 1)] == pytest.approx([6])
    go_to_page(page, "Leaderboard")
    page.get_by_text("Show published results for SynLiDAR to SemanticSTF").click()
    expect(page.locator("td", has_text="A3Point").first).to_be_attached()
