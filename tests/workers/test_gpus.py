"""Detection of GPUs that torch lists but that do not work, and the choice of a device. All GPUs are mocks."""

import json
from contextlib import nullcontext

import pytest
import torch

from app.cli import doctor
from engine.common.errors import SquallError
from engine.datasets.split import SplitRef
from engine.networks.compute import Compute
from engine.networks.runtime import start_runtime
from engine.recipe import Training, resolve_recipe
from tests.support.runs import build_tiny_training
from workers.execution.describe import describe_devices, describe_step
from workers.jobs.registry import get_requirements
from workers.jobs.train import TrainSpec
from workers.processes.discovery import DeviceSurvey
from workers.scheduling.capabilities import Capabilities, Device

CPU, GPU = (Device(device=name, name=name, backends=("torch",)) for name in ("cpu", "cuda:0"))


def build_raiser(message):
    def raise_error(*_, **__):
        raise RuntimeError(message)

    return raise_error


@pytest.mark.parametrize("message", ["The NVIDIA driver is too old. Update it.", "CUDA error: no kernel image\nMore"])
def test_gpu_is_excluded_with_hint_if_cuda_fails(message, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", build_raiser(message))
    describe_devices()
    devices, (warning,) = json.loads(capsys.readouterr().out)
    assert len(devices) == 1
    assert "cu126" in warning
    log_messages = []
    assert start_runtime(Compute(), True, log_messages.append).device.type == "cpu"
    assert warning in log_messages[0]
    with pytest.raises(SquallError, match="cu126"):
        start_runtime(Compute(device="cuda"), True)


def test_describe_devices_omits_triton_if_kernel_launch_fails(monkeypatch, capsys):
    probe = pytest.importorskip("engine.sparse.gpu.probe")
    probe.launch(torch.device("cpu"))
    for name, value in {"device_count": 1, "get_device_name": "A100", "device": nullcontext()}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr("engine.networks.gpu_checks.get_gpu_error", lambda _: None)
    monkeypatch.setattr(probe, "launch", build_raiser("Failed to find C compiler"))
    describe_devices()
    (_, gpu), (warning,) = json.loads(capsys.readouterr().out)
    assert "triton" not in gpu["backends"]
    assert "gcc python3-dev" in warning


def test_doctor_reports_step_time_for_gpu(monkeypatch, capsys):
    def time_training_step(home, device):
        describe_step("cpu")
        return json.loads(capsys.readouterr().out)

    monkeypatch.setattr("engine.recipe.resolve_recipe", lambda *_: build_tiny_training(max_voxels=100).recipe)
    monkeypatch.setattr(doctor, "survey_devices", lambda _: DeviceSurvey([CPU, GPU], []))
    monkeypatch.setattr(doctor, "time_training_step", time_training_step)
    assert "A DGUIL step takes" in doctor.CHECKS["devices"].run(None)


def test_cpu_worker_accepts_long_paper_run_only_with_device_cpu():
    def find_unmet_requirement(worker_device, scan_count=19_130, **compute):
        training = Training(
            method="dguil", options={}, preset="paper", recipe=resolve_recipe("paper", scan_count), seed=0
        )
        source = SplitRef(dataset="streets", kind="streets", path="", split="train", label_map="streets")
        spec = TrainSpec(
            training=training, source=source, source_scans=scan_count, targets=(), compute=Compute(**compute)
        )
        capabilities = Capabilities(device=worker_device, methods=("dguil",), folders=(), missing_models={})
        return capabilities.find_unmet_requirement(get_requirements(spec))

    assert "--device cpu" in find_unmet_requirement(CPU)
    assert not (
        find_unmet_requirement(GPU)
        or find_unmet_requirement(CPU, device="cpu")
        or find_unmet_requirement(CPU, scan_count=8)
    )
