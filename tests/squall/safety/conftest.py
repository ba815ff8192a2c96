import pytest

import squall as api
from tests.support.people import write_crowds


@pytest.fixture
def crowds(home, tmp_path):
    """Register `crowds`: 10 scans with 1,000 points of people at 12 m and 20 points of people at 35 m each."""
    api.add_dataset("crowds", write_crowds(tmp_path / "crowds"), "semantickitti", home=home)
