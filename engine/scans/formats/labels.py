"""Label files, which hold one number for each point of a scan."""

import io

import numpy as np

from engine.common.errors import SquallError
from engine.scans.formats import TEXT_SUFFIXES, get_suffix

LABEL_BYTE_WIDTHS = (1, 2, 4, 8)
_ID_LIMIT = 1 << 16


def read_label_values(data: bytes, name: str, point_count: int) -> np.ndarray:
    """Return the `point_count` labels in `data`, which is .npy, text or raw values, by the suffix of `name`.

    Raises SquallError if the file is damaged or holds another number of labels.
    """
    suffix = get_suffix(name)
    if suffix not in ("npy", *TEXT_SUFFIXES):
        if len(data) / point_count not in LABEL_BYTE_WIDTHS:
            raise SquallError(
                f"{name} has {len(data):,} bytes, which is not one label for each of {point_count:,} points."
            )
        return _read_raw_values(data, point_count)
    try:
        if suffix == "npy":
            values = np.lib.format.read_array(io.BytesIO(data))
        else:
            values = np.loadtxt(io.StringIO(data.decode("utf-8-sig")))
    except (ValueError, MemoryError) as error:
        raise SquallError(f"{name} is damaged, or is not a .{suffix} file of numbers.") from error
    if values.size != point_count or values.dtype.kind not in "iuf":
        raise SquallError(f"{name} holds {values.dtype} of shape {values.shape}, for a scan of {point_count:,} points.")
    return values.ravel()


def _read_raw_values(data: bytes, point_count: int) -> np.ndarray:
    byte_width = len(data) // point_count
    if byte_width >= 4:
        # An integer that packs a class id and an instance id is not integer-valued when it is read as a float.
        floats = np.frombuffer(data, f"<f{byte_width}")
        sample = floats[:: point_count // 500 + 1]  # rejects an integer file without a pass over all of it
        if is_integer_valued(sample, _ID_LIMIT) and is_integer_valued(floats, _ID_LIMIT):
            return floats
    return np.frombuffer(data, f"<u{byte_width}")


def is_integer_valued(values: np.ndarray, limit: int) -> bool:
    """Return whether every value is an integer in [0, `limit`)."""
    with np.errstate(invalid="ignore"):
        return bool(((values >= 0) & (values < limit) & (values == np.rint(values))).all())
