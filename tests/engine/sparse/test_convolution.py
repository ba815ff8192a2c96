"""Every backend against torch's dense convolutions: outputs and both gradients."""

import copy
import pkgutil

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import conv3d, conv_transpose3d

from engine.sparse import BACKENDS
from engine.sparse.keys import SCAN_SHIFT, get_parent_keys, unpack
from engine.sparse.voxels import voxelise

GRID_SIZE = 10
# The scan count, and the point count of each scan.
CLOUDS = {"one voxel": (1, 1), "negative coordinates": (1, 200), "batch": (3, 400)}
OFFSET_COUNTS = {"same": 27, "pointwise": 1, "down": 8, "up": 8}


@pytest.fixture(params=BACKENDS)
def backend(request):
    entry = BACKENDS[request.param]
    pytest.importorskip(entry.required_module, reason=entry.install_hint)
    torch.manual_seed(0)
    return pkgutil.resolve_name(entry.class_path)()


def make_keys(cloud_name):
    scan_count, point_count = CLOUDS[cloud_name]
    rng = np.random.default_rng(0)
    scans = [rng.uniform(-4.4, 4.4, (point_count, 3)).astype(np.float32) for _ in range(scan_count)]
    keys_by_scan = [voxelise(xyz, 1).keys | scan_index << SCAN_SHIFT for scan_index, xyz in enumerate(scans)]
    return torch.from_numpy(np.concatenate(keys_by_scan))


def convolve_dense(map_type, x, weight, input_keys, output_keys):
    size = GRID_SIZE // 2 if map_type == "up" else GRID_SIZE
    grid = x.new_zeros(3, size, size, size, x.shape[1]).index_put(unpack(input_keys), x).permute(0, 4, 1, 2, 3)
    if map_type == "same":  # x runs fastest in the kernel offsets
        y = conv3d(grid, weight.unflatten(0, (3, 3, 3)).permute(4, 3, 2, 1, 0), padding=1)
    elif map_type == "pointwise":
        y = conv3d(grid, weight[0].T[..., None, None, None])
    elif map_type == "down":  # z runs fastest in the kernel offsets
        y = conv3d(grid, weight.unflatten(0, (2, 2, 2)).permute(4, 3, 0, 1, 2), stride=2)
    else:
        y = conv_transpose3d(grid, weight.unflatten(0, (2, 2, 2)).permute(3, 4, 0, 1, 2), stride=2)
    return y.permute(0, 2, 3, 4, 1)[unpack(output_keys)]


def assert_outputs_and_gradients_close(actual_y, expected_y, actual_inputs, expected_inputs, tolerance):
    dy = torch.randn(expected_y.shape)
    actual_tensors = (actual_y, *torch.autograd.grad(actual_y, actual_inputs, dy))
    expected_tensors = (expected_y, *torch.autograd.grad(expected_y, expected_inputs, dy))
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert actual.shape == expected.shape
        assert (actual - expected).norm() <= tolerance * expected.norm()


def assert_matches_dense(backend, map_type, cloud_name, channel_counts, tolerance=1e-5, dtype=torch.float32):
    fine_keys = make_keys(cloud_name)
    coarse_keys = get_parent_keys(fine_keys).unique()
    input_keys = coarse_keys if map_type == "up" else fine_keys
    output_keys = coarse_keys if map_type == "down" else fine_keys
    x = torch.randn(len(input_keys), channel_counts[0], requires_grad=True)
    weight = torch.randn(OFFSET_COUNTS[map_type], *channel_counts, requires_grad=True)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        actual = backend.convolve(x, weight, getattr(backend.build_maps(fine_keys), map_type)[0])
    assert actual.dtype == dtype
    expected = convolve_dense(map_type, x, weight, input_keys, output_keys)
    assert_outputs_and_gradients_close(actual.float(), expected, (x, weight), (x, weight), tolerance)


@pytest.mark.parametrize("cloud_name", CLOUDS)
@pytest.mark.parametrize("map_type", OFFSET_COUNTS)
def test_convolve_matches_dense_for_every_map_type(backend, map_type, cloud_name):
    assert_matches_dense(backend, map_type, cloud_name, (16, 32))


@pytest.mark.parametrize("channel_counts", [(1, 1), (4, 16), (7, 19), (9, 48), (50, 64), (33, 80), (96, 128)])
def test_convolve_matches_dense_for_any_channel_count(backend, channel_counts):
    assert_matches_dense(backend, "same", "negative coordinates", channel_counts)


@pytest.mark.parametrize("channel_counts", [(2, 6), (16, 48), (50, 128)])
def test_convolve_matches_dense_in_half_precision(backend, channel_counts):
    # Triton's interpreter has no bfloat16, so only test_other_processors.py covers that, by compiling it.
    is_triton = type(backend).__name__ == "TritonBackend"
    dtype = torch.float16 if is_triton else backend.get_half_dtype(torch.device("cpu"))
    if dtype == torch.float32:
        pytest.skip("this backend has no half precision on this processor")
    assert_matches_dense(backend, "same", "negative coordinates", channel_counts, tolerance=1e-2, dtype=dtype)


@pytest.mark.parametrize(("relu", "has_residual"), [(True, True), (True, False), (False, False)])
@pytest.mark.parametrize("out_channels", [7, 32])
def test_convolve_norm_matches_torch_in_training_and_inference(backend, relu, has_residual, out_channels):
    keys = make_keys("batch")
    x = torch.randn(len(keys), 8, requires_grad=True)
    weight = torch.randn(27, 8, out_channels, requires_grad=True)
    residual = torch.randn(len(keys), out_channels, requires_grad=True)
    norm = nn.BatchNorm1d(out_channels)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    reference_norm = copy.deepcopy(norm)

    def compute_actual_and_expected():
        kernel_map = backend.build_maps(keys).same[0]
        expected = reference_norm(convolve_dense("same", x, weight, keys, keys)) + (residual if has_residual else 0)
        actual = backend.convolve_norm(x, weight, kernel_map, norm, residual if has_residual else None, relu)
        return actual, expected.relu() if relu else expected

    inputs = (x, weight, residual) if has_residual else (x, weight)
    assert_outputs_and_gradients_close(
        *compute_actual_and_expected(), (*inputs, *norm.parameters()), (*inputs, *reference_norm.parameters()), 1e-4
    )
    torch.testing.assert_close(norm.state_dict(), reference_norm.state_dict())
    norm.eval()
    reference_norm.eval()
    with torch.no_grad():
        torch.testing.assert_close(*compute_actual_and_expected(), atol=1e-4, rtol=1e-4)
