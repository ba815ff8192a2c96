"""Builders of vehicles and people. Each faces along its placement's heading. Sizes are in metres."""

from random import Random

from engine.datasets.streets.shapes import CYLINDER, ELLIPSOID, ROUNDED_BOX, SOFT_BOX, WHEEL, Material, Placement


def sample_paint_material(label: str, rng: Random) -> Material:
    """Return a vehicle's paint. Dark, glossy paint has a high dropout probability."""
    is_dark = rng.random() < 0.4
    return Material(
        label,
        rng.uniform(0, 0.06) if is_dark else rng.uniform(0.1, 0.5),
        dropout_probability=rng.uniform(0, 0.45 if is_dark else 0.08),
        bump_height=0.03,
    )


def add_wheels(placement: Placement, label: str, axle_offsets: list[float], width: float, diameter: float) -> None:
    """Add a pair of wheels at each of `axle_offsets`, measured forward from the vehicle's centre."""
    for axle_offset in axle_offsets:
        for side in (-1, 1):
            placement.add_shape(
                Material(label, 0.06, dropout_probability=0.1),
                (diameter, 0.22, diameter),
                (axle_offset, side * (width / 2 - 0.12), 0),
                WHEEL,
            )


def add_car(placement: Placement, rng: Random) -> None:
    """Add a hatchback or a saloon."""
    length = rng.uniform(3.5, 4.9)
    width = rng.uniform(1.62, 1.9)
    paint = sample_paint_material("car", rng)
    height = rng.choice([rng.uniform(1.36, 1.55), rng.uniform(1.36, 1.55), rng.uniform(1.55, 1.95)])
    waist_height = height * rng.uniform(0.56, 0.64)
    cabin_length = length * rng.uniform(0.6, 0.78)
    center = (cabin_length - length) / 2 + rng.choice([0.05, 0.05, 0.12 * length])  # hatchback or saloon
    taper = rng.uniform(0.52, 0.7)
    lean = -rng.uniform(0, 0.4)
    placement.add_shape(paint, (length, width, waist_height - 0.3), (0, 0, 0.2), ROUNDED_BOX)
    placement.add_shape(
        paint, (length * 0.95, width * 0.98, 0.3), (-0.05, 0, waist_height - 0.3), ROUNDED_BOX, (0.82, 0.93), -0.5
    )
    glass = paint._replace(pass_probability=rng.uniform(0.35, 0.75), dropout_probability=rng.uniform(0.1, 0.4))
    placement.add_shape(
        glass,
        (cabin_length, width * 0.92, height - waist_height),
        (center, 0, waist_height),
        (0.75, 0.6, 0.2),
        (taper, 0.76),
        lean,
    )
    roof_center = center + lean * (height - waist_height)
    placement.add_shape(
        paint,
        (cabin_length * taper * 1.1, width * 0.74, 0.13),
        (roof_center, 0, height - 0.11),
        ROUNDED_BOX,
        (0.8, 0.8),
    )
    for end in (-1, 0, 1):
        for side in (-1, 1):
            pillar_lean = lean - end * cabin_length * (1 - taper) * 0.46 / (height - waist_height)
            placement.add_shape(
                paint,
                (0.16, 0.14, height - waist_height - 0.05),
                (center + end * cabin_length * 0.45, side * width * 0.39, waist_height),
                lean=pillar_lean,
            )
    for seat_offset in (0.3, -0.55):
        placement.add_shape(
            Material("car", 0.1, pass_probability=0.4, bump_height=0.1),
            (0.22, width * 0.7, 0.36),
            (roof_center + seat_offset, 0, waist_height),
        )
    add_wheels(placement, "car", [length * 0.3, -length * 0.3], width, rng.uniform(0.58, 0.7))


def add_truck(placement: Placement, rng: Random) -> None:
    """Add a cab with a box or a flat bed."""
    length = rng.uniform(5.8, 9.5)
    width = rng.uniform(2.1, 2.5)
    paint = sample_paint_material("truck", rng)
    placement.add_shape(
        paint,
        (1.8, width * 0.95, rng.uniform(1.8, 2.4)),
        (length / 2 - 0.9, 0, 0.4),
        (0.6, 0.6, 0.5),
        (0.8, 0.92),
        -0.08,
    )
    placement.add_shape(
        Material("truck", rng.uniform(0.2, 0.6)), (length - 2, width, rng.choice([0.7, 2.2, 2.6])), (-1, 0, 1)
    )
    placement.add_shape(
        Material("truck", 0.1, pass_probability=0.3, bump_height=0.2), (length - 0.6, width * 0.7, 0.55), (0, 0, 0.45)
    )
    add_wheels(placement, "truck", [length / 2 - 1.1, -length * 0.28], width, 0.95)


