import pytest

from engine.common.errors import SquallError
from engine.weather.suites import expand_conditions


@pytest.mark.parametrize(
    ("selector", "expected_count"), [("all", 30), ("weather", 12), ("sensor", 18), ("weather:heavy", 4)]
)
def test_expand_conditions_expands_suite(selector, expected_count):
    assert len(expand_conditions([selector])) == expected_count


def test_expand_conditions_normalizes_and_deduplicates_names():
    conditions = expand_conditions(["Wet-Ground:heavy", "fog:50.0", "fog:heavy", "rain:7.5"])
    assert conditions == ("wet_ground:heavy", "fog:heavy", "rain:7.5")


@pytest.mark.parametrize(
    ("selector", "expected_message"),
    [("hail", "no weather 'hail'"), ("fog:thick", "m of visibility"), ("rain:nan", "mm/h")],
)
def test_expand_conditions_rejects_invalid_selector(selector, expected_message):
    with pytest.raises(SquallError, match=expected_message):
        expand_conditions([selector])
