"""Selection and verification of the device, backend and precision that a network runs with."""

import copy
import logging
import pkgutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch

from engine.common.cores import count_cores_per_slot
from engine.common.errors import SquallError
from engine.networks.backbone import Backbone, prediction_mode
from engine.networks.compute import Compute
from engine.networks.gpu_checks import COMPILER_HINT, get_gpu_error, is_pre_ampere, summarize_exception
from engine.networks.inputs import Batch, Voxels
from engine.networks.parity import ParityError, check_parity
from engine.recipe import Recipe
from engine.sparse import BACKENDS
from engine.sparse.backend import Backend
from engine.sparse.torch_backend import TorchBackend

MAX_LOADER_COUNT = 6  # a DGUIL batch takes about 0.1 s of one core, so four loaders keep up with a step of 30 ms


@dataclass
class Runtime:
    """A device, a sparse convolution backend and a precision. `start_runtime` selects them."""

    device: torch.device
    backend_name: str
    backend: Backend
    dtype: torch.dtype
    is_verified: bool = True
    log: Callable[[str], None] = logging.warning
    is_backend_explicit: bool = False  # the user chose the backend, so there is no fallback to another

    def __str__(self) -> str:
        device_name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        return f"{device_name}, {self.backend_name} backend, {str(self.dtype).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        """Return the autocast context for `dtype`, which is disabled for float32."""
        is_mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if is_mixed else None, enabled=is_mixed)

    def build_batch(self, voxels: Voxels, recipe: Recipe, backend: Backend | None = None) -> Batch:
        """Copy `voxels` to the device and build their kernel maps, with `backend` in place of this runtime's."""
        backend = backend or self.backend
        keys, features, labels, points = map(self._to_device, voxels[:4])
        levels = voxels.with_levels().levels if backend.uses_precomputed_levels else None
        if levels:
            device_levels = levels._replace(keys=self._to_device(levels.keys), starts=self._to_device(levels.starts))
            maps = backend.build_maps_from_levels(device_levels)
        else:
            maps = backend.build_maps(keys)
        return Batch(keys, features, labels.long(), points, maps, recipe)

    def _to_device(self, array: Any) -> torch.Tensor:
        """Copy through pinned memory, since a copy from pageable memory may block until the device is idle."""
        tensor = torch.as_tensor(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def get_validation_runtime(self) -> "Runtime":
        """Return a float32 copy for a GPU, as in evaluation. A CPU keeps the faster precision that it trains in."""
        return self if self.device.type == "cpu" else replace(self, dtype=torch.float32)

    def verify_once(
        self, net: Backbone, voxels: Voxels, recipe: Recipe, extra_check: Callable[["Runtime"], object] | None = None
    ) -> None:
        """On the first call, compare the backend with the torch backend, since GPUs and their compilers differ.

        `extra_check` tests further kernels, and fails by raising. If a check fails, or torch is faster on an old GPU,
        this switches to the torch backend. If the user chose the backend, a failed check raises SquallError instead.
        """
        if self.is_verified:
            return
        try:
            self.check(net, voxels, recipe)
            if extra_check:
                extra_check(self)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a ParityError, or a compilation failure of any type
            failure = f"The {self.backend_name} backend failed its check ({summarize_exception(error)})"
            hint = f" {COMPILER_HINT}" if self.backend_name == "triton" and not isinstance(error, ParityError) else ""
            if self.is_backend_explicit:
                raise SquallError(f"{failure}.{hint} Use --backend torch instead, which is slower.") from error
            self._fall_back_to_torch(f"{failure}, so the torch backend is used, which is several times slower.{hint}")
        else:
            if is_pre_ampere(self.device) and not self.is_backend_explicit:
                backend_seconds = self._measure_pass_seconds(net, voxels, recipe, self.backend)
                torch_seconds = self._measure_pass_seconds(net, voxels, recipe, TorchBackend())
                if torch_seconds < backend_seconds:
                    speedup = backend_seconds / torch_seconds
                    self._fall_back_to_torch(f"The torch backend is used: it is {speedup:.1f}x as fast on this GPU.")
        self.is_verified = True

    def check(self, net: Backbone, voxels: Voxels, recipe: Recipe) -> float:
        """Return the largest relative error against the torch backend. Raises ParityError if it is too large.

        A network in training mode is also checked as it will be validated: in eval mode and float32.
        """
        reference = self.build_batch(voxels, recipe, TorchBackend())
        maps = self.build_batch(voxels, recipe).maps
        with self.autocast():
            error = check_parity(net, reference, maps)
        if not net.training:
            return error
        with prediction_mode(net):
            return max(error, check_parity(net, reference, maps))

    def _fall_back_to_torch(self, reason: str) -> None:
        self.log(reason)
        self.backend_name = "torch"
        self.backend = TorchBackend()

    def _measure_pass_seconds(self, net: Backbone, voxels: Voxels, recipe: Recipe, backend: Backend) -> float:
        """Time the second of two passes, since the first may compile kernels."""
        net = copy.deepcopy(net)
        for _ in range(2):
            start_time = time.perf_counter()
            with self.autocast():
                logit_sum = net(self.build_batch(voxels, recipe, backend)).sum()
            if logit_sum.requires_grad:
                logit_sum.backward()
            logit_sum.item()  # synchronises with the device
        return time.perf_counter() - start_time


def start_runtime(compute: Compute, training: bool, log: Callable[[str], None] = logging.warning) -> Runtime:
    """Resolve each "auto" in `compute`, for training or for inference.

    Raises SquallError if the requested device is unusable, or the backend is not installed or needs another device.
    """
    is_backend_explicit = compute.backend != "auto"
    candidates = {compute.backend: BACKENDS[compute.backend]} if is_backend_explicit else BACKENDS
    device_types = {device_type for entry in candidates.values() for device_type in entry.devices}
    device = _select_device(compute.device, device_types, log)
    compatible_names = [name for name, entry in candidates.items() if device.type in entry.devices]
    if not compatible_names:
        required_types = " or ".join(BACKENDS[compute.backend].devices)
        raise SquallError(f"The {compute.backend} backend needs a {required_types} device, and this is {device.type}.")
    backend_name = next((name for name in compatible_names if find_spec(BACKENDS[name].required_module)), None)
    if backend_name is None:
        missing_backend = BACKENDS[compatible_names[0]]
        raise SquallError(f"{missing_backend.required_module} is not installed. {missing_backend.install_hint}")
    backend = pkgutil.resolve_name(BACKENDS[backend_name].class_path)()
    is_mixed = compute.precision == "mixed" or (compute.precision == "auto" and training)
    dtype = backend.get_half_dtype(device) if is_mixed else torch.float32
    is_verified = device.type == "cpu" or backend_name == "torch"
    return Runtime(device, backend_name, backend, dtype, is_verified, log, is_backend_explicit)


def get_loader_count(device: torch.device) -> int:
    """Return how many processes or threads should prepare input. It is 0 for a CPU, whose cores all run the network."""
    return 0 if device.type == "cpu" else max(1, min(MAX_LOADER_COUNT, count_cores_per_slot() - 1))


def _select_device(name: str, supported_types: set[str], log: Callable[[str], None]) -> torch.device:
    if name == "cpu" or (name == "auto" and "cuda" not in supported_types):
        return torch.device("cpu")
    gpu_count = torch.cuda.device_count()
    if name == "auto":
        errors = []
        for index in range(gpu_count):
            error = get_gpu_error(index)
            if not error:
                return _activate_gpu(index)
            errors.append(error)
        if errors:
            log(f"The CPU is used. {errors[0]}")
        return torch.device("cpu")
    index = torch.device(name).index or 0
    if index >= gpu_count:
        raise SquallError(f"torch sees {gpu_count} GPUs, so there is no {name}. Use --device cpu.")
    if error := get_gpu_error(index):
        raise SquallError(error)
    return _activate_gpu(index)


def _activate_gpu(index: int) -> torch.device:
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
