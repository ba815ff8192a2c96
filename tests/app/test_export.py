import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.ranking.groups import RankingQuery
from squall.leaderboards.rankings import find_rankings, get_overview, rank_board
from squall.reports.export import EXPORT_FORMATS, TABLE_WRITERS, format_csv_table, format_rankings_csv
from squall.reports.paper import build_paper_table, build_published_table, index_published_rows
from squall.reports.ranking import build_class_table, build_ranking_table
from squall.reports.table import Table
from tests.support.results import ADVERSE_BOARD, BOARD, SIMULATED_WEATHER_BOARD, store_methods, store_result


def test_ranking_exports_escape_names_and_bold_best_score(home, synthetic_kitti):
    for index, name in enumerate(["=1+1", "a_b & c%", "![x](http://localhost/x)"]):
        store_result(home, name, 300 * index + 300, ("all", "snow"))
    exports = {name: export.write(rank_board(home, 1)) for name, export in EXPORT_FORMATS.items()}
    rows = list(csv.DictReader(exports["csv"].splitlines()))
    assert [(row["model"], row["condition"], row["miou"], row["truck"]) for row in rows[:2]] == [
        ("'=1+1", "all", "90.0", ""),
        ("'=1+1", "snow", "90.0", ""),
    ]
    assert r"a\_b \& c\%" in exports["latex"] and r"\textbf{90.0}" in exports["latex"]
    assert "![x](" not in exports["markdown"] and "**90.0**" in exports["markdown"]


def test_table_writers_escape_text_and_align_missing_cells():
    table = Table("A study.", [{"variant": "=a_b", "car": 1.25, "road": 2.0}, {"variant": "c", "road": 3.0}])
    assert TABLE_WRITERS["csv"](table).splitlines() == ["variant,car,road", "'=a_b,1.25,2.0", "c,,3.0"]
    assert r"c &  & \textbf{3.0}" in TABLE_WRITERS["latex"](table) and r"=a\_b" in TABLE_WRITERS["markdown"](table)


def test_exports_mark_superseded_weather_and_list_it_last(home, synthetic_kitti, run_squall):
    store_result(home, "a", 0, ("fog:heavy",), replace(BOARD, weather_version=1))
    store_result(home, "a", 300, ("fog:heavy",), SIMULATED_WEATHER_BOARD)
    assert "superseded" in EXPORT_FORMATS["latex"].write(rank_board(home, 1))
    rows = json.loads(run_squall("leaderboard", "--json"))
    assert [(row["row_mean"], row["superseded"]) for row in rows] == [(90, False), (100, True)]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("packages", ["booktabs,graphicx", "booktabs"])
def test_latex_tables_compile_and_fit_page_width(home, synthetic_kitti, tmp_path, packages):
    for index, name in enumerate(["[a]_b & c% #1 ~^\\ {é}", "*<x>|$"]):
        store_result(home, name, 300 * index + 300, ("all", "snow"), ADVERSE_BOARD)
    overview = get_overview(home)
    tables = [
        build_paper_table(overview, overview.rows, list(index_published_rows())[::9], detail)
        for detail in (None, overview.columns[0])
    ]
    tables += [
        build_published_table("SynLiDAR to SemanticSTF"),
        Table("Ends ± †", [{"a": "[x"}, {"a": "[y"}, {"a": "*"}]),
    ]
    body = EXPORT_FORMATS["latex"].write(rank_board(home, 1)) + r"\clearpage".join(map(TABLE_WRITERS["latex"], tables))
    document = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    process = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert process.returncode == 0, process.stdout[-800:]
    overfull_points = [float(points) for points in re.findall(rb"Overfull \\hbox \(([\d.]+)pt", process.stdout)]
    assert "graphicx" not in packages or max(overfull_points, default=0) < 30


def read_csv(text):
    header, *rows = csv.reader(text.splitlines())
    assert len(set(header)) == len(header)
    return [dict(zip(header, row, strict=True)) for row in rows]


def build_board_with_class_names(**new_names):
    classes = {new_names.get(name, name): value for name, value in SEMANTIC_KITTI.classes.items()}
    return replace(BOARD, dataset="firm", fingerprint="firm", classes=ClassSet(classes=classes))


def test_leaderboard_csv_keeps_class_columns_apart_with_two_class_sets(home, synthetic_kitti):
    store_result(home, "a", 300)
    store_result(home, "a", 600, board=build_board_with_class_names(road="flat"))
    rows = read_csv(format_rankings_csv(find_rankings(home, None, RankingQuery())))
    assert {row["target"]: (row["road"], row["flat"]) for row in rows} == {
        "storm:val": ("70.0", ""),
        "firm:val": ("", "40.0"),
    }


def test_leaderboard_csv_renames_reserved_and_escapes_formula_class_names(home, synthetic_kitti):
    store_result(home, "a", 300, board=build_board_with_class_names(road="target", car="=1+1"))
    (row,) = read_csv(format_rankings_csv(rank_board(home, 1)))
    assert (row["target"], row["target (class)"], row["'=1+1"]) == ("firm:val", "70.0", "100.0")


def test_class_table_csv_keeps_classes_named_like_other_columns(home, synthetic_kitti):
    store_result(home, "a", 300, board=build_board_with_class_names(road="target", car="method"))
    (row,) = read_csv(format_csv_table(build_class_table(rank_board(home, 1)[0])))
    assert (row["target"], row["target (class or weather)"]) == ("firm:val", "70.0")
    assert (row["method"], row["method (class)"]) == ("source-only", "100.0")


def test_ranking_csv_writes_differences_as_numbers(home, synthetic_kitti):
    store_methods(home)
    rows = {row["method"]: row for row in read_csv(format_csv_table(build_ranking_table(rank_board(home, 2)[0])))}
    low, difference, high = (float(rows["dguil"][f"against baseline{key}"]) for key in (" low", "", " high"))
    assert low < difference == pytest.approx(10) and difference < high
    assert (rows["source-only"]["against baseline"], rows["source-only"]["against baseline note"]) == ("", "baseline")


def test_paper_table_csv_describes_each_group(home, synthetic_kitti):
    store_result(home, "a", 300, board=ADVERSE_BOARD)
    overview = get_overview(home)
    rows = read_csv(
        format_csv_table(build_paper_table(overview, overview.rows, list(index_published_rows())[:1], None))
    )
    assert [row["group"] for row in rows] == ["a", "b"]
    assert rows[0]["group description"].startswith("Trained on toy:train, recipe quick")
    assert rows[1]["group description"].endswith("published, not measured by Squall")


def test_paper_table_keeps_class_named_like_weather(home, synthetic_kitti):
    store_result(home, "a", 300, ("all", "snow"), build_board_with_class_names(road="snow"))
    overview = get_overview(home)
    (row,) = build_paper_table(overview, overview.rows, [], overview.columns[0]).rows
    assert (row["snow"], row["snow (class)"]) == (90, 70)
