"""The work that is timed, the same for every engine: from voxel keys to logits, kernel maps included."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from engine.classes import SEMANTIC_KITTI
from engine.networks.inputs import Batch, Voxels
from engine.networks.minkunet import MinkUNet
from engine.recipe import resolve_recipe
from engine.sparse.backend import Backend

RECIPE = resolve_recipe("paper", 1)
PARAMETER_COUNT = 5_435_235  # of every engine's network


class SquallNet(nn.Module):
    """Squall's MinkUNet, with the same call signature as `PeerNet`."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.net = MinkUNet(0.5, 4)

    def forward(self, keys: Tensor, features: Tensor) -> Tensor:
        return self.net(Batch(keys, features, keys, features, self.backend.build_maps(keys), RECIPE))


class Workload:
    """Inference and training of `net` on one fixed batch with random labels."""

    def __init__(self, net: nn.Module, voxels: Voxels, device: str, dtype: torch.dtype) -> None:
        assert sum(parameter.numel() for parameter in net.parameters()) == PARAMETER_COUNT
        self.net = net.to(device)
        self.autocast = torch.autocast(device, dtype, enabled=dtype != torch.float32)
        self.inputs = [torch.as_tensor(array, device=device) for array in (voxels.keys, voxels.features)]
        self.labels = torch.randint(len(SEMANTIC_KITTI), (len(voxels.keys),), device=device)
        self.optimiser = torch.optim.SGD(net.parameters(), 0.01, 0.9, fused=True)

    def run_inference(self) -> None:
        with torch.no_grad(), self.autocast:
            self.net.eval()(*self.inputs)

    def run_training_step(self) -> None:
        with self.autocast:
            loss = nn.functional.cross_entropy(self.net.train()(*self.inputs), self.labels)
        loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()


def measure_device_seconds(operation: Callable[[], object]) -> float:
    """Return the seconds of one call of `operation`, including the GPU work that it queued."""
    start_time = time.perf_counter()
    operation()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def measure_median_seconds(operation: Callable[[], object], repeat_count: int) -> float:
    """Return the median seconds of `repeat_count` calls of `operation`, after one warm-up call."""
    measure_device_seconds(operation)
    return statistics.median(measure_device_seconds(operation) for _ in range(repeat_count))
