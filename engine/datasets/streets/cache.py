"""A disk cache of simulated scans, shared by all of a user's runs.

It is direct-mapped: a seed has one file, `seed % capacity`, which also stores the key of the scan that it holds. That
bounds its size with no index and no lock.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from zipfile import BadZipFile

import numpy as np
import platformdirs

from engine.common.errors import SquallError
from engine.common.npz import decode_npz, encode_npz
from engine.scans.scan import Scan

CAPACITY_VARIABLE = "SQUALL_CACHED_SCANS"
DEFAULT_CAPACITY = 4096  # holds every training scan of `streets`, at 2.2 MB each
MIN_FREE_BYTES = 20 * 2**30  # the cache must never be what fills a disk
_ARRAY_FIELDS = ("xyz", "intensity", "labels", "rings")


def read_or_simulate(seed: int, sensor_name: str, simulate: Callable[[], Scan]) -> Scan:
    """Return the cached scan of `seed` and `sensor_name`, or else call `simulate` and cache its result.

    A cache file that cannot be read or written only costs the simulation. Raises SquallError if
    SQUALL_CACHED_SCANS is not a non-negative integer.
    """
    capacity = _read_capacity()
    if not capacity:
        return simulate()
    path = platformdirs.user_cache_path("squall") / "scans" / f"{seed % capacity}.npz"
    key = f"{_hash_simulator()} {sensor_name} {seed}"
    with suppress(OSError, EOFError, KeyError, ValueError, BadZipFile):
        arrays = decode_npz(path.read_bytes())
        if arrays["key"] == key:
            height = float(arrays["height"]) if "height" in arrays else None
            return Scan(**{name: arrays[name] for name in _ARRAY_FIELDS}, height=height)
    scan = simulate()
    with suppress(OSError):
        _write_entry(path, key, scan)
    return scan


def _read_capacity() -> int:
    text = os.environ.get(CAPACITY_VARIABLE) or str(DEFAULT_CAPACITY)
    if not text.isdecimal():
        raise SquallError(f"{CAPACITY_VARIABLE} must be a number of scans, or 0 for no cache; got {text!r}.")
    return int(text)


@cache
def _hash_simulator() -> str:
    """Return a digest of the simulator's source and of NumPy's version, which determines its random streams."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(sources + np.__version__.encode()).hexdigest()


def _write_entry(path: Path, key: str, scan: Scan) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(path.parent).free < MIN_FREE_BYTES:
        return
    arrays = {name: value for name in (*_ARRAY_FIELDS, "height") if (value := getattr(scan, name)) is not None}
    with NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
        file.write(encode_npz(arrays | {"key": key}))
        file.close()
        Path(file.name).replace(path)
