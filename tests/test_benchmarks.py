import importlib
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BENCHMARK_NAMES = sorted(path.stem for path in ROOT.glob("benchmarks/[!_]*.py"))


@pytest.fixture
def operations():
    """The module `benchmarks.operations`, which needs Triton."""
    pytest.importorskip("triton")
    return importlib.import_module("benchmarks.operations")


@pytest.mark.parametrize("name", BENCHMARK_NAMES)
def test_benchmark_module_imports(name):
    if name in ("gpu", "operations"):
        pytest.importorskip("triton")
    with warnings.catch_warnings():  # benchmarks.peers changes the filters
        assert importlib.import_module(f"benchmarks.{name}").__doc__


@pytest.mark.slow
def test_gpu_benchmark_runs_in_triton_interpreter():
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "benchmarks.gpu", "--smoke-test"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert output.count("Parity with torch") == 2
    assert "DGUIL" in output


def test_training_step_stays_within_operation_budget_and_never_waits(operations):
    counter = operations.count_step_operations()
    assert counter.wait_count == 0
    assert counter.operation_count <= 800


def test_inference_stays_within_operation_budget_for_one_and_four_scans(operations):
    operation_count = operations.count_inference_operations(1).operation_count
    assert operation_count <= 150
    assert operations.count_inference_operations(4).operation_count == operation_count
