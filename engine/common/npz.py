"""In-memory encoding of named arrays in NumPy's .npz format."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np


def encode_npz(arrays: Mapping[str, Any], compressed: bool = False) -> bytes:
    """Return the contents of an .npz file that holds `arrays`."""
    buffer = io.BytesIO()
    save = np.savez_compressed if compressed else np.savez
    save(buffer, **arrays)
    return buffer.getvalue()


def decode_npz(data: bytes) -> Mapping[str, Any]:
    """Return the arrays of the .npz file `data` by name. An array is decoded on every access."""
    return np.load(io.BytesIO(data))
