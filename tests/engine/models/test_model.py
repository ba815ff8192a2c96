from dataclasses import replace

import pytest

from db.repositories.models import get_model


@pytest.mark.parametrize(
    ("label_map", "expected_height"),
    [("wads", 2.2), ("wads@shared", 2.2), ("semantickitti@shared", 1.73), ("semantickitti@shared+wads@shared", 1.73)],
)
def test_required_sensor_height_ignores_the_class_map(home, label_map, expected_height):
    assert replace(get_model(home, "starter"), label_map=label_map).requirements[0] == expected_height
