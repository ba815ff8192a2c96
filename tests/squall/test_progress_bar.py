import os
import subprocess
import sys

import pytest

from squall.datasets.registration import add_dataset
from tests.support.scans import write_kitti

SCRIPT = "import squall; print(len(squall.evaluate(lambda points: (points[:, 2] > 0) * 8, 'toy', name='threshold')))"


@pytest.mark.slow
def test_evaluate_succeeds_when_tqdm_is_disabled(home, tmp_path):
    add_dataset(home, "toy", write_kitti(tmp_path / "toy"), "semantickitti")
    environment = os.environ | {"TQDM_DISABLE": "1"}  # tqdm reads it on import
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True) == "1\n"
