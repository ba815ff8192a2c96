"""A Segmenter that runs a user's model file in a child process, which keeps the model loaded between scans."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from engine.classes import ClassSet
from engine.common.errors import ModelError, SquallError
from engine.models import model_server
from engine.models.model import ModelFile
from engine.models.model_output import build_model_input, parse_model_output
from engine.models.segmenter import Prediction, Segmenter
from engine.models.state_check import StateCheck
from engine.scans.scan import Scan

FIRST_SCAN_TIMEOUT_FACTOR = 5  # the first scan also waits for the model's imports and weights
MAX_OUTPUT_LINE_COUNT = 20  # of the process's output, in an error message
_SOCKET_BUFFER_BYTES = 16 << 20


class ProcessSegmenter(Segmenter):
    """The client of `model_server.py`. The caller must `close` it.

    The constructor raises SquallError if the file or its interpreter is missing. A prediction raises ModelError if the
    model raises, crashes, times out or returns invalid output.
    """

    def __init__(self, code: ModelFile, classes: ClassSet) -> None:
        if missing_paths := [path for path in code.paths if not Path(path).is_file()]:
            raise SquallError(
                f"The model needs {missing_paths[0]}, which is missing. If it has moved, use `squall model add` again."
            )
        self.code = code
        self.classes = classes
        self.state_check = StateCheck()
        self._next_timeout_seconds = FIRST_SCAN_TIMEOUT_FACTOR * code.timeout
        self._output_file = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        client_socket, server_socket = socket.socketpair()
        python = code.python or sys.executable
        with server_socket:
            for endpoint in (client_socket, server_socket):
                endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
            self._process = subprocess.Popen(
                [python, model_server.__file__, code.path, str(server_socket.fileno())],
                cwd=Path(code.path).parent,
                env=_build_environment(python),
                pass_fds=[server_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output_file,
                stderr=self._output_file,
            )
        self._channel = model_server.Channel(client_socket)
        # One thread makes all requests, so scans keep their order and each is sent as soon as the last has returned.
        self._request_executor = ThreadPoolExecutor(1)

    @property
    def runs_on(self) -> str:
        return f"{Path(self.code.path).name}, in its own process"

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def __call__(self, scan: Scan) -> Prediction:
        return self.start(scan)()

    def start(self, scan: Scan, with_entropy: bool = False) -> Callable[[], Prediction]:
        future = self._request_executor.submit(self._request_output, build_model_input(scan))
        return lambda: parse_model_output(future.result(), len(scan), self.classes, with_entropy)

    def inspect(self, scan: Scan, draw_count: int = 0) -> Prediction:
        return self.start(scan, with_entropy=True)()

    def close(self) -> None:
        """Kill the process, cancel pending requests, and release the socket and the output file."""
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._channel.connection.shutdown(socket.SHUT_RDWR)
        self._request_executor.shutdown(cancel_futures=True)
        for resource in (self._channel.reader, self._channel.connection, self._output_file):
            resource.close()

    def _request_output(self, points: np.ndarray) -> np.ndarray:
        timeout_seconds = self._next_timeout_seconds
        self._next_timeout_seconds = self.code.timeout
        self._channel.connection.settimeout(timeout_seconds)
        try:
            self._channel.send(points)
            response = self._channel.receive()
        except TimeoutError:
            self._process.send_signal(signal.SIGUSR1)  # it prints its stack and exits
            raise ModelError(
                f"the model gave no answer in {timeout_seconds:g} s. If it is only slow, add it again with a longer "
                f"--timeout.{self._stop_and_read_output()}"
            ) from None
        except (EOFError, OSError):
            output = self._stop_and_read_output()
            exit_code = self._process.returncode
            cause = f"exit code {exit_code}" if exit_code >= 0 else signal.Signals(-exit_code).name
            raise ModelError(f"the model's process died ({cause}).{output}") from None
        self._output_file.truncate(0)  # the output so far cannot explain a later failure
        if isinstance(response, str):
            raise ModelError(f"the model raised {response}")
        return response

    def _stop_and_read_output(self) -> str:
        """Wait up to 2 s for the process, kill it, and return its faulthandler dump or else its last lines."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        self._process.wait()
        self._output_file.seek(0)
        lines = self._output_file.read().decode(errors="replace").splitlines()
        dump_starts = [index for index, line in enumerate(lines) if line.startswith(("Fatal Python", "Current thread"))]
        if dump_starts:
            excerpt = lines[max(dump_starts[0] - 5, 0) : dump_starts[0] + MAX_OUTPUT_LINE_COUNT]
        else:
            excerpt = lines[-MAX_OUTPUT_LINE_COUNT:]
        return "".join(f"\n{line[:300]}" for line in excerpt if line.strip() and model_server.__file__ not in line)


def _build_environment(python: str) -> dict[str, str]:
    """Put the interpreter's directory first on PATH, and omit the SQUALL_* variables, which may hold passwords."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SQUALL_", "PYTHONSAFEPATH"))
    }
    search_path = os.pathsep.join([str(Path(python).parent), *os.get_exec_path()])
    return environment | {"PATH": search_path, "PYTHONUNBUFFERED": "1"}
