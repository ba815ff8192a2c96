"""Builders of people and two-wheelers. Sizes are in metres."""

import math
from random import Random

from engine.datasets.streets import traffic
from engine.datasets.streets.shapes import ELLIPSOID, SOFT_BOX, WHEEL, Material, Placement

_LIMB = 0.95, 0.95, 0.3  # the cut of an arm or a leg


def _add_upper_body(
    placement: Placement, cloth: Material, rng: Random, hip_offset: tuple[float, float], scale: float, lean: float
) -> None:
    """`hip_offset` is the hips' position: forward and up."""
    forward, hip_height = hip_offset
    torso_height = 0.62 * scale
    width_scale = scale * rng.uniform(0.9, 1.4)
    coat_length = rng.choice([0.08, 0.08, rng.uniform(0.1, 0.4)])
    placement.add_shape(
        cloth,
        (0.27 * width_scale, 0.39 * width_scale, torso_height + coat_length),
        (forward - lean * coat_length, 0, hip_height - coat_length),
        (0.88, 0.88, 0.5),
        lean=lean,
    )
    shoulder_forward = forward + lean * torso_height
    placement.add_shape(
        cloth, (0.23, 0.2, 0.28), (shoulder_forward + 0.03, 0, hip_height + torso_height - 0.04), ELLIPSOID
    )
    for side in (-1, 1):
        arm_lean = -1.6 * lean + rng.uniform(-0.35, 0.3)
        arm_length = torso_height * rng.uniform(0.6, 1)
        offset = (
            shoulder_forward - arm_lean * arm_length,
            side * 0.23 * width_scale,
            hip_height + torso_height * 0.92 - arm_length,
        )
        placement.add_shape(cloth, (0.13, 0.12, arm_length), offset, _LIMB, lean=arm_lean)
    if rng.random() < 0.3:  # a rucksack or a bag
        offset = rng.choice([(forward - 0.2, 0, hip_height + 0.12), (forward, 0.3, hip_height - 0.4)])
        placement.add_shape(cloth, (0.28, 0.24, 0.4), offset, SOFT_BOX)


def _sample_cloth_material(label: str, rng: Random) -> Material:
    return Material(
        label, rng.uniform(0.05, 0.45), dropout_probability=rng.uniform(0, 0.15), bump_height=rng.uniform(0.02, 0.08)
    )


def add_person(placement: Placement, rng: Random) -> None:
    """Add a standing or walking adult or child."""
    scale = rng.triangular(0.7, 1.14, 1.02)
    stride = rng.choice([0.03, rng.uniform(-0.38, 0.38)])
    cloth = _sample_cloth_material("person", rng)
    hip_height = 0.88 * scale
    diameter = rng.uniform(0.13, 0.19)
    for side in (-1, 1):
        foot_offset = (side * stride, side * 0.1, 0)
        placement.add_shape(
            cloth,
            (diameter * 1.4, diameter * 1.2, hip_height + 0.05),
            foot_offset,
            _LIMB,
            lean=-side * stride / hip_height,
        )
        placement.add_shape(cloth, (0.27, 0.11, 0.1), (foot_offset[0] + 0.05, foot_offset[1], 0), SOFT_BOX)
    _add_upper_body(placement, cloth, rng, (0, hip_height), scale, rng.triangular(-0.05, 0.3, 0.03))


def _shift_left(placement: Placement, distance: float, yaw: float) -> Placement:
    x = placement.x - distance * math.sin(placement.yaw)
    y = placement.y + distance * math.cos(placement.yaw)
    return Placement(placement.shapes, x, y, placement.yaw + yaw)


def add_person_group(placement: Placement, rng: Random) -> None:
    """Add two or three people side by side."""
    for index in range(rng.randint(2, 3)):
        add_person(_shift_left(placement, index * rng.uniform(0.55, 0.8), rng.gauss(0, 0.7)), rng)


