from dataclasses import replace

import numpy as np
import pytest

from engine.ranking.groups import RankingQuery
from engine.weather.suites import CONDITION_SETS
from squall.leaderboards.rankings import find_counterpart_boards, get_overview, rank_board
from squall.models.summary import load_model_summary
from squall.reports.overview import format_verdict
from squall.reports.paper import build_paper_table, index_published_rows
from squall.reports.ranking import build_class_table
from tests.support.results import ADVERSE_BOARD, CLEAR_BOARD, SIMULATED_WEATHER_BOARD, store_methods, store_result

SCAN_ERRORS = np.arange(20) * 20
SIMULATED_ON_CLEAR = replace(CLEAR_BOARD, weather_version=SIMULATED_WEATHER_BOARD.weather_version)


@pytest.fixture
def two_noisy_methods(home, synthetic_kitti):
    """Store two seeds each of dguil and source-only, whose means are closer than their seeds."""
    store_result(home, "a", SCAN_ERRORS, method="dguil", board=ADVERSE_BOARD)
    store_result(home, "b", SCAN_ERRORS + 300, board=ADVERSE_BOARD)
    store_result(home, "a1", SCAN_ERRORS + 330, method="dguil", seed=1, board=ADVERSE_BOARD)
    store_result(home, "b1", SCAN_ERRORS + 90, seed=1, board=ADVERSE_BOARD)


@pytest.fixture
def published_label():
    """The label of Noise-aug's published row, trained on SemanticKITTI."""
    return next(label for label in index_published_rows() if label.startswith("Noise-aug") and "KITTI to" in label)


def test_overview_cells_match_board_scores(home, synthetic_kitti):
    store_methods(home)
    overview = get_overview(home)
    titles = [column.title for column in overview.columns]
    assert titles == ["calm:val", "gale:val", "weather suite", "fog", "rain", "snow", "wet_ground"]
    for column in overview.columns:
        (ranking,) = rank_board(home, column.board_id, RankingQuery(weather=column.weather))
        cell_scores = {row.seeds.name: row.cells[column.key].score for row in overview.rows}
        assert cell_scores == {row.seeds.name: row.seeds.score for row in ranking.rows}
    assert [(row.rank, row.seeds.name) for row in overview.rows] == [(1, "dguil"), (2, "pointdr"), (3, "source-only")]
    assert overview.get_ranked_cell(overview.rows[0]).drop.value == pytest.approx(4)


def test_verdict_reports_significant_lead_with_three_seeds(home, synthetic_kitti):
    store_methods(home)
    assert load_model_summary(home, "dguil-s1").other_seeds == ["dguil-s0", "dguil-s2"]
    assert format_verdict(get_overview(home)).startswith(
        "dguil leads on gale:val (real adverse weather) with 88.6 mIoU, 5.0 ahead of pointdr, and the lead is real"
    )
    assert format_verdict(get_overview(home, ranked_by="1")).startswith("source-only leads on calm:val (clear weather)")


def test_verdict_reports_no_runner_up_with_one_model(home, synthetic_kitti):
    store_result(home, "a", SCAN_ERRORS, method="dguil", board=ADVERSE_BOARD)
    assert "no rival" in format_verdict(get_overview(home))


def test_verdict_claims_no_significance_with_one_seed(home, synthetic_kitti):
    store_result(home, "a", SCAN_ERRORS, method="dguil", board=ADVERSE_BOARD)
    store_result(home, "b", SCAN_ERRORS + 300, board=ADVERSE_BOARD)
    verdict = format_verdict(get_overview(home))
    assert verdict.endswith("10.0 ahead of source-only, but with one seed each the lead may be chance.")


def test_verdict_reports_lead_within_noise(home, two_noisy_methods):
    assert "1.0 ahead of source-only, but the lead is within the noise" in format_verdict(get_overview(home))


def test_verdict_limits_lead_to_its_group_when_another_recipe_scores_higher(home, two_noisy_methods):
    store_result(home, "longer", SCAN_ERRORS * 0, steps=9, board=ADVERSE_BOARD)
    overview = get_overview(home)
    assert [[row.rank for row in group.rows] for group in overview.groups] == [[1, 1], [1]]
    verdict = format_verdict(overview)
    assert verdict.startswith("dguil leads its group")
    assert "trained differently, scores 100.0" in verdict


def test_overview_drop_pairs_same_seeds_and_ignores_stale_boards(home, synthetic_kitti):
    for seed in (0, 1):
        store_result(home, f"s{seed}", 300 * seed, board=CLEAR_BOARD, seed=seed)
    store_result(home, "s1", 600, ("fog:heavy",), SIMULATED_ON_CLEAR)
    store_result(home, "s0", 0, ("rain:heavy",), replace(CLEAR_BOARD, weather_version=1))
    (row,) = get_overview(home).rows
    scores_and_drops = {key: (cell.score, cell.drop and cell.drop.value) for key, cell in row.cells.items()}
    assert scores_and_drops == {"1": (95, None), "fog:heavy": (80, 10)}


def test_counterpart_boards_pair_adverse_only_with_clear(home, synthetic_kitti):
    store_result(home, "a", 0, board=replace(ADVERSE_BOARD, dataset="wads", label_map="wads"))
    store_result(home, "a", 0, board=ADVERSE_BOARD)
    store_result(home, "a", 0, board=CLEAR_BOARD)
    for board_id, expected_datasets in ((2, ["calm"]), (3, ["wads", "gale"])):
        counterparts = find_counterpart_boards(home, rank_board(home, board_id)[0])
        assert [board.dataset for board in counterparts.values()] == expected_datasets


def test_paper_table_separates_published_column_on_partial_split(home, synthetic_kitti, published_label):
    store_result(home, "a", 300, ("all", "snow"), ADVERSE_BOARD)
    overview = get_overview(home)
    measured, published = build_paper_table(overview, overview.rows, [published_label], None).rows
    assert (measured["gale:val"], published["gale:val"], published["all of SemanticSTF"]) == (90, None, 25.9)


def test_paper_table_shares_columns_with_published_on_official_split(home, synthetic_kitti, published_label):
    store_result(
        home, "a", 300, ("all", "snow"), replace(ADVERSE_BOARD, dataset="stf", fingerprint="official", scans=250)
    )
    overview = get_overview(home)
    rows = build_paper_table(overview, overview.rows, [published_label], overview.columns[0]).rows
    scores = [(row["figures"], row["mIoU"], row["snow"]) for row in rows]
    assert scores == [("measured", 90, 90), ("published", 25.9, 24.8)]
    assert rows[0]["stuff"] == 85


def test_class_table_averages_things_and_stuff(home, synthetic_kitti):
    store_result(home, "a", 300, ("all", "snow"), ADVERSE_BOARD)
    (row,) = build_class_table(rank_board(home, 1)[0]).rows
    assert (row["things"], row["stuff"]) == (100, 85)


def test_overview_ranks_by_untrained_effect_without_complete_suite(home, synthetic_kitti):
    conditions = [*CONDITION_SETS["fog"], *CONDITION_SETS["intensity_gain"]]
    store_result(home, "baseline", SCAN_ERRORS, conditions, SIMULATED_ON_CLEAR)
    assert get_overview(home).ranked_by.weather == "fog"
    store_result(
        home, "augmented", SCAN_ERRORS, conditions, SIMULATED_ON_CLEAR, trained_weather=["fog"], method="squall"
    )
    assert get_overview(home).ranked_by.weather == "intensity_gain"
