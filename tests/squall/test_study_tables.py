import csv
from dataclasses import replace

import pytest
from scipy.stats import ttest_1samp
from sqlalchemy import delete, update

from db import schema
from db.repositories.studies import save_study
from engine.common.errors import SquallError
from engine.recipe import resolve_recipe
from engine.studies import Study, Variant, load_built_in_studies
from squall.reports.export import format_csv_table
from squall.reports.study import build_study_tables
from squall.studies.tables import load_study_tables
from tests.support.results import BOARD, store_result
from workers.queue.jobs import list_runs

CONDITIONS = ("all", "dense_fog", "snow")
OFFICIAL_BOARD = replace(BOARD, scans=250)


def store_study(home, study, error_counts, **options):
    """`error_counts` is by variant, then by seed. Each 30 errors cost one point of mIoU."""
    job_ids = []
    for variant, counts_by_seed in zip(study.variants, error_counts, strict=True):
        job_ids.append([])
        for seed, count in counts_by_seed.items():
            store_result(home, f"{variant.name}-{seed}", count, CONDITIONS, seed=seed, **options)
            job_ids[-1].append(list_runs(home)[0].id)
    with home.transaction() as connection:
        return save_study(connection, "study", study, job_ids)


def build_study(*baselines, columns="weather"):
    variants = [Variant(method="dguil", name="abc"[index], baseline=name) for index, name in enumerate(baselines)]
    return Study(columns=columns, variants=variants)


def set_miou(home, condition, miou):
    with home.transaction() as connection:
        connection.execute(update(schema.results).filter_by(condition=condition).values(miou=miou))


@pytest.mark.parametrize("columns", ["miou", "weather"])
def test_study_table_pairs_seeds_overall_and_by_weather(home, synthetic_kitti, columns):
    error_counts = [{0: 300, 1: 600, 2: 900}, {2: 810, 0: 270, 1: 540, 3: 0}]
    record = store_study(home, build_study(None, None, columns=columns), error_counts)
    set_miou(home, "snow", 5)
    (table,) = load_study_tables(home, record)
    gains = table.rows[1].gains
    expected_margin = ttest_1samp([1, 2, 3], 0).confidence_interval().high - 2
    assert list(gains) == ["mIoU", "miou_supported", "mean", "dense_fog", "snow"]
    for name in ("mIoU", "dense_fog"):
        assert (gains[name].mean, gains[name].margin) == pytest.approx((2, expected_margin), 1e-3)
    assert (gains["snow"].mean, gains["mean"].mean, gains["mIoU"].seed_count) == pytest.approx((0, 1, 3))


def test_study_table_uses_named_baseline(home, synthetic_kitti):
    error_counts = [{0: 0, 1: 0}, {0: 300, 1: 300}, {0: 390, 1: 390}]
    (table,) = load_study_tables(home, store_study(home, build_study(None, "c", None), error_counts))
    differences = build_study_tables(table)[1].rows
    assert [(row["variant"], row["baseline"], row["snow"]) for row in differences] == [
        ("b", "c", "+3.0 (+3.0 to +3.0)"),
        ("c", "a", "-13.0 (-13.0 to -13.0)"),
    ]


def test_study_table_has_no_gain_with_one_shared_seed(home, synthetic_kitti):
    (table,) = load_study_tables(home, store_study(home, build_study(None, None), [{0: 0}, {0: 30, 1: 30}]))
    assert [row.gain for row in table.rows] == [None, None]


def test_weather_mean_excludes_weather_without_labelled_points(home, synthetic_kitti):
    record = store_study(home, build_study(None), [{0: 300}])
    set_miou(home, "snow", None)
    (table,) = load_study_tables(home, record)
    assert table.rows[0].scores["mean"].mean == pytest.approx(90)


def test_weather_mean_is_missing_when_a_run_lacks_a_weather(home, synthetic_kitti):
    record = store_study(home, build_study(None, None), [{0: 300}, {0: 300}])
    with home.transaction() as connection:
        connection.execute(delete(schema.results).filter_by(id=3))
    rows = build_study_tables(load_study_tables(home, record)[0])[0].rows
    assert [(row["mean"], row["snow"]) for row in rows] == [("", ""), ("90.0", "90.0")]


def test_study_csv_has_numeric_means_and_intervals(home, synthetic_kitti):
    (table,) = load_study_tables(home, store_study(home, build_study(None, None), [{0: 300, 1: 600}, {0: 270, 1: 570}]))
    scores, differences, _ = (
        list(csv.DictReader(text.splitlines())) for text in map(format_csv_table, build_study_tables(table))
    )
    assert [float(scores[0][name]) for name in ("mIoU", "mIoU std")] == pytest.approx([85, 50**0.5])
    assert [float(differences[0][name]) for name in ("snow", "snow low", "snow high")] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    ("source", "expected_benchmark", "expected_mious"),
    [
        ("toy", "SemanticKITTI to SemanticSTF", [24.4, 35.5, 31.6]),
        ("streets", "SynLiDAR to SemanticSTF", [15.0, 21.1, None]),
        ("storm:val", "SemanticSTF to SemanticSTF", [54.7, None, None]),
    ],
)
def test_published_scores_follow_source_kind(home, synthetic_kitti, source, expected_benchmark, expected_mious):
    variants = [Variant(method="source-only"), Variant(method="dguil"), load_built_in_studies()["table7"].variants[0]]
    record = store_study(home, Study(variants=variants).expand_grid({}), [{0: 0}] * 3, source=source)
    (table,) = load_study_tables(home, record)
    score_table = build_study_tables(table)[0]
    assert [row["published mIoU"] for row in score_table.rows] == expected_mious
    assert f"published, not measured by Squall, for {expected_benchmark}" in score_table.notes


@pytest.mark.parametrize(
    ("options", "expected_differences"),
    [
        ({}, []),
        ({"steps": 10}, ["recipe (steps)"]),
        ({"intensity": "drop"}, ["method options (intensity)"]),
        ({"source_scans": 4}, ["source (toy:train, 4 scans, against the paper's 19,130)"]),
        (
            {"board": replace(BOARD, dataset="part")},
            ["target (part:val, 3 real scans, against the whole of SemanticSTF's val)"],
        ),
    ],
)
def test_published_scores_are_marked_with_differences(home, synthetic_kitti, options, expected_differences):
    paper_options = resolve_recipe("paper", 19_130).model_dump() | {"source_scans": 19_130, "board": OFFICIAL_BOARD}
    record = store_study(home, build_study(None), [{0: 0}], method="dguil", **paper_options | options)
    *differences, label_map, protocol = load_study_tables(home, record)[0].differences_from_published
    assert differences == expected_differences
    assert label_map.startswith("label map") and "chose the checkpoint on the target" in protocol


@pytest.mark.parametrize("baseline", ["b", "typo"])
def test_study_rejects_baseline_that_is_not_another_variant(baseline):
    with pytest.raises(SquallError, match=f"'b' has baseline = '{baseline}'.*Choose from: 'a'"):
        build_study(None, baseline).expand_grid({})


def test_study_grid_compares_with_baseline_at_same_grid_point():
    variants = build_study(None, "a").expand_grid({"steps": [1, 2]}).variants
    assert [variant.baseline for variant in variants] == [None, None, "a, steps=1", "a, steps=2"]