def add_bicycle(placement: Placement, rng: Random, label: str = "bicycle") -> None:
    """Add a bicycle without a rider, as class `label`."""
    traffic.add_bicycle(placement, rng, label)
    # A beam is wider than a spoke or a tube, so they return more echoes, and more scattered, than their size suggests.
    sparse_material = Material(
        label, 0.1, pass_probability=rng.uniform(0.6, 0.95), penetration_depth=0.06, bump_height=0.05
    )
    placement.add_shape(sparse_material, (1.7, 0.22, 0.9), (0, 0, 0.02), (0.8, 0.5, 0.7))
    if rng.random() < 0.4:  # a basket or panniers
        placement.add_shape(
            sparse_material._replace(pass_probability=0.2),
            (0.35, 0.35, 0.25),
            (rng.choice([-0.6, 0.62]), 0, rng.uniform(0.5, 0.8)),
        )


def add_bicycle_rack(placement: Placement, rng: Random) -> None:
    """Add two to four bicycles side by side."""
    for index in range(rng.randint(2, 4)):
        add_bicycle(_shift_left(placement, index * rng.uniform(0.5, 0.9), rng.gauss(0, 0.15)), rng)


def add_motorcycle(placement: Placement, rng: Random, label: str = "motorcycle") -> None:
    """Add a motorcycle, or a scooter with small wheels and a footwell, without a rider, as class `label`."""
    paint = traffic.sample_paint_material(label, rng)._replace(
        bump_height=rng.uniform(0.05, 0.15), pass_probability=0.08
    )
    is_scooter = rng.random() < 0.5
    wheel_diameter, half_wheelbase, width = (0.46, 0.64, 0.42) if is_scooter else (0.62, 0.73, rng.uniform(0.35, 0.55))
    for end in (-1, 1):
        placement.add_shape(
            Material(label, 0.06, pass_probability=0.15),
            (wheel_diameter, 0.15, wheel_diameter),
            (end * half_wheelbase, 0, 0),
            WHEEL,
        )
    placement.add_shape(paint, (1.05, width, rng.uniform(0.3, 0.5)), (-0.45, 0, 0.42), SOFT_BOX, lean=-0.3)
    placement.add_shape(paint, (0.85, width, 0.2 if is_scooter else 0.78), (0.1, 0, 0.17), SOFT_BOX)
    placement.add_shape(
        paint, (0.28, rng.uniform(0.25, 0.55), rng.uniform(0.65, 1.05)), (half_wheelbase, 0, 0.35), SOFT_BOX, lean=-0.35
    )
    placement.add_shape(paint, (0.1, 0.72, 0.1), (0.35, 0, rng.uniform(0.95, 1.1)))
    if rng.random() < 0.4:
        placement.add_shape(paint, (0.42, 0.45, 0.32), (-0.85, 0, 0.85), SOFT_BOX)  # a top box


def _add_rider(placement: Placement, label: str, rng: Random, seat_height: float) -> None:
    cloth = _sample_cloth_material(label, rng)
    for side in (-1, 1):
        knee_height = seat_height - rng.uniform(0.1, 0.35)
        placement.add_shape(
            cloth, (0.3, 0.17, seat_height - knee_height + 0.1), (0.12, side * 0.17, knee_height - 0.05), _LIMB, lean=-1
        )
        placement.add_shape(cloth, (0.15, 0.14, 0.45), (0, side * 0.19, knee_height - 0.42), _LIMB, lean=0.3)
    _add_upper_body(placement, cloth, rng, (-0.25, seat_height), rng.uniform(0.9, 1.1), rng.uniform(0.05, 0.6))


def add_bicyclist(placement: Placement, rng: Random) -> None:
    """Add a bicycle and its rider, both labelled bicyclist."""
    add_bicycle(placement, rng, "bicyclist")
    _add_rider(placement, "bicyclist", rng, rng.uniform(0.88, 1.05))


def add_motorcyclist(placement: Placement, rng: Random) -> None:
    """Add a motorcycle and its rider, both labelled motorcyclist."""
    add_motorcycle(placement, rng, "motorcyclist")
    _add_rider(placement, "motorcyclist", rng, rng.uniform(0.75, 0.88))
