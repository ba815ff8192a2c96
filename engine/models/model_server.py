"""Runs a user's model file, in the user's own interpreter. It needs only NumPy and Python 3.8.

Usage: python model_server.py FILE SOCKET
A message is a line of JSON, and then the bytes of the array that it describes.
"""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import signal
import socket
import sys
import traceback
from importlib import machinery
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, Callable

SQUALL_PACKAGES = ("app", "db", "engine", "squall", "workers")


class Channel:
    """Sends and receives arrays and error messages over a socket."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.reader = connection.makefile("rb")

    def send(self, array: Any = None, error: str = "") -> None:
        """Send `array`, or the text `error` if it is None."""
        if array is None:
            return self.connection.sendall(json.dumps({"error": error}).encode() + b"\n")
        is_transposed = array.ndim == 2 and array.flags.f_contiguous  # scores often are, and copying them is slow
        data = array.T if is_transposed else array
        header = {"dtype": data.dtype.str, "shape": data.shape, "transposed": is_transposed}
        self.connection.sendall(json.dumps(header).encode() + b"\n")
        return self.connection.sendall(data.ravel().view("u1").data)

    def receive(self) -> Any:
        """Return an array, or the text of an error. Raises EOFError if the other end has closed."""
        import numpy as np

        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        header = json.loads(line)
        if "error" in header:
            return header["error"]
        array = np.empty(header["shape"], header["dtype"])
        if self.reader.readinto(array.reshape(-1).view("u1").data) != array.nbytes:
            raise EOFError
        return array.T if header["transposed"] else array


def to_numeric_array(output: Any) -> Any:
    """Return what `segment` returned as a NumPy array. Raises TypeError unless it is one numeric array or tensor."""
    import numpy as np

    if hasattr(output, "detach"):  # a torch tensor, on any device and in any precision
        output = output.detach().cpu()
        output = output.float() if output.is_floating_point() else output
    array = np.asarray(output) if not isinstance(output, (tuple, dict)) else None
    if array is None or array.dtype.kind not in "iuf":
        description = type(output).__name__ if array is None or not array.ndim else f"{array.dtype} values"
        raise TypeError(f"segment() must return one array of class numbers or of scores, not {description}")
    return array


def format_user_traceback(error: BaseException) -> str:
    """Return a summary line and the traceback, without the frames of Squall and of the import system."""
    report = traceback.TracebackException.from_exception(error)
    hidden_prefixes = (str(Path(__file__).parent), "<frozen")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(hidden_prefixes)]
    summary = f"{type(error).__name__}: {error}".splitlines()[0]
    return f"{summary}\n{''.join(report.format()).rstrip()}" if report.stack or report.__cause__ else summary


class _SquallPackageMask:
    """An import finder that skips Squall's packages, which in its interpreter would shadow the user's own."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> ModuleSpec | None:
        if name not in SQUALL_PACKAGES:
            return None
        search_path = [entry for entry in sys.path if not Path(entry, "engine/models/model_server.py").is_file()]
        spec = PathFinder.find_spec(name, search_path)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


class _UncachedLoader(SourceFileLoader):
    """Ignores __pycache__, which misses an edit that keeps a file's size and its modification time in seconds."""

    def path_stats(self, path: str) -> Any:
        raise OSError("bytecode caching is disabled")


def _disable_bytecode_cache(model_directory: Path) -> None:
    """Compile the modules under `model_directory` from their source, except installed packages."""

    def create_finder(directory: str) -> FileFinder:
        path = Path(directory)
        if model_directory not in (path, *path.parents) or "site-packages" in path.parts or not path.is_dir():
            raise ImportError
        return FileFinder(
            directory,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_UncachedLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, create_finder)


def _import_segment_function(path: Path) -> Callable[[Any], Any]:
    name = "user_model" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path, loader=_UncachedLoader(name, str(path)))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    if not callable(getattr(module, "segment", None)):
        raise AttributeError(f"{path.name} defines no function segment(points)")
    return module.segment


def main() -> None:
    """Serve requests until the socket closes. The model is imported on the first request."""
    path = Path(sys.argv[1])
    channel = Channel(socket.socket(fileno=int(sys.argv[2])))
    channel.connection.set_inheritable(False)  # a child of the model would keep it open after a crash
    sys.argv[:] = [str(path)]
    sys.path[0] = str(path.parent)
    sys.meta_path.insert(0, _SquallPackageMask)
    _disable_bytecode_cache(path.parent)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # after a timeout: print the stack, then terminate
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    segment = None
    while True:
        try:
            points = channel.receive()
        except (EOFError, OSError):  # the parent process has closed the socket
            return
        try:
            segment = segment or _import_segment_function(path)
            channel.send(to_numeric_array(segment(points)))
        except (Exception, SystemExit) as error:
            channel.send(error=format_user_traceback(error))


if __name__ == "__main__":
    main()
