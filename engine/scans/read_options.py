"""The user's options for reading a scan file: its layout, units and axes."""

import re
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from engine.common.errors import SquallError
from engine.common.frozen import FrozenModel
from engine.scans.formats.points import Points
from engine.scans.formats.record_dtype import parse_record_dtype

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
_UNIT_PATTERNS = {
    "m": "met(er|re)s?",
    "cm": "centimet(er|re)s?",
    "mm": "millimet(er|re)s?",
    "ft": "(us |us survey |international )?f(oo|ee)t|ftus",
    "in": "inch(es)?",
}
# For each up axis, the file's axes that become x, y and z, counted from 1. Each is a rotation, so nothing is mirrored.
_AXIS_ORDERS = {
    "z": (1, 2, 3),
    "-z": (1, -2, -3),
    "y": (-3, -1, 2),
    "-y": (3, -1, -2),
    "x": (2, 3, 1),
    "-x": (2, -3, -1),
}
UP_AXIS_ROTATIONS = {up: np.eye(3)[np.abs(axes) - 1] * np.sign(axes)[:, None] for up, axes in _AXIS_ORDERS.items()}


class ReadOptions(FrozenModel):
    """How to read a scan file. An option that is None is inferred from the file."""

    columns: int | str | None = None  # of a .bin file: the number of float32 values in a row, or a record's fields
    intensity_scale: float | None = Field(None, ge=0)  # 0 ignores the intensity
    sensor_height: float | None = Field(None, ge=-1000, le=1000)  # metres from the ground to the origin
    up: Literal[*UP_AXIS_ROTATIONS] = "z"  # type: ignore[valid-type]
    units: Literal[*METRES_PER_UNIT] | None = None  # type: ignore[valid-type]
    level: bool = True  # whether to rotate a tilted scan so that its ground is horizontal

    @field_validator("columns")
    @classmethod
    def _validate_columns(cls, columns: int | str | None) -> int | str | None:
        if str(columns).strip() in map(str, range(3, 17)):
            return int(str(columns))
        if columns is not None:
            parse_record_dtype(str(columns))
        return columns


def resolve_unit(points: Points, options: ReadOptions, name: str) -> str:
    """Return a key of METRES_PER_UNIT: `options.units`, or else the unit that the file states, or else metres.

    Raises SquallError if file `name` states an unknown unit, or several units.
    """
    if options.units:
        return options.units
    units = {_normalize_unit(unit.strip().lower()) for unit in points.units} or {"m"}
    if len(units) > 1 or not units <= METRES_PER_UNIT.keys():
        raise SquallError(
            f"{name} gives its coordinates in {' and '.join(sorted(units))}. Convert them all to one of "
            f"{', '.join(METRES_PER_UNIT)}, or pass --units if they already are."
        )
    return units.pop()


def _normalize_unit(spelling: str) -> str:
    """Return the unit's abbreviation. Any other spelling is truncated, for use in an error message."""
    return next((unit for unit, pattern in _UNIT_PATTERNS.items() if re.fullmatch(pattern, spelling)), spelling[:20])
