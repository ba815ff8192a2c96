"""A score has the same value and meaning on the overview, a board, a model's page and the report."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import squall as api
from db import schema
from db.repositories.board_entries import list_board_entries
from db.repositories.boards import list_boards
from db.repositories.datasets import get_split_fingerprints, resolve_split
from db.repositories.models import get_model
from engine.classes import SHARED_CLASSES
from engine.common.errors import SquallError
from engine.ranking.groups import RankingQuery
from engine.scoring.scores import compute_drop
from engine.weather import VERSION
from engine.weather.suites import CONDITION_SETS
from squall.datasets.registration import remove_dataset
from squall.leaderboards.rankings import find_counterpart_boards, get_overview, rank_board
from squall.models.summary import load_model_summary
from squall.reports.document import render_report_html
from squall.reports.matrix import render_matrix_html
from squall.reports.model_tables import build_model_scores_table
from squall.reports.overview import build_drop_chart, format_verdict
from squall.reports.ranking import build_ranking_table
from squall.reports.report_data import ReportRequest, collect_report
from squall.reports.weather import build_clear_vs_adverse_table
from tests.support.custom_datasets import THREE_CLASS_TOML, make_point_table, write_pcd
from tests.support.results import (
    ADVERSE_BOARD,
    BOARD,
    CLEAR_BOARD,
    SIMULATED_WEATHER_BOARD,
    store_class_counts,
    store_result,
)

SCAN_ERRORS = np.arange(20) * 20
# The clear mIoU is 50 and the adverse one 70, yet both shared classes are 10 lower in the adverse scans.
CLEAR_COUNTS = {"road": (90, 100), "car": (50, 100), "person": (10, 100)}
ADVERSE_COUNTS = {"road": (80, 100), "car": (40, 100), "pole": (90, 100)}
WEATHERS = ("dense_fog", "light_fog", "rain", "snow")


def strip_tags(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def store_clear_and_adverse(home, adverse_board=ADVERSE_BOARD, conditions=("all",)):
    """Store the model "a" on the clear board 1 and the adverse board 2."""
    store_result(home, "a", 0, board=CLEAR_BOARD)
    store_class_counts(home, "a", {"all": CLEAR_COUNTS}, CLEAR_BOARD)
    store_class_counts(home, "a", dict.fromkeys(conditions, ADVERSE_COUNTS), adverse_board)


def test_compute_drop_returns_none_without_a_shared_class():
    assert compute_drop({"road": 90.0, "car": None}, {"road": None, "car": 10.0}) is None


def test_overview_subtracts_over_shared_classes(home, synthetic_kitti):
    store_clear_and_adverse(home)
    text = strip_tags(render_matrix_html(get_overview(home)))
    assert "50.0 70.0 \N{MINUS SIGN}10.0*" in text
    assert "ground truth on both sides: 2 for gale:val." in text


def test_overview_chart_plots_shared_classes(home, synthetic_kitti):
    store_clear_and_adverse(home)
    points = build_drop_chart(get_overview(home)).data
    assert dict(zip(points["weather"], points["mIoU"], strict=True)) == {"clear": 70, "gale:val": 60}


def test_clear_and_adverse_view_averages_shared_classes(home, synthetic_kitti):
    store_clear_and_adverse(home)
    for board_id, other_id in ((1, 2), (2, 1)):
        ranking = rank_board(home, board_id)[0]
        (row,) = build_clear_vs_adverse_table(
            ranking, list_boards(home)[other_id], list_board_entries(home, other_id)
        ).rows
        assert (row["clear"], row["adverse"]) == (70, 60)


def test_targets_are_not_compared_when_class_sets_differ(home, synthetic_kitti):
    store_result(home, "a", 0, board=CLEAR_BOARD)
    store_class_counts(
        home, "a", {"all": {SHARED_CLASSES.names[0]: (1, 2)}}, replace(ADVERSE_BOARD, classes=SHARED_CLASSES)
    )
    assert get_overview(home).rows[0].cells["2"].drop is None
    assert find_counterpart_boards(home, rank_board(home, 2)[0]) == {}


def test_model_page_subtracts_over_shared_classes_on_corrupted_scans(home, synthetic_kitti):
    store_clear_and_adverse(home, replace(ADVERSE_BOARD, label_map="semantickitti-c"))
    assert [row["fall in weather"] for row in build_model_scores_table(load_model_summary(home, "a")).rows] == [
        None,
        10,
    ]


def test_resilience_rate_uses_shared_classes_on_corrupted_scans(home, synthetic_kitti):
    store_clear_and_adverse(home, replace(ADVERSE_BOARD, label_map="semantickitti-c"), ("all", "fog/light"))
    (ranking,) = rank_board(home, 2)
    assert ranking.summarize_robustness(ranking.rows[0].seeds, "all").mrr == pytest.approx(100 * 60 / 70)


def test_overview_lists_recorded_weathers_as_real(home, synthetic_kitti):
    store_result(home, "a", 0, board=ADVERSE_BOARD)
    counts = {name: {"road": (10 * index, 100)} for index, name in enumerate(("all", *WEATHERS), 1)}
    store_class_counts(home, "a", counts, ADVERSE_BOARD)
    html = render_matrix_html(get_overview(home))
    assert '<th colspan="5">Real weather</th>' in html
    assert re.search(r"dense fog gale:val 1 scan light fog .* rain .* snow ", strip_tags(html))
    assert "1 seed 10.0 20.0 30.0 40.0 50.0 mIoU" in strip_tags(html)


def test_overview_has_no_drop_between_weathers_of_an_adverse_base(home, synthetic_kitti):
    store_result(home, "a", 0, ("all", *WEATHERS), ADVERSE_BOARD)
    store_result(home, "a", 300, ("fog:heavy",), replace(ADVERSE_BOARD, weather_version=VERSION))
    cells = get_overview(home).rows[0].cells
    assert {key: cell.drop.value for key, cell in cells.items() if cell.drop} == {"fog:heavy": 10}


def test_model_page_mean_of_seeds_matches_board_with_repeated_seed(home, synthetic_kitti):
    for name, seed, error_count in (("s0", 0, 0), ("s1", 1, 300), ("s0 again", 0, 900)):
        store_result(home, name, error_count, seed=seed)
    board_means = {name: row.seeds.score for row in rank_board(home, 1)[0].rows for name in row.seeds.names}
    page_means = {
        name: build_model_scores_table(load_model_summary(home, name)).rows[0]["mean of seeds"] for name in board_means
    }
    assert page_means == board_means == {"s0": 95, "s1": 95, "s0 again": 70}


def test_overview_pools_the_boards_seeds_when_only_the_repeat_is_scored(home, synthetic_kitti):
    store_result(home, "s0", 0, board=CLEAR_BOARD)
    store_result(home, "s1", 300, board=ADVERSE_BOARD, seed=1)
    store_result(home, "s0 again", 900, board=ADVERSE_BOARD)
    assert get_overview(home).rows[0].cells["2"].score == rank_board(home, 2)[0].rows[0].seeds.score == 80


def test_one_seed_rows_are_tied_with_few_blocks(home, synthetic_kitti):
    store_result(home, "a", [0, 0, 0], board=ADVERSE_BOARD)
    store_result(home, "b", [600, 600, 600], board=ADVERSE_BOARD, method="dguil")
    table = build_ranking_table(rank_board(home, 1)[0])
    assert [row["rank"] for row in table.rows] == ["1 (tied)", "1 (tied)"]
    assert "3 independent blocks and an interval needs 10" in table.notes
    assert "one seed each and only 3 independent blocks of scans" in format_verdict(get_overview(home))


def test_ranking_note_names_the_missing_score_and_not_blocks(home, synthetic_kitti):
    store_result(home, "a", SCAN_ERRORS, ("fog:heavy",), SIMULATED_WEATHER_BOARD)
    notes = build_ranking_table(rank_board(home, 1, RankingQuery(weather="rain"))[0]).notes
    assert "was not scored in all of rain" in notes
    assert "block" not in notes


def render_report(home, error_offsets, model_names):
    """Store each method's seeds on storm:val, also in simulated weather, and return the text of the models' report."""
    label_map_key = resolve_split(home, "storm:val", "val").label_map_key
    board = replace(
        BOARD, fingerprint=get_split_fingerprints(home, "storm:val").pop(), label_map=label_map_key, scans=20
    )
    for method, offsets in error_offsets.items():
        for seed, offset in enumerate(offsets):
            name = f"{method}-s{seed}"
            store_result(home, name, SCAN_ERRORS + offset, board=board, method=method, seed=seed)
            store_result(
                home, name, SCAN_ERRORS + 2 * offset, CONDITION_SETS["weather"], replace(board, weather_version=VERSION)
            )

    def raise_no_worker(spec):
        raise SquallError("No worker is running.")

    return strip_tags(
        render_report_html(collect_report(ReportRequest.from_names(home, model_names, ["storm:val"]), raise_no_worker))
    )


def test_report_repeats_the_boards_tie_when_first_seeds_differ(home, synthetic_kitti):
    text = render_report(home, {"pointdr": (0, 240), "dguil": (240, 60)}, ["pointdr-s0", "dguil-s0"])
    assert [row.is_tied for row in rank_board(home, 1)[0].rows] == [True, True]
    rows = r"pointdr \(mean of 2 seeds: [^)]*\) is {} mIoU ahead of dguil \([^)]*\), but the lead is within the noise"
    assert re.search("On the leaderboard, " + rows.format("1.0"), text)
    assert re.search("weathers together, " + rows.format("2.0"), text)
    assert "pointdr 2 seeds 89.7" in text
    assert "lead is real" not in text


def test_report_repeats_the_boards_significant_lead(home, synthetic_kitti):
    text = render_report(home, {"pointdr": (0, 3), "dguil": (240, 243)}, ["dguil-s1", "pointdr-s0"])
    assert re.search(r"and the lead is real \([^)]*\)", format_verdict(get_overview(home, ranked_by="1")))[0] in text


def test_report_claims_no_lead_with_one_seed(home, synthetic_kitti):
    text = render_report(home, {"pointdr": (0,), "dguil": (240,)}, ["pointdr-s0", "dguil-s0"])
    assert "8.0 mIoU ahead of dguil (dguil-s0), but with one seed each the lead may be chance" in text


@pytest.fixture
def register_dataset(home, synthetic_kitti, tmp_path):
    """A function that registers the dataset `mine` with the given `simulated` flag and returns its board."""
    write_pcd(tmp_path / "mine/0.pcd", make_point_table(7))

    def register(simulated):
        (tmp_path / "classes.toml").write_text(f"simulated = {str(simulated).lower()}{THREE_CLASS_TOML}")
        api.add_dataset("mine", tmp_path / "mine", "folder", classes=tmp_path / "classes.toml", home=home)
        split = resolve_split(home, "mine", "all")
        fingerprint = get_split_fingerprints(home, "mine").pop()
        return replace(
            ADVERSE_BOARD, dataset="mine", split="all", fingerprint=fingerprint, label_map=split.label_map_key
        )

    return register


def test_board_follows_dataset_simulated_flag(home, register_dataset):
    store_result(home, "a", 0, board=register_dataset(False))
    for simulated, kind in ((True, "simulated"), (False, "real")):
        register_dataset(simulated)
        assert rank_board(home, 1)[0].provenance == f"measured on {kind} scans"


def test_board_stays_simulated_after_its_dataset_is_removed(home, register_dataset):
    store_result(home, "a", 0, board=register_dataset(False))
    register_dataset(True)
    remove_dataset(home, "mine")
    assert list_boards(home)[1].simulated


def test_overview_says_simulated_when_an_earlier_run_finishes_after_marking(home, register_dataset):
    board = register_dataset(False)
    register_dataset(True)
    store_result(home, "a", 0, board=board)
    assert "real" not in (format_verdict(get_overview(home)) + render_matrix_html(get_overview(home))).lower()


def test_model_is_simulated_after_its_source_dataset_is_marked(home, register_dataset):
    board = register_dataset(False)
    store_result(home, "a", 0)
    with home.transaction() as connection:
        source = {"source_fingerprint": board.fingerprint, "label_map": board.label_map}
        connection.execute(schema.models.update().filter_by(name="a").values(source))
    register_dataset(True)
    assert get_model(home, "a").simulated