def add_other_vehicle(placement: Placement, rng: Random) -> None:
    """Add a bus, a caravan or a trailer."""
    paint = sample_paint_material("other-vehicle", rng)
    length, width, height = rng.choice([(11, 2.5, 2.8), (5.2, 2.2, 2.2), (5.8, 2.1, 2.4), (2.6, 1.5, 0.7)])
    body = paint._replace(window_spacing=1.6 if length > 10 else 0)
    placement.add_shape(body, (length, width, height), (0, 0, 0.38), (0.7, 0.5, 0.55))
    if length < 5.5:
        placement.add_shape(paint, (1.3, 0.12, 0.1), (length / 2 + 0.6, 0, 0.45))
    add_wheels(placement, "other-vehicle", [0] if length < 5.5 else [length * 0.3, -length * 0.3], width, 0.75)


def _add_upper_body(
    placement: Placement, label: str, rng: Random, hip_height: float, scale: float, lean: float
) -> None:
    cloth = Material(label, rng.uniform(0.08, 0.45), bump_height=0.04)
    width_scale = rng.uniform(0.9, 1.25)
    torso_height = 0.62 * scale
    placement.add_shape(
        cloth, (0.27 * width_scale, 0.4 * width_scale, torso_height), (0, 0, hip_height), (0.9, 0.9, 0.45), lean=lean
    )
    placement.add_shape(
        cloth, (0.21, 0.18, 0.26), (lean * torso_height + 0.02, 0, hip_height + torso_height - 0.02), ELLIPSOID
    )
    for side in (-1, 1):
        arm_lean = -1.5 * lean + rng.uniform(-0.3, 0.3)
        placement.add_shape(
            cloth,
            (0.11, 0.1, torso_height * 0.9),
            ((lean - arm_lean) * torso_height * 0.9, side * 0.24 * width_scale, hip_height),
            CYLINDER,
            lean=arm_lean,
        )


def add_person(placement: Placement, rng: Random) -> None:
    """Add a standing or walking person."""
    scale = rng.uniform(0.82, 1.08)
    stride = rng.uniform(0, 0.35)
    hip_height = 0.88 * scale
    for side in (-1, 1):
        leg = Material("person", rng.uniform(0.1, 0.3))
        placement.add_shape(
            leg,
            (0.18, 0.17, hip_height + 0.05),
            (side * stride, side * 0.1, 0),
            CYLINDER,
            lean=-side * stride / hip_height,
        )
    _add_upper_body(placement, "person", rng, hip_height, scale, rng.uniform(0, 0.1))


def add_bicycle(placement: Placement, rng: Random, label: str = "bicycle") -> None:
    """Add a bicycle without a rider, as class `label`."""
    metal = Material(label, rng.uniform(0.05, 0.3))
    for end in (-1, 1):
        placement.add_shape(metal._replace(pass_probability=0.55), (0.68, 0.06, 0.68), (end * 0.54, 0, 0), WHEEL)
        placement.add_shape(metal, (0.06, 0.06, 0.7), (0.55 if end > 0 else -0.1, 0, 0.3), lean=-0.28)
    placement.add_shape(metal._replace(pass_probability=0.6), (0.7, 0.08, 0.45), (0.05, 0, 0.35))
    placement.add_shape(metal, (0.08, 0.56, 0.07), (0.36, 0, 0.98))
    placement.add_shape(metal, (0.26, 0.15, 0.07), (-0.3, 0, 0.95), ELLIPSOID)


def add_motorcycle(placement: Placement, rng: Random, label: str = "motorcycle") -> None:
    """Add a motorcycle without a rider, as class `label`."""
    paint = sample_paint_material(label, rng)._replace(bump_height=0.12, pass_probability=0.1)
    for end in (-1, 1):
        placement.add_shape(Material(label, 0.06), (0.58, 0.15, 0.58), (end * 0.68, 0, 0), WHEEL)
    placement.add_shape(paint, (1.6, 0.45, 0.6), (-0.1, 0, 0.25), SOFT_BOX)
    placement.add_shape(
        paint, (0.35, rng.uniform(0.35, 0.6), rng.uniform(0.55, 0.8)), (0.6, 0, 0.5), SOFT_BOX, lean=-0.35
    )


def _add_rider(placement: Placement, label: str, rng: Random, seat_height: float) -> None:
    for side in (-1, 1):
        placement.add_shape(
            Material(label, 0.2),
            (0.2, 0.15, seat_height - 0.2),
            (rng.uniform(0, 0.3), side * 0.19, 0.25),
            CYLINDER,
            lean=-0.3,
        )
    _add_upper_body(placement, label, rng, seat_height, 0.95, rng.uniform(0.1, 0.5))


def add_bicyclist(placement: Placement, rng: Random) -> None:
    """Add a bicycle and its rider, both labelled bicyclist."""
    add_bicycle(placement, rng, "bicyclist")
    _add_rider(placement, "bicyclist", rng, 0.95)


def add_motorcyclist(placement: Placement, rng: Random) -> None:
    """Add a motorcycle and its rider, both labelled motorcyclist."""
    add_motorcycle(placement, rng, "motorcyclist")
    _add_rider(placement, "motorcyclist", rng, 0.78)
