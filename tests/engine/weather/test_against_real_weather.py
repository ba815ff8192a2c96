from itertools import pairwise

import pytest

from benchmarks.weather import PUBLISHED_RATES, compare_real_and_simulated_snow, load_starter, measure_open_field_rates
from engine.datasets import open_dataset
from engine.scoring.damage import compute_damage
from engine.scoring.evaluation import evaluate
from engine.weather.suites import expand_conditions


@pytest.mark.parametrize("condition", PUBLISHED_RATES)
def test_simulated_rates_match_published_measurements(condition):
    simulated = measure_open_field_rates(condition)
    assert {name: simulated[name] for name in PUBLISHED_RATES[condition]} == pytest.approx(
        PUBLISHED_RATES[condition], rel=0.1
    )


def test_moderate_snow_matches_wads_statistics(real_data_directory):
    real, simulated = compare_real_and_simulated_snow(
        open_dataset("wads", real_data_directory / "wads")["all"], load_starter()
    )
    assert 4 <= simulated.false_returns <= 9
    assert 5.5 <= simulated.median_range <= 7.5
    assert abs(simulated.model_loss - real.model_loss) <= 2
    assert real.phantoms == pytest.approx(208, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("frames", ["semantickitti", "wads"], indirect=True)
def test_starter_miou_falls_with_fog_and_snow_severity_but_not_in_drizzle(frames):
    accumulators = evaluate(load_starter(), frames, expand_conditions(["rain:0.01", "fog", "snow"]))
    mious = {name: accumulator.compute_scores().miou for name, accumulator in accumulators.items()}
    assert mious["rain:0.01"] == pytest.approx(mious["all"], abs=0.3)
    for conditions in (expand_conditions([effect]) for effect in ("fog", "snow")):
        assert all(mious[weaker] > mious[stronger] for weaker, stronger in pairwise(["all", *conditions]))
        sensor_losses = [compute_damage(accumulators[name]).sensor_loss for name in conditions]
        assert all(weaker < stronger for weaker, stronger in pairwise([0, *sensor_losses]))
