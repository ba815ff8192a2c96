"""A voxel's position as one int64 key: scan index, x, y, z from the top bits down, so sorted keys run along z.

The functions accept NumPy arrays and torch tensors alike.
"""

from typing import Any

AXIS_BITS = 18
AXIS_MASK = (1 << AXIS_BITS) - 1
# The last cell of each axis stays empty, so a step off either end of an axis finds no voxel.
MAX_CELL = AXIS_MASK - 1
SCAN_SHIFT = 3 * AXIS_BITS
MAX_SCAN_COUNT = 1 << (62 - SCAN_SHIFT)
# The key difference between adjacent cells. Along z it is 1.
X_STEP = 1 << 2 * AXIS_BITS
Y_STEP = 1 << AXIS_BITS

# Kernel offsets are in TorchSparse's order: x runs fastest in a 3x3x3 kernel, and z in a 2x2x2 one.
NEIGHBOUR_STEPS = tuple(x * X_STEP + y * Y_STEP + z for z in (-1, 0, 1) for y in (-1, 0, 1) for x in (-1, 0, 1))

# Clears the bit that a right shift moves from one axis into the next.
_PARENT_CELL_MASK = (AXIS_MASK >> 1) * (X_STEP + Y_STEP + 1)


def pack(x: Any, y: Any, z: Any) -> Any:
    """Return the keys of the cells (x, y, z), each from 0 to MAX_CELL, with a scan index of 0."""
    return x << 2 * AXIS_BITS | y << AXIS_BITS | z


def unpack(keys: Any) -> tuple[Any, Any, Any, Any]:
    """Return the scan index and the x, y and z cell of each key."""
    return keys >> SCAN_SHIFT, keys >> 2 * AXIS_BITS & AXIS_MASK, keys >> AXIS_BITS & AXIS_MASK, keys & AXIS_MASK


def get_parent_keys(keys: Any) -> Any:
    """Return, for each key, the key of the cell that contains it on the next level, where cells are twice as large."""
    return keys >> SCAN_SHIFT << SCAN_SHIFT | keys >> 1 & _PARENT_CELL_MASK


def get_child_offsets(keys: Any) -> Any:
    """Return each cell's octant (0 to 7) in its parent, which is its offset in a 2x2x2 kernel."""
    return keys >> 2 * AXIS_BITS - 2 & 4 | keys >> AXIS_BITS - 1 & 2 | keys & 1
