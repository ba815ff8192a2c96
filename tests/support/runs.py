"""Build tiny training runs, wait for them and read what they stored."""

import time

import pytest
from sqlalchemy import func, select

from db import schema
from db.artifacts import MARKER_DIRECTORY
from engine.networks.compute import Compute
from engine.recipe import Training, resolve_recipe
from squall.runs.requests import build_train_spec
from workers.queue.jobs import get_job
from workers.scheduling.matching import list_live_workers

ENDLESS_STEP_COUNT = 1_000_000
TINY_OVERRIDES = {"width": 0.125, "voxel_size": 0.4, "steps": 4, "batch_size": 2, "crop_degrees": 360}
TINY_FLAGS = [f"--set={name}={value}" for name, value in TINY_OVERRIDES.items()]


def build_tiny_training(method="source-only", seed=0, options=None, **overrides):
    recipe = resolve_recipe("quick", 4, TINY_OVERRIDES | overrides)
    return Training(method=method, options=options or {}, preset="quick", recipe=recipe, seed=seed)


def build_tiny_spec(home, method="source-only", targets=("toy",), source="toy", weather=(), **overrides):
    return build_train_spec(
        home, method, source, list(targets), list(weather), "quick", 0, TINY_OVERRIDES | overrides, Compute()
    )


def wait_until(condition, timeout_seconds=120):
    """Poll `condition` and return its first truthy value. Fail the test on timeout.

    The default timeout is long because the first call of a kernel compiles it.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"The condition was still false after {timeout_seconds} s.")
        time.sleep(0.05)
    return value


def wait_for_job(home, job_id):
    """Return the job once it has finished, in any state."""
    return wait_until(lambda: (job := get_job(home, job_id)).finished_at and job)


def wait_for_worker_name(home, queue):
    """Return the name of a worker on `queue`, once one is live."""
    return wait_until(lambda: [worker.name for worker in list_live_workers(home) if worker.queue == queue])[0]


def count_stored_results(home):
    with home.transaction() as connection:
        return connection.scalar(select(func.count()).select_from(schema.results))


def list_artifact_keys(home, key_prefix):
    """Return the keys under `key_prefix`, without the database's marker."""
    return sorted(key for key in home.artifacts.files.list_keys(key_prefix) if not key.startswith(MARKER_DIRECTORY))
