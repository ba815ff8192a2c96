import numpy as np
import pytest

from db import artifacts
from db.repositories.leases import Lease
from db.repositories.models import get_model
from engine.datasets import open_dataset
from engine.export.inspection import Inspection
from engine.networks.compute import Compute
from engine.scoring.evaluation import evaluate
from engine.weather import apply_weather
from engine.weather.condition import Condition
from workers.execution.segmenters import get_cached_segmenter
from workers.jobs.view import ViewSpec
from workers.jobs.view.runner import run_view_job

SNOW = Condition("snow:heavy")


@pytest.fixture
def frame():
    return open_dataset("streets-32", "")["val"][0]


def inspect_upload(home, frame, shift):
    key = home.artifacts.add(artifacts.UPLOADS_DIRECTORY, ".npz", frame.read().to_bytes())
    spec = ViewSpec(model="starter", scan=key, weather=SNOW, shift=shift)
    return Inspection.from_bytes(home.artifacts.read(run_view_job(Lease(home, 0, 0), None, spec)))


def assert_has_unshifted_weather(inspection, frame):
    expected = apply_weather(frame.read(), SNOW)
    retained_mask = inspection.retained_mask
    np.testing.assert_array_equal(retained_mask, ~expected.lost)
    np.testing.assert_array_equal(inspection.xyz, expected.scan.xyz)
    np.testing.assert_array_equal(inspection.to_weathered().moved & retained_mask, expected.moved & retained_mask)


def test_view_job_simulates_weather_before_shift(home, frame):
    assert_has_unshifted_weather(inspect_upload(home, frame, (0.005, 0.005, 0.5)), frame)


def test_view_job_matches_evaluation_without_shift(home, frame):
    inspection = inspect_upload(home, frame, (0, 0, 0))
    assert_has_unshifted_weather(inspection, frame)
    segmenter = get_cached_segmenter(home, get_model(home, "starter"), Compute())
    np.testing.assert_array_equal(inspection.counts, evaluate(segmenter, [frame], (SNOW,))[SNOW].compute_totals())
