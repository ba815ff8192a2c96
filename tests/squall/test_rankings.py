from dataclasses import replace

import numpy as np
import pytest

from db.repositories.datasets import get_split_fingerprints
from engine.ranking.groups import RankingQuery
from engine.ranking.robustness import KITTI_C_REFERENCE
from engine.weather.suites import CONDITION_SETS
from squall.leaderboards.rankings import rank_board
from squall.runs.requests import plan_completion
from tests.support.results import BOARD, SIMULATED_WEATHER_BOARD, store_result
from workers.processes.submit import queue_job

pytestmark = pytest.mark.usefixtures("storage_backend")
SCAN_ERRORS = np.arange(20) * 25


def list_first_model_names(ranking):
    return [row.seeds.names[0] for row in ranking.rows]


def summarize_rows(ranking):
    return [ranking.summarize_robustness(row.seeds, ranking.ranked_by) for row in ranking.rows]


def test_rank_board_ranks_each_recipe_separately(home, synthetic_kitti):
    store_result(home, "worse", 600)
    store_result(home, "longer", 0, steps=9)
    store_result(home, "better", 300, method="dguil", ema_rate=0.9)
    store_result(home, "equal", 600)
    same_recipe, longer = rank_board(home, 1)
    assert [(row.rank, row.is_tied, row.seeds.score) for row in same_recipe.rows] == [
        (1, True, 90),
        (1, True, 80),
        (1, True, 80),
    ]
    assert same_recipe.first_entry.method == "dguil (ema_rate=0.9)"
    assert list_first_model_names(longer) == ["longer"] and "steps=9" in longer.first_entry.recipe


@pytest.fixture
def three_methods(home, synthetic_kitti):
    for method, offsets in {"dguil": (0, 6, 12), "pointdr": (3, 9, 21), "source-only": (90, 96, 102)}.items():
        for seed, offset in enumerate(offsets):
            store_result(home, f"{method} {seed}", SCAN_ERRORS + offset, method=method, seed=seed)


def test_rank_board_pools_seeds_and_ties_rows_within_noise(home, three_methods):
    (ranking,) = rank_board(home, 1)
    best, _, baseline = ranking.rows
    assert [(row.rank, row.is_tied, len(row.seeds.scores)) for row in ranking.rows] == [(1, True, 3)] * 2 + [
        (3, False, 3)
    ]
    assert (best.seeds.std, best.difference.value) == pytest.approx((0.2, 3))
    # Each score varies over scans by more than the difference, but the paired difference does not.
    assert best.difference.margin < 1 < 2 < best.margin and baseline.difference is None


def test_query_selects_baseline_by_model_name(home, three_methods):
    assert rank_board(home, 1, RankingQuery(baseline="dguil 2"))[0].rows[1].difference.value == pytest.approx(-1 / 6)


def test_query_filters_rows_by_method_and_by_name(home, three_methods):
    assert list_first_model_names(rank_board(home, 1, RankingQuery(methods=frozenset(["pointdr"])))[0]) == ["pointdr 0"]
    assert [list_first_model_names(ranking) for ranking in rank_board(home, 1, RankingQuery(search="ONLY"))] == [
        ["source-only 0"]
    ]


def test_rank_board_ties_single_seed_rows_and_names_them_by_method(home, synthetic_kitti):
    for name, method, offset in [("a", "source-only", 0), ("b", "dguil", 300), ("again", "dguil", 310)]:
        store_result(home, name, SCAN_ERRORS + offset, method=method)
    rows = rank_board(home, 1)[0].rows
    assert [(row.seeds.name, row.rank) for row in rows] == [("source-only", 1), ("dguil", 1), ("dguil (again)", 1)]
    assert (rows[1].difference.value, rows[1].difference.margin) == (pytest.approx(-10), None)


def test_simulated_weather_gets_separate_board_with_mce_and_mrr(home, synthetic_kitti):
    for name, method, clear_errors, weather_errors in [
        ("baseline", "source-only", 0, 600),
        ("robust", "dguil", 300, 300),
    ]:
        store_result(home, name, clear_errors, method=method)
        store_result(home, name, weather_errors, CONDITION_SETS["weather"], SIMULATED_WEATHER_BOARD)
    assert list_first_model_names(rank_board(home, 1)[0]) == ["baseline", "robust"]
    (ranking,) = rank_board(home, 2)
    assert (ranking.reference_name, ranking.ranked_by) == ("source-only", "weather")
    assert "simulated weather" in ranking.provenance
    assert list_first_model_names(ranking) == ["robust", "baseline"]
    assert [(summary.mean, summary.mce, summary.mrr) for summary in summarize_rows(ranking)] == [
        (90, 50, 100),
        (80, 100, 80),
    ]
    assert [summary.mce for summary in summarize_rows(rank_board(home, 2, RankingQuery("robust"))[0])] == [100, 200]


