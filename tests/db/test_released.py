"""Homes that released versions wrote: a finished run on `streets`, and one that was cancelled part-way."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from db import schema
from db.repositories.jobs import get_job_log
from db.repositories.models import get_model, has_results, read_model_checkpoint
from db.repositories.results import StoredResults
from engine.models.header import STARTER_FILE
from engine.scoring.diagnosis import compute_calibration
from squall.leaderboards.rankings import rank_board
from squall.runs.deletion import delete_run, plan_deletion
from tests.support.runs import list_artifact_keys, wait_for_job, wait_until
from workers.queue.jobs import get_job, list_runs

RELEASED_DIRECTORY = Path(__file__).with_name("released")


def unpack_0002(home, *statements):
    """Unpack the home with schema 0002, and run the SQL `statements` on it before it is migrated."""
    shutil.unpack_archive(RELEASED_DIRECTORY / "0002.zip", home.directory)
    with closing(sqlite3.connect(home.directory / "squall.db")) as database, database:
        for statement in statements:
            database.execute(statement)


def round_floats(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 8))


def select_expected_keys(expected, actual):
    """Return `actual` without the dict keys that `expected` lacks, at any depth."""
    if isinstance(expected, list):
        return [select_expected_keys(*pair) for pair in zip(expected, actual, strict=True)]
    if isinstance(expected, dict):
        return {key: select_expected_keys(expected[key], actual[key]) for key in expected}
    return actual


@pytest.mark.slow
@pytest.mark.parametrize("archive", ["0001.zip", "0002.zip"])
def test_released_home_keeps_scores_and_usable_checkpoints(archive, home, run_squall, start_squall):
    shutil.unpack_archive(RELEASED_DIRECTORY / archive, home.directory)
    expected_entries = json.loads((home.directory / "leaderboard.json").read_text())
    actual_entries = json.loads(run_squall("leaderboard", "--json"))
    for expected, actual in zip(expected_entries, actual_entries, strict=True):
        # A recipe is formatted as its differences from the current preset.
        recipe = expected.pop("recipe").replace(")", ", grid=lowest)")
        if "demo" in recipe:
            recipe = recipe.replace("steps=", "crop_degrees=90, batch_size=2, steps=")
        assert actual["recipe"] == recipe
        has_old_weather = "simulated weather" in expected.pop("provenance")
        assert actual["superseded"] == has_old_weather == ("superseded" in actual["provenance"])
        if actual["superseded"]:  # the release averaged whichever conditions the entry had
            condition = expected["conditions"][0]["condition"]
            (actual,) = json.loads(run_squall("leaderboard", "--json", f"--weather={condition}"))
        assert round_floats(expected) == round_floats(select_expected_keys(expected, actual))
    (row,) = rank_board(home, 1)[0].rows
    (result,) = StoredResults(home).get_results(row.seeds.entries[0].result_ids.values())
    assert row.margin > 0 and 0 < compute_calibration(StoredResults(home).load_accumulators([result])).error < 100

    start_squall("worker")
    run_squall("runs", "retry", 2)
    new_result = json.loads(run_squall("evaluate", "finished", "--target=streets", "--json"))["results"][0]
    assert new_result["miou"] == pytest.approx(expected_entries[0]["miou"], abs=0.05)
    assert wait_until(lambda: get_job(home, 2).finished_at, 400)
    assert wait_for_job(home, 2).state == "done"
    assert any("Resuming from step" in text for _, text in get_job_log(home, 2))


def test_migration_renames_old_starter_with_its_results_and_runs(home):
    unpack_0002(  # the archive omits its starter, so its only model becomes one
        home,
        "UPDATE models SET name = 'starter', preset = 'starter', runtime = 'built in', job_id = NULL",
        "UPDATE jobs SET name = 'starter', outcome = json_set(outcome, '$.model', 'starter'), spec = json_object("
        "'kind', 'evaluate', 'model', 'starter', 'targets', json_extract(spec, '$.targets')) WHERE id = 1",
        "UPDATE jobs SET name = 'starter-0.3' WHERE id = 2",
    )
    new_starter = get_model(home, "starter")
    old_starter = get_model(home, "starter-0.3-old")
    assert read_model_checkpoint(home, new_starter) == STARTER_FILE.read_bytes()
    assert read_model_checkpoint(home, old_starter) != STARTER_FILE.read_bytes()
    assert has_results(home, old_starter) and not has_results(home, new_starter)
    run = get_job(home, 1)
    assert run.name == run.spec.model == run.outcome["model"] == old_starter.name
    assert rank_board(home, 1)[0].first_entry.title == old_starter.name


def test_migration_fails_run_with_undecodable_name(home):
    unpack_0002(home, r"UPDATE jobs SET state = 'queued', spec = replace(spec, 'streets', 'caf\udce9') WHERE id = 2")
    assert [(job.state, job.spec.kind) for job in list_runs(home)] == [("failed", "train"), ("done", "train")]


def test_delete_run_removes_migrated_results_and_files(home):
    unpack_0002(home)
    assert len(plan_deletion(home, 1).result_ids) == len(get_job(home, 1).outcome["results"]) == 2
    for job_id in (1, 2):
        delete_run(home, job_id)
    with home.transaction() as connection:
        assert connection.execute(select(schema.class_counts)).all() == []
    assert len(list_artifact_keys(home, "")) == 1


def test_migration_assigns_overwritten_result_to_last_run(home):
    unpack_0002(
        home,
        "UPDATE jobs SET spec = json_set(spec, '$.kind', 'score')",
        "UPDATE jobs SET outcome = (SELECT outcome FROM jobs WHERE id = 1), finished_at = 1e10 + id",
    )
    with home.transaction() as connection:
        outcomes = connection.scalars(select(schema.jobs.c.outcome).order_by("id")).all()
    assert [len(outcome["results"]) for outcome in outcomes] == [0, 2]
