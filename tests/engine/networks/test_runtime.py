import sys
from types import SimpleNamespace

import pytest
import torch

from engine.common.errors import SquallError
from engine.models.checkpoint import build_network
from engine.models.network import NetworkSegmenter
from engine.networks.compute import Compute
from engine.networks.runtime import Runtime, start_runtime
from engine.sparse.numba_backend import NumbaBackend
from engine.training.trainer import Trainer
from tests.support.runs import build_tiny_training
from tests.support.scans import make_synthetic_scan


class WrongOutput(NumbaBackend):
    def multiply_with_moments(self, x, weight, pairs):
        return super().multiply_with_moments(x, weight.flip(0), pairs)


class WrongInputGradient(NumbaBackend):
    def multiply(self, x, weight, pairs, mirror=False):
        return super().multiply(x, weight, pairs)


class WrongWeightGradient(NumbaBackend):
    def compute_weight_gradient(self, x, dy, pairs):
        return super().compute_weight_gradient(x, dy, pairs) * 1.2


class WrongRow(NumbaBackend):
    def multiply(self, x, weight, pairs, mirror=False):
        y = super().multiply(x, weight, pairs, mirror)
        y[y.norm(dim=1).argsort()[len(y) * 3 // 4]] *= 0.955  # too little to move the whole norm
        return y


class WrongAtInference(NumbaBackend):
    def multiply_with_epilogue(self, x, weight, pairs, epilogue):
        return super().multiply_with_epilogue(x, weight.flip(0), pairs, epilogue)


class WrongUncertainty(NumbaBackend):
    fuses_uncertainty = True

    def draw_uncertainty_noise(self, x, seed):
        return torch.ones(2, *x.shape)

    def apply_fused_uncertainty(self, x, seed, epsilon):
        return x.clone()


class DoesNotCompile(NumbaBackend):
    def build_neighbour_pairs(self, keys):
        raise RuntimeError("no compiler")


def train_one_step(runtime):
    trainer = Trainer(build_tiny_training(), runtime)
    trainer.take_step(
        [NetworkSegmenter(trainer.net, trainer.training, runtime).voxelise_scan(make_synthetic_scan())[0]]
    )
    return trainer.net.state_dict()


def build_unverified_runtime(backend, dtype, log_messages):
    return Runtime(torch.device("cpu"), "new", backend, dtype, is_verified=False, log=log_messages.append)


@pytest.mark.parametrize("dtype", [torch.float32, NumbaBackend().get_half_dtype(torch.device("cpu"))])
def test_verification_keeps_correct_backend_and_does_not_affect_weights(dtype):
    log_messages = []
    verified_weights = train_one_step(build_unverified_runtime(NumbaBackend(), dtype, log_messages))
    assert log_messages == []
    torch.testing.assert_close(
        verified_weights, train_one_step(Runtime(torch.device("cpu"), "new", NumbaBackend(), dtype))
    )


@pytest.mark.parametrize(
    ("backend", "cause"),
    [
        (WrongOutput, "output of stem.0"),
        (WrongInputGradient, "input gradient"),
        (WrongWeightGradient, "weight gradient"),
        (WrongRow, "a row of the input gradient"),
        (WrongAtInference, "output of stem.0"),
        (WrongUncertainty, "output of PUM"),
        (DoesNotCompile, "no compiler"),
    ],
)
def test_verification_falls_back_to_torch_for_wrong_backend(backend, cause):
    log_messages = []
    runtime = build_unverified_runtime(backend(), torch.float32, log_messages)
    train_one_step(runtime)
    assert cause in log_messages[0] and "torch backend" in str(runtime)


def test_verification_raises_for_explicit_backend():
    with pytest.raises(SquallError, match=r"no compiler.*python3-dev"):
        train_one_step(
            Runtime(torch.device("cpu"), "triton", DoesNotCompile(), torch.float32, False, is_backend_explicit=True)
        )


def test_verification_selects_faster_backend_on_pre_ampere_gpu(monkeypatch):
    class Slow(NumbaBackend):
        def build_maps(self, *arguments):
            clock[0] += 10
            return super().build_maps(*arguments)

    def advance_clock():
        clock[0] += 1
        return clock[0]

    clock = [0]
    log_messages = []
    monkeypatch.setattr("engine.networks.runtime.is_pre_ampere", lambda _: True)
    monkeypatch.setattr("engine.networks.runtime.time", SimpleNamespace(perf_counter=advance_clock))
    runtime = build_unverified_runtime(Slow(), torch.float32, log_messages)
    train_one_step(runtime)
    assert "11.0x as fast" in log_messages[0] and runtime.backend_name == "torch"


def test_minkowski_backend_matches_numba_on_same_weights():
    pytest.importorskip("MinkowskiEngine", reason="`make minkowski` builds it")
    runtimes = [
        start_runtime(Compute(device="cpu", backend=name, precision="fp32"), True) for name in ("minkowski", "numba")
    ]
    runtimes[0].is_verified = False
    net = build_network(build_tiny_training().recipe)
    net.load_state_dict(train_one_step(runtimes[0]))
    assert runtimes[0].backend_name == "minkowski"
    actual, expected = (
        NetworkSegmenter(net, build_tiny_training(), runtime)(make_synthetic_scan(1)) for runtime in runtimes
    )
    torch.testing.assert_close(actual.confidence, expected.confidence)


def test_start_runtime_gives_install_hint_for_missing_backend(monkeypatch):
    monkeypatch.setitem(sys.modules, "MinkowskiEngine", None)
    with pytest.raises(SquallError, match="make minkowski"):
        start_runtime(Compute(backend="minkowski"), True)
