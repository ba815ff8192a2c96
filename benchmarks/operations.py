"""Count what the host sends to a GPU, without one. Usage: python -m benchmarks.operations [--list]

The Triton backend runs on CPU tensors with its launches left out, so the results are garbage and the counts exact.
An operation is a Triton launch or a call that reaches torch's dispatcher, other than a view or an allocation. A sort
counts once, though it is several kernels. A wait is an operation that is known to make the host wait on CUDA.
Copies to the device are counted, and they do not wait.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from triton.runtime.jit import KernelInterface

from engine.datasets import open_dataset
from engine.models.network import NetworkSegmenter
from engine.models.segmenter import segment_scans
from engine.networks.runtime import Runtime
from engine.recipe import resolve_recipe
from engine.sparse.triton_backend import TritonBackend
from engine.training.step_timing import build_benchmark_trainer

# The counts do not depend on the number of voxels.
RECIPE_OVERRIDES = {"max_voxels": 500, "voxel_size": 1.0, "batch_size": 1}
ALLOCATION_OPERATIONS = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_unsafe_view",
    "lift_fresh",
}
SYNCHRONIZING_OPERATIONS = {
    "_local_scalar_dense",
    "_unique2",
    "unique_consecutive",
    "nonzero",
    "masked_select",
    "bincount",
    "equal",
}


@dataclass
class OperationCounter(TorchDispatchMode):
    """Counts Triton launches and torch calls by name, and the host's waits, while it is entered."""

    launches: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    wait_count: int = 0

    def __post_init__(self) -> None:
        super().__init__()

    @property
    def operation_count(self) -> int:
        return self.launches.total() + self.calls.total()

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.overloadpacket.__name__
        result = function(*args, **(kwargs or {}))
        if not (function.is_view or name in ALLOCATION_OPERATIONS or function.namespace != "aten"):
            self.calls[name] += 1
            is_mask_indexing = name.startswith("index") and isinstance(args[1], list) and any(map(_is_mask, args[1]))
            self.wait_count += name in SYNCHRONIZING_OPERATIONS or is_mask_indexing
        return result


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype == torch.bool


@contextmanager
def _mock_gpu(counter: OperationCounter) -> Iterator[None]:
    def build_launcher(kernel: Any, grid: Any) -> Callable[..., None]:
        if hasattr(kernel, "configs"):  # the autotuner, with its one candidate
            kernel.best_config = kernel.configs[0]
            kernel = kernel.fn
        return lambda *_, **__: counter.launches.update([kernel.fn.__name__])

    def copy_to_device(_: Runtime, array: Any) -> Tensor:
        counter.calls["copy to the device"] += 1
        return torch.as_tensor(array)

    def copy_to_host(tensor: Tensor) -> Tensor:
        counter.calls["copy to the host"] += 1
        counter.wait_count += 1
        tensor.detach().numpy().fill(0)
        return tensor

    with ExitStack() as stack:
        stack.enter_context(patch.object(KernelInterface, "__getitem__", build_launcher))
        stack.enter_context(patch.object(Runtime, "_to_device", copy_to_device))
        stack.enter_context(patch.object(Tensor, "cpu", copy_to_host))
        stack.enter_context(patch("engine.sparse.gpu.tuning.get_compute_capability", lambda: None))
        yield


def count_operations(operation: Callable[[], object]) -> OperationCounter:
    """Call `operation` twice and return the counts of the second call, since the first also initialises state."""
    for counter in (OperationCounter(), OperationCounter()):
        with _mock_gpu(counter), counter:
            operation()
    return counter


def _build_runtime(dtype: torch.dtype) -> Runtime:
    return Runtime(torch.device("cpu"), "triton", TritonBackend(), dtype)


def count_step_operations() -> OperationCounter:
    """Return the counts of one DGUIL training step."""
    trainer, views = build_benchmark_trainer(
        _build_runtime(torch.bfloat16), resolve_recipe("paper", 1, RECIPE_OVERRIDES)
    )
    return count_operations(lambda: trainer.take_step(views))


def count_inference_operations(scan_count: int) -> OperationCounter:
    """Return the counts of segmenting `scan_count` scans."""
    trainer = build_benchmark_trainer(_build_runtime(torch.float32), resolve_recipe("paper", 1, RECIPE_OVERRIDES))[0]
    segmenter = NetworkSegmenter(trainer.net.eval(), trainer.training, trainer.runtime)
    scan = open_dataset("streets", "")["val"][0].read()
    return count_operations(lambda: list(segment_scans(segmenter, range(scan_count), lambda _: ("a scan", scan))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", action="store_true", help="show each kind of operation")
    show_kinds = parser.parse_args().list
    counters = {
        "A DGUIL step": count_step_operations(),
        "One evaluated scan": count_inference_operations(1),
        "Four scans": count_inference_operations(4),
    }
    for name, counter in counters.items():
        launch_count = counter.launches.total()
        print(f"{name}: {counter.operation_count} operations ({launch_count} of Triton's), {counter.wait_count} waits")
        if show_kinds:
            counts_by_kind = (counter.launches + counter.calls).most_common()
            print("  " + ", ".join(f"{kind} {count}" for kind, count in counts_by_kind))


if __name__ == "__main__":
    main()
