"""Builders of poles and signs. Sizes are in metres."""

import math
from random import Random

from engine.datasets.streets.shapes import BOX, CYLINDER, Material, Placement

_DISC = 0, 1, 1  # the cut of a round sign


def _add_post(placement: Placement, rng: Random, diameter: float, height: float, left: float = 0) -> Material:
    steel = Material("pole", rng.uniform(0.15, 0.45), bump_height=rng.uniform(0, 0.03))
    placement.add_shape(steel, (diameter, diameter, height + 0.2), (0, left, -0.2), CYLINDER, lean=rng.gauss(0, 0.01))
    return steel


def _add_sign_plates(placement: Placement, rng: Random, bottom: float, forward: float) -> float:
    """Add plates one above another. Return the height of their top."""
    foil = Material("traffic-sign", rng.uniform(0.6, 0.99), bump_height=rng.uniform(0, 0.06))
    for _ in range(rng.choice([1, 1, 2, 2, 3])):
        width = rng.uniform(0.4, 1)
        height, cut, top_width_scale = rng.choice(
            [
                (width, _DISC, 1),
                (width * 0.87, BOX, 0.05),
                (width * rng.uniform(0.9, 1.5), BOX, 1),
                (width * rng.uniform(0.25, 0.7), BOX, 1),
            ]
        )
        placement.add_shape(
            foil, (0.04, width, height), (forward, rng.choice([0, 0, 0, width / 2]), bottom), cut, (1, top_width_scale)
        )
        bottom += height + 0.03
    return bottom


def add_sign(placement: Placement, rng: Random) -> None:
    """Add plates on one post, or a board on two."""
    placement = placement.rotate(rng.choice([0, math.pi]) + rng.gauss(0, 0.5))
    bottom = rng.uniform(0.5, 1.5) if rng.random() < 0.25 else rng.uniform(1.7, 2.4)
    if rng.random() < 0.8:
        _add_post(placement, rng, rng.uniform(0.06, 0.11), _add_sign_plates(placement, rng, bottom, 0.06) - 0.1)
        return
    width = rng.uniform(1, 3.6)  # a board on two posts
    height = width * rng.uniform(0.3, 0.8)
    placement.add_shape(Material("traffic-sign", rng.uniform(0.6, 0.99)), (0.05, width, height), (0.08, 0, bottom))
    inset = rng.uniform(0.3, 0.5)
    for side in (-1, 1):
        _add_post(placement, rng, 0.09, bottom + height * 0.8, side * width * inset)


def add_pole(placement: Placement, rng: Random) -> None:
    """Add a bollard or marker post, a street lamp, or a mast for wires or traffic lights."""
    if rng.random() < 0.25:
        _add_post(placement, rng, rng.uniform(0.08, 0.16), rng.uniform(0.8, 1.3))
        return
    height = rng.uniform(3, 11)
    diameter = 0.06 + height * rng.uniform(0.008, 0.03)
    steel = _add_post(placement, rng, diameter, height)
    if rng.random() < 0.3:
        _add_post(placement, rng, diameter * 1.4, rng.uniform(0.6, 1.6))  # a wider foot
    arm_length = rng.choice([0.4, rng.uniform(0.8, 2.5), rng.uniform(2, 5)])
    placement.add_shape(steel, (0.14, arm_length, 0.14), (0, rng.choice([-0.5, 0, 0.5]) * arm_length, height - 0.1))
    if rng.random() < 0.2:
        _add_sign_plates(placement, rng, rng.uniform(1.9, 2.6), diameter / 2 + 0.03)
