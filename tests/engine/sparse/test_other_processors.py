"""Kernels for hardware that the test machine may not have."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
TEST_DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize("compute_capability", [75, 80, 90])
def test_triton_kernels_compile_for_compute_capability(compute_capability):
    pytest.importorskip("triton")
    command = [sys.executable, TEST_DIRECTORY / "compile_triton.py", str(compute_capability)]
    kernel_names = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"}, text=True).split()
    expected_names = {"find_sources", "perturb", "convolve", "compute_weight_gradient", "fill_affine", "compute_dz"}
    assert expected_names <= set(kernel_names)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize(("cpu_name", "cpu_features"), [("haswell", "+sse2,+avx,+avx2,+fma"), ("x86-64", "+sse2")])
def test_numba_kernels_match_dense_with_narrower_vectors(cpu_name, cpu_features):
    """SSE2 has four lanes, as NEON does."""
    command = [sys.executable, "-m", "pytest", "-q", TEST_DIRECTORY / "test_convolution.py", "-k", "numba"]
    environment = os.environ | {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CPU_FEATURES": cpu_features}
    assert subprocess.run(command, env=environment).returncode == 0
