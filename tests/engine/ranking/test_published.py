import re
from dataclasses import replace

import pytest

from db.repositories.board_entries import list_board_entries
from engine.methods import find_method_files
from engine.ranking.published import find_comparable_benchmark, load_published_boards
from tests.support.results import BOARD, store_result


def test_published_boards_separate_benchmarks_and_cite_evidence():
    boards = load_published_boards()
    assert set(boards) == {
        "SemanticKITTI to SemanticSTF",
        "SynLiDAR to SemanticSTF",
        "SemanticSTF to SemanticSTF",
        "SemanticKITTI to SemanticKITTI-C",
    }
    rows = {row["method"]: row for row in boards["SemanticKITTI to SemanticSTF"]}
    assert (rows["DGUIL"]["mIoU"], rows["DGUIL"]["evidence"]) == (35.5, "first-hand")
    assert rows["GRC"]["evidence"].startswith("second-hand") and "CoSMix" not in rows
    assert all(row["backbone"] and row["reference"] for board in boards.values() for row in board)


def test_published_rows_give_train_options_of_existing_methods():
    rows = [row for board in load_published_boards().values() for row in board]
    train_options = {(row["method"], row["backbone"]): row["run in Squall"] for row in rows}
    assert train_options["LiDARWeather SJ+LPD", "SPVCNN"] == "--method lidarweather --set backbone=spvcnn"
    assert train_options["LiDARWeather SJ+LPD", "CENet"] == ""
    assert set(re.findall(r"--method (\S+)", " ".join(train_options.values()))) <= set(find_method_files())


@pytest.mark.parametrize(
    ("source", "scan_count", "expected_benchmark"),
    [
        ("toy", 250, "SemanticKITTI to SemanticSTF"),
        ("streets", 250, "SynLiDAR to SemanticSTF"),
        ("storm:val", 250, "SemanticSTF to SemanticSTF"),
        ("toy", 249, None),
    ],
)
def test_comparable_benchmark_follows_source_kind_on_official_split(
    home, synthetic_kitti, source, scan_count, expected_benchmark
):
    board = replace(BOARD, scans=scan_count)
    store_result(home, "a", 0, board=board, source=source)
    (entry,) = list_board_entries(home, 1)
    assert find_comparable_benchmark(board, entry) == expected_benchmark
