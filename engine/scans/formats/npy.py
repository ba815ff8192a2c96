""".npy files: a structured array, or rows of points or a range image with the channel axis first or last."""

import io
import math

import numpy as np
from numpy.lib import format as npy

from engine.scans.formats.points import (
    Points,
    ScanFormatError,
    build_points_from_fields,
    build_points_from_matrix,
    validate_point_count,
)

_CHANNEL_COUNTS = range(3, 17)


def read(data: bytes) -> Points:
    """Return the array's points. Raises ScanFormatError, before loading it, if its dtype, shape or size is invalid."""
    file = io.BytesIO(data)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    channel_axis = None if dtype.names else _find_channel_axis(shape, dtype)
    element_count = math.prod(shape)
    validate_point_count(element_count if channel_axis is None else element_count // shape[channel_axis])
    if element_count * dtype.itemsize > len(data) - file.tell():
        raise ScanFormatError(f"is cut short: its header declares shape {shape}")
    array = np.load(io.BytesIO(data))
    layout = f"an array of {' x '.join(map(str, shape))}"
    if channel_axis is None:
        return build_points_from_fields(array, layout)
    return build_points_from_matrix(np.moveaxis(array, channel_axis, -1).reshape(-1, shape[channel_axis]), layout)


def _find_channel_axis(shape: tuple[int, ...], dtype: np.dtype) -> int:
    if dtype.kind not in "fiu" or len(shape) not in (2, 3):
        raise ScanFormatError(
            f"holds {dtype} of shape {shape}, and not numbers as points x channels or as a range image"
        )
    for axis in (-1, 0):
        if shape[axis] in _CHANNEL_COUNTS:
            return axis
    raise ScanFormatError(
        f"has shape {shape}, with no axis for x, y, z and up to {_CHANNEL_COUNTS[-1] - 3} more channels"
    )