def test_robustness_summary_is_unchanged_by_other_evaluations(home, synthetic_kitti):
    store_result(home, "baseline", 0)
    store_result(home, "baseline", 600, CONDITION_SETS["weather"], SIMULATED_WEATHER_BOARD)
    summaries_before = summarize_rows(rank_board(home, 2)[0])
    store_result(home, "baseline", 0, ("fog:20", "crosstalk:light"), SIMULATED_WEATHER_BOARD)
    store_result(home, "newcomer", 0, ("fog:heavy",), SIMULATED_WEATHER_BOARD, method="dguil")
    (ranking,) = rank_board(home, 2)
    assert summarize_rows(ranking)[:1] == summaries_before and [row.rank for row in ranking.rows] == [1, None]
    assert [ranking.list_complete_sets(row.seeds) for row in ranking.rows] == [
        ["weather", "fog", "rain", "snow", "wet_ground"],
        [],
    ]
    assert list_first_model_names(rank_board(home, 2, RankingQuery(weather="fog:heavy"))[0]) == ["newcomer", "baseline"]
    assert [row.rank for row in rank_board(home, 2, RankingQuery(weather="sensor"))[0].rows] == [None, None]


def test_seed_group_has_score_only_where_all_seeds_have_one(home, synthetic_kitti):
    for seed in (0, 1):
        store_result(home, f"s{seed}", 300 * seed, CONDITION_SETS["fog"], SIMULATED_WEATHER_BOARD, seed=seed)
    store_result(home, "s0", 0, ("rain:heavy",), SIMULATED_WEATHER_BOARD)
    store_result(home, "s2", 0, ("fog:heavy",), SIMULATED_WEATHER_BOARD, seed=2)
    (ranking,) = rank_board(home, 1)
    two_seeds, third_seed = (row.seeds for row in ranking.rows)
    assert (ranking.ranked_by, ranking.reference_name, third_seed.names) == ("fog", "source-only", ["s2"])
    assert two_seeds.get_miou("fog:heavy") == 95
    assert two_seeds.get_miou("rain:heavy") is None
    assert two_seeds.get_result_ids("rain:heavy") == []


def test_plan_completion_queues_missing_conditions_once(home, synthetic_kitti):
    board = replace(SIMULATED_WEATHER_BOARD, fingerprint=get_split_fingerprints(home, "storm:val").pop())
    store_result(home, "a", 0, CONDITION_SETS["weather"][1:], board)
    (spec,) = plan_completion(home, board, rank_board(home, 1)[0].find_missing_conditions()[1]).specs
    assert (spec.model, spec.weather) == ("a", ("fog:light",))
    queue_job(home, "a", spec)
    assert plan_completion(home, board, rank_board(home, 1)[0].find_missing_conditions()[1]) == ([], ["a"], [])


def test_kitti_c_uses_published_reference_only_with_all_conditions(home, synthetic_kitti):
    corrupted = replace(BOARD, label_map="semantickitti-c")
    store_result(home, "a", 600, ("all", *list(KITTI_C_REFERENCE)[:23]), corrupted)
    assert summarize_rows(rank_board(home, 1)[0])[0].mce is None
    store_result(home, "a", 600, tuple(KITTI_C_REFERENCE), corrupted)
    store_result(home, "a", 0, board=replace(BOARD, label_map="semantickitti"))
    store_result(
        home, "a", 900, board=replace(BOARD, label_map="semantickitti", fingerprint="a later copy of the same size")
    )
    (summary,) = summarize_rows(rank_board(home, 1)[0])
    assert (summary.mce, summary.mrr) == (pytest.approx(42.02, abs=0.01), pytest.approx(80))


def test_rank_board_leaves_model_unranked_when_trained_on_the_simulation(home, synthetic_kitti):
    store_result(home, "baseline", 600, ("fog:heavy",), SIMULATED_WEATHER_BOARD)
    store_result(home, "augmented", 0, ("fog:heavy",), SIMULATED_WEATHER_BOARD, trained_weather=["fog"])
    assert [(row.seeds.names[0], row.rank) for row in rank_board(home, 1)[0].rows] == [
        ("baseline", 1),
        ("augmented", None),
    ]
