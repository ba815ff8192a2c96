"""Features that only the Triton backend has, run in Triton's interpreter."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import kstest, truncnorm

from engine.sparse.keys import MAX_CELL, SCAN_SHIFT, pack
from engine.sparse.levels import TILE_ROWS, find_levels, stack_levels
from engine.sparse.torch_backend import TorchBackend
from engine.training.uncertainty_parity import check_uncertainty

triton = pytest.importorskip("triton")
from engine.sparse.gpu import maps, products, tuning  # noqa: E402
from engine.sparse.triton_backend import TritonBackend  # noqa: E402

# One scan at each end of the axes.
KEYS_BY_SCAN = [
    np.unique(pack(*np.random.default_rng(seed).integers(min_cell, min_cell + 9, (3, 70))))
    for seed, min_cell in enumerate((0, MAX_CELL - 8))
]
BATCH_KEYS = np.concatenate([keys | scan_index << SCAN_SHIFT for scan_index, keys in enumerate(KEYS_BY_SCAN)])


def test_stack_levels_matches_find_levels_of_batch():
    stacked_levels = stack_levels([find_levels(keys) for keys in KEYS_BY_SCAN])
    for actual, expected in zip(stacked_levels, find_levels(BATCH_KEYS), strict=True):
        np.testing.assert_array_equal(actual, expected)


def assert_lists_match_flags(lists, lengths, flags):
    actual = [row[:length].tolist() for row, length in zip(lists, lengths, strict=True)]
    assert actual == [row.nonzero()[:, 0].tolist() for row in flags]


def assert_same_pairs(actual, expected):
    assert actual.row_count == expected.row_count
    for table_row, (sources, targets) in zip(actual.sources, expected.by_offset, strict=True):
        actual_pairs = torch.stack([table_row, actual.targets], 1)[table_row >= 0]
        assert sorted(actual_pairs.tolist()) == sorted(torch.stack([sources, targets], 1).tolist())
    usage_flags = (actual.sources >= 0).unflatten(1, (-1, TILE_ROWS)).any(2)  # (kernel offsets, tiles)
    assert_lists_match_flags(actual.offsets_by_tile, actual.offset_counts, usage_flags.T)
    assert_lists_match_flags(actual.tiles_by_offset, actual.tile_counts, usage_flags)


def test_build_maps_matches_torch_backend_on_every_level(monkeypatch):
    monkeypatch.setattr(maps, "_BLOCK_TILES", triton.language.constexpr(2))
    actual_maps = vars(TritonBackend().build_maps(torch.from_numpy(BATCH_KEYS)))
    expected_maps = vars(TorchBackend().build_maps(torch.from_numpy(BATCH_KEYS)))
    for map_type in actual_maps:
        for actual, expected in zip(actual_maps[map_type], expected_maps[map_type], strict=True):
            assert_same_pairs(actual.pairs, expected.pairs)


@pytest.mark.parametrize(
    ("dtype", "row_count", "channel_count", "max_error"),
    [(torch.float32, 70, 48, 1e-5), (torch.float32, 3, 2, 1e-4), (torch.float16, 70, 32, 1e-3)],
)
def test_fused_uncertainty_matches_plain_torch(dtype, row_count, channel_count, max_error):
    assert check_uncertainty(TritonBackend(), torch.device("cpu"), dtype, row_count, channel_count) < max_error


def test_fused_uncertainty_is_finite_for_one_channel():
    assert check_uncertainty(TritonBackend(), torch.device("cpu"), torch.float32, 70, 1) < 1e-3


def test_uncertainty_noise_is_independent_truncated_normal():
    x = torch.empty(64, 128)
    noise = torch.cat([TritonBackend().draw_uncertainty_noise(x, torch.tensor([seed])) for seed in (1, 2)])
    assert kstest(noise.flatten(), truncnorm(-2, 2).cdf).pvalue > 0.01
    assert (noise.flatten(1).corrcoef() - torch.eye(4)).abs().max() < 0.05


def test_cache_weight_casts_caches_only_inside_context():
    backend = TritonBackend()
    weight = torch.nn.Parameter(torch.ones(2))
    with torch.autocast("cpu", torch.float16), backend.cache_weight_casts([weight]):
        assert backend.cast_weight(weight, torch.float16) is backend.cast_weight(weight, torch.float16)
        assert backend.cast_weight(weight, torch.float16).tolist() == [1, 1]
    weight.data += 1
    assert backend.cast_weight(weight, torch.float16).tolist() == [2, 2]


@pytest.mark.parametrize("candidate", tuning.list_convolve_configs(tuning.LayerShape(1, 48, 96, 2), 80))
def test_autotuned_convolve_selects_fastest_config_once_and_is_correct(monkeypatch, candidate):
    backend = TritonBackend()
    x = torch.randn(40, 48).half()
    weight = torch.randn(1, 48, 96).half()
    pairs = backend.build_maps(torch.arange(40)).pointwise[0].pairs
    timings = []

    def benchmark(launch, quantiles):
        """Report each config as faster than the one before it."""
        launch()
        timings.append(-len(timings))
        return timings[-1:]

    monkeypatch.setattr(tuning, "get_compute_capability", lambda: 80)
    driver = SimpleNamespace(active=SimpleNamespace(get_benchmarker=lambda: benchmark))
    monkeypatch.setattr("triton.runtime.autotuner.driver", driver)
    kernel = tuning.AutotunedKernel(products.convolve, lambda *_: [tuning.BlockConfig(16, 16), candidate])
    monkeypatch.setattr("engine.sparse.triton_backend._CONVOLVE", kernel)
    for _ in range(2):
        torch.testing.assert_close(backend.multiply(x, weight, pairs), x @ weight[0], atol=0.02, rtol=0.01)
    assert len(timings) == 2
    assert list(kernel._best_configs.values()) == [candidate]
