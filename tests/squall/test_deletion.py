"""Deleting a run whose model is needed by a job, or is the default model."""

import json

import pytest

from db.repositories.models import find_model
from engine.common.errors import SquallError
from squall.models.queries import get_default_model_name
from squall.models.registration import set_default_model
from squall.runs.deletion import delete_run, plan_deletion
from tests.support.results import store_result
from tests.support.runs import build_tiny_spec
from workers.jobs.figure import FigureSpec
from workers.jobs.view import ViewSpec
from workers.queue.creation import create_job
from workers.queue.jobs import cancel_job


@pytest.mark.parametrize("kind", ["train", "figure", "view"])
def test_delete_run_keeps_model_while_queued_job_needs_it(home, synthetic_kitti, kind):
    store_result(home, "parent", 0)
    training = build_tiny_spec(home)
    specs = {
        "train": training.model_copy(update={"parent": "parent"}),
        "figure": FigureSpec(figure="features", models={"Title": "parent"}, target=training.targets[0]),
        "view": ViewSpec(model="parent", split=training.targets[0], scan=0),
    }
    job = create_job(home, "dependent", specs[kind])
    with pytest.raises(SquallError, match=f"squall runs cancel {job.id}"):
        delete_run(home, 1)
    assert home.artifacts.read(find_model(home, "parent").checkpoint)
    cancel_job(home, job.id)
    delete_run(home, 1)
    assert find_model(home, "parent") is None


def test_default_model_changes_only_when_set(home, synthetic_kitti, run_squall):
    store_result(home, "real", 0, steps=5000)
    assert get_default_model_name(home) == "starter"
    assert json.loads(run_squall("model", "default", "real", "--json")) == {"model": "real"}
    store_result(home, "newer", 0, steps=5000)
    assert get_default_model_name(home) == "real"


def test_set_default_model_rejects_unknown_name(home):
    with pytest.raises(SquallError, match="missing"):
        set_default_model(home, "missing")


def test_delete_run_resets_default_model_to_starter(storage_backend, home, synthetic_kitti):
    store_result(home, "real", 0)
    set_default_model(home, "real")
    assert "default model becomes starter" in str(plan_deletion(home, 1))
    delete_run(home, 1)
    store_result(home, "real", 0)
    assert get_default_model_name(home) == "starter"
