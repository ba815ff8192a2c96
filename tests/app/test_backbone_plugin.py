import json

import pytest

import squall as api
from db.repositories.jobs import RUNS_QUEUE
from db.repositories.models import get_model
from engine.common.errors import SquallError
from squall.runs.trainings import get_recipe_schemas
from tests.support.plugins import DEEP_HEAD, SHALLOW, install_plugin
from tests.support.runs import TINY_FLAGS, build_tiny_spec
from workers.execution.describe import describe_methods
from workers.jobs.evaluate import EvaluateSpec
from workers.processes.worker import Worker
from workers.queue.jobs import list_runs
from workers.scheduling.capabilities import Device


@pytest.fixture
def installed_plugins(tmp_path, monkeypatch):
    install_plugin(monkeypatch, "SQUALL_BACKBONES", tmp_path / "shallow.py", SHALLOW)
    install_plugin(monkeypatch, "SQUALL_METHODS", tmp_path / "deep_head.py", DEEP_HEAD)


def find_unmet_requirement(home, spec):
    worker = Worker(home, RUNS_QUEUE, Device(device="cpu", name="CPU", backends=()))
    return worker.find_unmet_requirement(spec)


def test_train_spec_rejects_unknown_incompatible_or_broken_backbone(
    installed_plugins, synthetic_kitti, home, tmp_path, monkeypatch
):
    assert get_recipe_schemas(home)["backbone"]["enum"] == ["minkunet", "spvcnn", "shallow"]
    with pytest.raises(SquallError, match=r"no backbone 'spvnn'.*minkunet, spvcnn, shallow"):
        build_tiny_spec(home, backbone="spvnn")
    for method in ("dguil", "squall", "grc"):
        with pytest.raises(SquallError, match=f"{method} needs a backbone with `encode` and `decode`"):
            build_tiny_spec(home, method, backbone="shallow")
    install_plugin(monkeypatch, "SQUALL_BACKBONES", tmp_path / "broken.py", "import nothing_of_the_kind")
    describe_methods(home)
    with pytest.raises(SquallError, match=r"broken\.py cannot be loaded.*nothing_of_the_kind"):
        build_tiny_spec(home, backbone="broken")


@pytest.mark.slow
def test_compare_rescores_candidate_with_plugin_backbone(installed_plugins, synthetic_kitti, home, run_squall):
    run_squall(
        "train",
        "--method=source-only",
        "--source=toy",
        "--target=toy",
        "--name=a",
        "--set=backbone=shallow",
        *TINY_FLAGS,
    )
    api.compare("a", "a", "toy")
    assert sorted(run.spec.kind for run in list_runs(home)) == ["evaluate", "train"]


def test_documented_plugins_train_and_require_worker_with_them(
    installed_plugins, synthetic_kitti, home, run_squall, tmp_path, monkeypatch
):
    study_arguments = ["study", "deep-head", "--source=toy", "--target=toy", "--seeds=1", "--json", *TINY_FLAGS]
    study_arguments += ["--set=backbone=shallow"]
    run_squall(*study_arguments)
    assert json.loads(run_squall(*study_arguments, "--dry-run"))["new"] == 0
    (job,) = list_runs(home)
    evaluate_spec = EvaluateSpec(model=get_model(home, job.name).name, targets=job.spec.targets)
    assert find_unmet_requirement(home, evaluate_spec) is None
    monkeypatch.delenv("SQUALL_METHODS")
    assert find_unmet_requirement(home, evaluate_spec) == "a worker that has the method deep-head"

    monkeypatch.setenv("SQUALL_METHODS", str(tmp_path / "deep_head.py"))
    (tmp_path / "shallow.py").write_text(SHALLOW.replace("64", "32"))
    assert json.loads(run_squall(*study_arguments, "--dry-run"))["new"] == 1
    monkeypatch.delenv("SQUALL_BACKBONES")
    assert (
        find_unmet_requirement(home, evaluate_spec)
        == find_unmet_requirement(home, job.spec)
        == "a worker that has the backbone shallow"
    )
