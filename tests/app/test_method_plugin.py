import json
import re
from pathlib import Path

import pytest

from engine.common.errors import SquallError
from squall.runs.trainings import get_setting_schemas
from tests.support.runs import TINY_FLAGS
from workers.processes.discovery import get_available_methods

GUIDE_TEXT = (Path(__file__).parents[2] / "docs/own-method.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", GUIDE_TEXT, re.DOTALL)[1]


@pytest.mark.slow
def test_documented_method_runs_in_grid_and_reruns_when_edited(synthetic_kitti, run_squall, tmp_path, monkeypatch):
    assert len(EXAMPLE.splitlines()) < 40
    (tmp_path / "smooth_fog.py").write_text(EXAMPLE)
    monkeypatch.setenv("SQUALL_METHODS", "smooth_fog.py")
    study_arguments = [
        "study",
        "smooth-fog",
        "--grid=visibility=30,60",
        "--source=toy",
        "--target=toy",
        "--weather=fog:heavy",
    ]
    study_arguments += ["--seeds=2", "--json", *TINY_FLAGS]
    clear_table, fog_table = json.loads(run_squall(*study_arguments))["tables"]
    assert [(row["variant"], row["seeds"]) for row in clear_table["rows"]] == [
        (f"smooth-fog, visibility={visibility}", 2) for visibility in (30, 60)
    ]
    assert fog_table["rows"][0]["trained_on"] == ["fog:heavy"]
    assert json.loads(run_squall(*study_arguments, "--dry-run"))["new"] == 0
    (tmp_path / "smooth_fog.py").write_text(EXAMPLE.replace("< 0.5", "< 0.7"))
    assert json.loads(run_squall(*study_arguments, "--dry-run"))["new"] == 4


def test_entry_point_method_loads_despite_broken_method_file(home, tmp_path, monkeypatch):
    (tmp_path / "packaged.py").write_text(EXAMPLE)
    (tmp_path / "broken.py").write_text("import nothing_of_the_kind")
    (tmp_path / "packaged-1.dist-info").mkdir()
    (tmp_path / "packaged-1.dist-info/METADATA").write_text("Name: packaged\nVersion: 1\n")
    (tmp_path / "packaged-1.dist-info/entry_points.txt").write_text("[squall.methods]\nmine = packaged\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("SQUALL_METHODS", str(tmp_path / "broken.py"))
    methods = get_available_methods(home)
    assert methods["mine"].get_default_options()["visibility"] == pytest.approx(80)
    assert "nothing_of_the_kind" in methods["broken"].description
    assert methods["dguil"].get_default_options()["mil"]
    with pytest.raises(SquallError, match=r"broken\.py cannot be loaded"):
        get_setting_schemas(home, "broken")
