from dataclasses import replace

import pytest

from engine.common.errors import SquallError
from engine.networks.compute import Compute
from engine.studies import load_built_in_studies, parse_study
from squall.studies.planning import StudyOptions, plan_study, queue_study, run_study_in_foreground
from squall.studies.tables import load_study_tables
from tests.support.runs import TINY_OVERRIDES
from tests.support.scans import make_synthetic_scan, write_frame
from workers.queue.jobs import list_runs

OPTIONS = StudyOptions("toy", ["storm"], [], "quick", 1, TINY_OVERRIDES | {"steps": 2}, Compute())


@pytest.mark.slow
def test_built_in_studies_run_and_share_identical_runs(home, synthetic_kitti):
    variant_count = 0
    for name, study in load_built_in_studies().items():
        plan = plan_study(home, name, study, OPTIONS, again=False)
        (table,) = load_study_tables(home, run_study_in_foreground(home, plan, lambda _: None))
        assert [row.variant for row in table.rows] == list(study.variants)
        columns = {
            "miou": {"mIoU"},
            "classes": {"mIoU", "car", "road", "building"},
            "weather": {"mIoU", "mean", "rain", "snow"},
        }
        assert set(table.rows[0].scores) == columns[study.columns] | {"miou_supported"}
        variant_count += len(study.variants)
    assert (variant_count, len(list_runs(home))) == (55, 33)


def test_plan_study_prefers_user_overrides_to_study_settings(home, synthetic_kitti):
    study = parse_study(
        b'set = { steps = 7, width = 0.3 }\nvariants = [{ method = "source-only" }, { method = "dguil" }]', "a"
    )
    plan = plan_study(home, "a", study, replace(OPTIONS, overrides={"steps": 9}), again=False)
    assert {(spec.training.recipe.steps, spec.training.recipe.width) for spec in plan.specs.values()} == {(9, 0.3)}


def test_plan_study_reuses_runs_only_when_scans_are_unchanged(home, synthetic_kitti, tmp_path):
    study = load_built_in_studies()["table4"]
    two_seed_options = replace(OPTIONS, seed_count=2)
    queue_study(home, plan_study(home, "a", study, OPTIONS, again=False))
    assert [len(plan_study(home, "a", study, two_seed_options, again).new_specs) for again in (False, True)] == [4, 8]
    write_frame(synthetic_kitti / "sequences/00", "000000", make_synthetic_scan(77))
    assert len(plan_study(home, "a", study, two_seed_options, again=False).new_specs) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"variants = [", "not a TOML file"),
        (b"variants = []", "variants"),
        (b'variants = [{ metod = "a" }]', "variants.0"),
    ],
)
def test_parse_study_names_error_in_invalid_file(text, message):
    with pytest.raises(SquallError, match=message):
        parse_study(text, "a.toml")


def test_expand_grid_rejects_field_that_variants_set():
    with pytest.raises(SquallError, match="already sets mil_weight"):
        load_built_in_studies()["table7"].expand_grid({"mil_weight": [1, 2]})
