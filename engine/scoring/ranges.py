"""A range of distances from the sensor, as in `--range 20:40`."""

import math
from typing import NamedTuple

from engine.common.errors import SquallError
from engine.scoring.confusion import BAND_STARTS

_BAND_EDGES = (*BAND_STARTS, math.inf)


class DistanceRange(NamedTuple):
    """The half-open interval [near, far), in metres."""

    near: float = 0
    far: float = math.inf

    @classmethod
    def parse(cls, text: str | None) -> "DistanceRange":
        """Return the range for NEAR:FAR, where either end may be empty. None is unbounded. Raises SquallError."""
        if text is None:
            return cls()
        try:
            near_text, far_text = str(text).split(":")
            near = float(near_text.strip() or 0)
            far = float(far_text.strip() or math.inf)
        except ValueError:
            near = far = math.nan
        if not 0 <= near < far:
            raise SquallError(f"A range is NEAR:FAR in metres, such as 20:50, or 20: for all beyond, and not '{text}'.")
        return cls(near, far)

    @classmethod
    def from_bands(cls, first: int, last: int) -> "DistanceRange":
        """Return the range that covers the bands with indices `first` to `last`, inclusive."""
        return cls(_BAND_EDGES[first], _BAND_EDGES[last + 1])

    def to_band_slice(self) -> slice:
        """Return the slice of the band axis of `PointCounts` that covers this range.

        Raises SquallError unless both ends are band edges, since rounding would score another range than requested.
        """
        if self.near not in _BAND_EDGES or self.far not in _BAND_EDGES:
            enclosing_range = DistanceRange(
                max(edge for edge in _BAND_EDGES if edge <= self.near),
                min(edge for edge in _BAND_EDGES if edge >= self.far),
            )
            raise SquallError(
                f"Points are counted in bands that start at {', '.join(map(str, BAND_STARTS))} m, so a range must "
                f"start and end at those. The nearest that holds {self.option_value} is {enclosing_range.option_value}."
            )
        return slice(_BAND_EDGES.index(self.near), _BAND_EDGES.index(self.far))

    @property
    def is_unbounded(self) -> bool:
        return self == DistanceRange()

    @property
    def option_value(self) -> str:
        """The text that `parse` accepts."""
        return f"{self.near:g}:" + (f"{self.far:g}" if self.far < math.inf else "")

    def __str__(self) -> str:
        if self.far < math.inf:
            return f"at {self.near:g}-{self.far:g} m"
        return f"beyond {self.near:g} m" if self.near else "at any range"
