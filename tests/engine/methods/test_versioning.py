import shutil
import tomllib
from pathlib import Path

import pytest

import squall as api
from engine import methods
from engine.common.plugins import PluginFile
from engine.methods import list_built_in_methods, loading, versioning
from engine.methods.versioning import _parse_source, compute_code_digest, get_code_version
from squall.runs.trainings import get_current_training_code
from tests.support.runs import TINY_OVERRIDES, build_tiny_training
from workers.processes.discovery import get_available_methods

METHOD = '''from engine.methods.base import Method
from helpers.views import view

class Mine(Method):
    """Plain."""
    views = staticmethod(view)
'''


@pytest.fixture
def method_file(tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers/views.py").write_text(
        "from .constants import SHIFT\ndef view(scan, *_): return [scan.translate(SHIFT)]"
    )
    (tmp_path / "helpers/constants.py").write_text("SHIFT = (0, 0, 9)")
    (tmp_path / "mine.py").write_text(METHOD)
    return PluginFile(tmp_path / "mine.py", None)


def test_method_digests_match_versions_toml():
    """If this fails, see the top of versions.toml."""
    releases = tomllib.loads(Path(methods.__file__).with_name("versions.toml").read_text())
    actual_digests = {file.path.stem: compute_code_digest(file) for file in list_built_in_methods().values()}
    assert actual_digests == {name: release["digest"] for name, release in releases.items()}


@pytest.fixture
def engine_copy(tmp_path, monkeypatch):
    """A copy of the versioned files, from which digests are computed."""
    for package in ("training", "networks", "sparse"):
        shutil.copytree(versioning._ENGINE_DIRECTORY / package, tmp_path / "engine" / package)
    shutil.copy(versioning._ENGINE_DIRECTORY / "recipe.py", tmp_path / "engine")
    monkeypatch.setattr(versioning, "_ENGINE_DIRECTORY", tmp_path / "engine")
    monkeypatch.setattr(loading, "_get_loaded_component_codes", versioning.get_component_codes)
    return tmp_path / "engine"


def test_component_digests_match_their_files():
    """If this fails, see the top of engine/training/versions.toml."""
    components = versioning.read_component_versions()
    actual = {name: versioning.compute_files_digest(component["files"]) for name, component in components.items()}
    assert actual == {name: component["digest"] for name, component in components.items()}


def test_training_code_is_unchanged_for_first_version_components():
    component_codes = {"trainer": "v1", "minkunet": "v1"}
    assert versioning.build_training_code("v1", None, component_codes) == "v1"
    assert versioning.build_training_code("v1", "abc", component_codes) == "1bdef7310f6dafc1"


@pytest.mark.parametrize(
    ("edited_file", "expected_backbones"),
    [
        ("training/trainer.py", ["minkunet", "spvcnn"]),
        ("networks/minkunet.py", ["minkunet", "spvcnn"]),
        ("networks/spvcnn.py", ["spvcnn"]),
    ],
)
def test_training_code_changes_when_a_component_is_edited(engine_copy, edited_file, expected_backbones):
    trainings = {backbone: build_tiny_training(backbone=backbone) for backbone in ("minkunet", "spvcnn")}
    codes_before = {backbone: loading.get_loaded_training_code(training) for backbone, training in trainings.items()}
    with (engine_copy / edited_file).open("a") as file:
        file.write("SCALE = 2\n")
    changed = [
        name for name, training in trainings.items() if loading.get_loaded_training_code(training) != codes_before[name]
    ]
    assert changed == expected_backbones


def test_training_code_changes_when_the_trainer_version_is_raised(engine_copy, home, synthetic_kitti):
    code_before = loading.get_loaded_training_code(build_tiny_training())
    versions_path = engine_copy / "training/versions.toml"
    versions_path.write_text(versions_path.read_text().replace("[trainer]\nversion = ", "[trainer]\nversion = 9"))
    assert code_before != loading.get_loaded_training_code(build_tiny_training())
    assert get_current_training_code(
        home, build_tiny_training(), get_available_methods(home)
    ) == loading.get_loaded_training_code(build_tiny_training())


def test_code_version_ignores_comments_and_docstrings(method_file):
    source = list_built_in_methods()["dguil"].path.read_bytes()
    version_before = get_code_version(method_file)
    assert _parse_source(source.replace(b"\nclass ", b"\n# Why.\nclass "))[0] == _parse_source(source)[0]
    method_file.path.write_text(METHOD.replace("Plain.", "Still plain.") + "# A comment.\n")
    assert get_code_version(method_file) == version_before


def test_code_version_changes_when_a_transitive_import_is_edited(method_file):
    version_before = get_code_version(method_file)
    method_file.path.with_name("helpers").joinpath("constants.py").write_text("SHIFT = (0, 0, 0)")
    assert get_code_version(method_file) != version_before


def test_leaderboard_separates_seeds_when_method_code_changes(method_file, synthetic_kitti, monkeypatch):
    monkeypatch.setenv("SQUALL_METHODS", str(method_file.path))
    for seed, height in enumerate((9, 0)):
        method_file.path.with_name("helpers").joinpath("constants.py").write_text(
            f"SHIFT = (0, 0, {height}){' ' * seed}"
        )
        api.train("mine", "toy", "toy", seed=seed, **TINY_OVERRIDES)
    board = api.leaderboard()
    assert list(board["seeds"]) == [1, 1] and f"mine [code {get_code_version(method_file)[:7]}]" in list(
        board["method"]
    )
