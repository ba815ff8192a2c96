import pytest

import squall as api
from app.cli.runs import print_results
from squall.leaderboards.rankings import rank_board
from squall.models.summary import load_model_summary
from squall.reports.model_tables import build_model_scores_table
from squall.reports.ranking import build_class_table, build_ranking_table
from squall.runs.serialization import serialize_job_results
from tests.support.results import store_class_counts, store_result
from workers.queue.jobs import list_runs


@pytest.fixture
def two_seeds(home, synthetic_kitti):
    """Road has exactly 1,000 points and IoU 80 or 60. Bicyclist has 999 points and IoU 0."""
    for seed, correct_count in enumerate((800, 600)):
        store_result(home, f"s{seed}", 0, seed=seed)
        store_class_counts(home, f"s{seed}", {"all": {"road": (correct_count, 1000), "bicyclist": (0, 999)}})


@pytest.mark.parametrize("build_table", [build_ranking_table, build_class_table])
def test_board_table_shows_mean_miou_supported_of_seeds(home, two_seeds, build_table):
    (row,) = build_table(rank_board(home, 1)[0]).rows
    assert (row["mIoU"], row["supported mIoU"]) == (35, 70)


def test_model_page_shows_miou_supported(home, two_seeds):
    (row,) = build_model_scores_table(load_model_summary(home, "s0")).rows
    assert (row["mIoU"], row["supported mIoU"]) == (40, 80)


def test_leaderboard_dataframe_has_miou_supported(home, two_seeds):
    frame = api.leaderboard(home=home)
    assert frame[["miou_supported", "row_miou_supported"]].to_numpy().tolist() == [[80, 70], [60, 70]]


def test_run_json_has_miou_supported(home, two_seeds):
    (result,) = serialize_job_results(home, list_runs(home)[0])["results"]
    assert (result["miou"], result["miou_supported"]) == (30, 60)


def test_terminal_prints_miou_supported(home, two_seeds, capsys):
    print_results(home, list_runs(home)[0])
    assert "60.0" in capsys.readouterr().out


def test_miou_supported_is_none_without_a_supported_class(home, synthetic_kitti):
    store_result(home, "a", 0)
    store_class_counts(home, "a", {"all": {"road": (5, 10)}})
    (row,) = build_ranking_table(rank_board(home, 1)[0]).rows
    assert (row["mIoU"], row["supported mIoU"]) == (50, None)
