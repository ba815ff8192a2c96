"""The geometric primitive from which every object in a street is built, and its materials."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.classes import IGNORE, SEMANTIC_KITTI

Triple = tuple[float, float, float]

# A shape is a tapered, sheared box intersected with an ellipsoid. Its `cut` is the box's half-size divided by the
# ellipsoid's radius, along each axis: 0 leaves the box uncut, and 1 inscribes the ellipsoid.
BOX: Triple = (0, 0, 0)
ELLIPSOID: Triple = (1, 1, 1)
CYLINDER: Triple = (1, 1, 0)
WHEEL: Triple = (1, 0, 1)
ROUNDED_BOX: Triple = (0.86, 0.62, 0.4)
SOFT_BOX: Triple = (0.68, 0.68, 0.68)


class Material(NamedTuple):
    """The class of a shape and its effect on a beam."""

    label: str | None  # None becomes IGNORE
    reflectivity: float
    pass_probability: float = 0.0  # that a beam passes through
    dropout_probability: float = 0.0  # that a beam which it stops returns no echo
    penetration_depth: float = 0.0  # the mean distance that a beam travels inside, in metres
    bump_height: float = 0.0  # the amplitude of the surface noise, in metres
    window_spacing: float = 0.0  # metres, or 0 for no windows


_GEOMETRY_FIELDS = ["x", "y", "yaw", "forward", "left", "bottom", "length", "width", "height"]
_GEOMETRY_FIELDS += ["top_length", "top_width", "lean", "cut_x", "cut_y", "cut_z"]
SHAPE_DTYPE = np.dtype([(name, np.float64) for name in (*_GEOMETRY_FIELDS, *Material._fields)])


@dataclass
class Placement:
    """The position and heading of one object on the ground, and the scene's shape list to which it adds."""

    shapes: list[tuple[float, ...]]
    x: float
    y: float
    yaw: float

    def add_shape(
        self,
        material: Material,
        size: Triple,
        offset: Triple = (0, 0, 0),
        cut: Triple = BOX,
        top_scale: tuple[float, float] = (1, 1),
        lean: float = 0,
    ) -> None:
        """Append a shape whose `size` is its length, width and height in metres.

        `offset` is the centre of its base: forward, left and up. `top_scale` scales its length and width at the top.
        `lean` is its forward shear per metre of height.
        """
        label = IGNORE if material.label is None else SEMANTIC_KITTI.indices[material.label]
        self.shapes.append((self.x, self.y, self.yaw, *offset, *size, *top_scale, lean, *cut, label, *material[1:]))

    def rotate(self, angle: float) -> "Placement":
        """Return a copy whose heading is `angle` radians further anticlockwise."""
        return Placement(self.shapes, self.x, self.y, (self.yaw + angle) % math.tau)
