"""Voxels, kernel maps and sparse convolution. Each backend has its own module and an entry in `BACKENDS`."""

from typing import NamedTuple


class BackendEntry(NamedTuple):
    """What can be known about a backend without importing it."""

    class_path: str  # "module:Class", imported only when the backend is selected
    devices: tuple[str, ...]  # torch device types
    required_module: str
    install_hint: str = ""  # shown when `required_module` is missing


# In order of preference.
BACKENDS = {
    "numba": BackendEntry("engine.sparse.numba_backend:NumbaBackend", ("cpu",), "numba"),
    "triton": BackendEntry(
        "engine.sparse.triton_backend:TritonBackend", ("cuda",), "triton", "It comes with CUDA builds of torch."
    ),
    "torch": BackendEntry("engine.sparse.torch_backend:TorchBackend", ("cpu", "cuda"), "torch"),
    "minkowski": BackendEntry(
        "engine.sparse.minkowski_backend:MinkowskiBackend",
        ("cpu",),
        "MinkowskiEngine",
        "Build it with `make minkowski` in Squall's source directory.",
    ),
}
