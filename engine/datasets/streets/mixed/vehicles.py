"""Builders of cars, trucks, buses and trailers. Each faces along its placement's heading. Sizes are in metres."""

from random import Random

from engine.datasets.streets import traffic
from engine.datasets.streets.shapes import ELLIPSOID, Material, Placement
from engine.datasets.streets.traffic import add_wheels, sample_paint_material

# Ranges of length, height, the waist as a fraction of the height, and the bonnet and boot as fractions of the length.
_CAR_BODY_STYLES = {
    "small": ((2.8, 4.0), (1.4, 1.58), (0.58, 0.64), (0.14, 0.22), (0.01, 0.03)),
    "hatchback": ((3.9, 4.8), (1.4, 1.55), (0.6, 0.66), (0.2, 0.26), (0.01, 0.04)),
    "saloon": ((4.3, 5.1), (1.3, 1.5), (0.62, 0.7), (0.22, 0.28), (0.1, 0.17)),
    "off-roader": ((4.3, 5.3), (1.6, 1.95), (0.6, 0.66), (0.2, 0.26), (0.01, 0.03)),
    "van": ((4.2, 5.2), (1.7, 2.05), (0.52, 0.6), (0.1, 0.18), (0.0, 0.02)),
    "pickup": ((5.1, 5.9), (1.75, 2.0), (0.62, 0.68), (0.2, 0.25), (0.3, 0.36)),
}
_CAR_BODY_STYLE_WEIGHTS = 2, 5, 4, 4, 2, 1


def _sample_glass_material(paint: Material, rng: Random) -> Material:
    """Return clear, tinted or dirty glass, with random pass and dropout probabilities."""
    return paint._replace(
        pass_probability=rng.choice([rng.uniform(0, 0.3), rng.uniform(0.4, 0.95)]),
        dropout_probability=rng.uniform(0, 0.8),
    )


def _add_cabin(
    placement: Placement, paint: Material, rng: Random, ends: tuple[float, float], size: tuple[float, float, float]
) -> None:
    """Add windows, pillars, roof and seats between `ends` (rear, front). `size` is (width, waist height, top)."""
    rear, front = ends
    width, waist_height, top = size
    length = front - rear
    cabin_height = top - waist_height
    center = (front + rear) / 2
    front_inset, rear_inset = (
        min(cabin_height * rng.uniform(*slope), 0.3 * length) for slope in ((0.9, 1.9), (0.25, 1.5))
    )
    taper = 1 - (front_inset + rear_inset) / length
    lean = (rear_inset - front_inset) / 2 / cabin_height
    top_width_scale = rng.uniform(0.7, 0.86)
    placement.add_shape(
        _sample_glass_material(paint, rng),
        (length, width, cabin_height),
        (center, 0, waist_height - 0.04),
        (0.75, 0.6, 0.2),
        (taper, top_width_scale),
        lean,
    )
    roof_center = center + lean * cabin_height
    placement.add_shape(
        paint,
        (length * taper * 1.2, width * top_width_scale, 0.2),
        (roof_center, 0, top - 0.18),
        (0.7, 0.6, 0.6),
        (0.8, 0.85),
    )
    for forward, slope in (
        (rear + 0.18, rear_inset / cabin_height),
        (center - 0.1, 0),
        (front - 0.18, -front_inset / cabin_height),
    ):
        thickness = rng.uniform(0.1, 0.5 if slope > 0 else 0.2)
        for side in (-1, 1):
            placement.add_shape(
                paint,
                (thickness, 0.16, cabin_height - 0.05),
                (forward, side * width * 0.41, waist_height - 0.04),
                lean=slope,
            )
    interior = paint._replace(pass_probability=0.35, bump_height=0.15)
    for seat_offset in (0.15, -0.25):
        placement.add_shape(
            interior,
            (0.22, width * 0.7, cabin_height * 0.7),
            (roof_center + seat_offset * length, 0, waist_height - 0.05),
        )
    for side in (-1, 1):
        placement.add_shape(
            paint, (0.14, 0.24, 0.16), (front - front_inset * 0.6, side * (width / 2 + 0.14), waist_height), ELLIPSOID
        )


def add_car(placement: Placement, rng: Random) -> None:
    """Add a car in one of _CAR_BODY_STYLES, or sometimes a car of `streets`."""
    if rng.random() < 0.15:
        traffic.add_car(placement, rng)
        return
    (body_style,) = rng.choices(list(_CAR_BODY_STYLES.values()), _CAR_BODY_STYLE_WEIGHTS)
    length, height, waist_fraction, bonnet_fraction, boot_fraction = (rng.uniform(*bounds) for bounds in body_style)
    waist_height = waist_fraction * height
    width = 1.15 + 0.14 * length + rng.uniform(-0.07, 0.08)
    paint = sample_paint_material("car", rng)._replace(bump_height=rng.uniform(0.01, 0.09))
    sill_height = rng.uniform(0.1, 0.18) * height
    nose_height = waist_height * rng.uniform(0.7, 0.88)
    cut = rng.uniform(0.7, 0.9), rng.uniform(0.5, 0.68), rng.uniform(0.25, 0.5)
    placement.add_shape(paint, (length, width, nose_height - sill_height), (0, 0, sill_height), cut)
    shoulder_height = waist_height - nose_height + 0.12
    slope = rng.uniform(0.08, 0.2)
    size = (length * 0.97, width * 0.98, shoulder_height)
    top_scale = (1 - slope, 0.93)
    placement.add_shape(
        paint, size, (0, 0, nose_height - 0.12), cut, top_scale, -0.42 * slope * length / shoulder_height
    )
    _add_cabin(
        placement,
        paint,
        rng,
        (length * (boot_fraction - 0.49), length * (0.5 - bonnet_fraction)),
        (width * 0.93, waist_height, height),
    )
    add_wheels(placement, "car", [length * 0.31, -length * 0.3], width + 0.02, 0.3 + 0.23 * height)


def _add_open_bed(
    placement: Placement, material: Material, size: tuple[float, float, float], center: float, floor_height: float
) -> None:
    length, width, height = size
    placement.add_shape(material, (length, width, 0.15), (center, 0, floor_height))
    for side in (-1, 1):
        placement.add_shape(material, (length, 0.08, height), (center, side * width / 2, floor_height))
        placement.add_shape(material, (0.08, width, height), (center + side * length / 2, 0, floor_height))


def add_truck(placement: Placement, rng: Random) -> None:
    """Add a cab, and behind it a box, a tank or an open bed, on a chassis with attached equipment."""
    length = rng.choice([rng.uniform(5.2, 7), rng.uniform(6, 10), rng.uniform(6, 10), rng.uniform(11, 16)])
    width = min(1.5 + 0.11 * length, 2.5)
    floor_height = rng.uniform(0.8, 1.3)
    paint = sample_paint_material("truck", rng)
    cab_length = rng.uniform(1.6, 2.3)
    top = min(length * rng.uniform(0.32, 0.42), 3.4)
    front = length / 2
    bonnet_length = rng.choice([0, 0, rng.uniform(0.4, 1)])
    waist_height = top * rng.uniform(0.55, 0.65)
    placement.add_shape(
        paint,
        (cab_length + bonnet_length, width * 0.96, waist_height - 0.35),
        (front - (cab_length + bonnet_length) / 2, 0, 0.35),
        (0.62, 0.62, 0.3),
    )
    center = front - bonnet_length - cab_length / 2
    placement.add_shape(
        _sample_glass_material(paint, rng),
        (cab_length, width * 0.92, top - waist_height),
        (center, 0, waist_height),
        top_scale=(0.8, 0.92),
        lean=-0.15,
    )
    placement.add_shape(
        paint, (cab_length * 0.45, width * 0.94, top - waist_height), (center - cab_length * 0.27, 0, waist_height)
    )
    placement.add_shape(paint, (cab_length * 0.9, width * 0.9, 0.3), (center - 0.1, 0, top - 0.25), (0.6, 0.6, 0.5))
    for side in (-1, 1):
        placement.add_shape(
            paint, (0.1, 0.2, 0.45), (center + cab_length * 0.4, side * (width / 2 + 0.15), waist_height + 0.1)
        )
    bed_length = length - cab_length - bonnet_length - rng.uniform(0.1, 0.5)
    body = Material("truck", rng.uniform(0.2, 0.6), bump_height=rng.uniform(0, 0.1))
    center = (bed_length - length) / 2
    if rng.random() < 0.4:
        _add_open_bed(placement, body, (bed_length, width, rng.uniform(0.4, 1.6)), center, floor_height)
    else:
        placement.add_shape(
            body,
            (bed_length, width, rng.uniform(1.5, 2.8)),
            (center, 0, floor_height),
            (0, 0.9, 0.9) if rng.random() < 0.12 else (0, 0, 0),
        )
    chassis = Material("truck", 0.1, pass_probability=0.15, dropout_probability=0.15, bump_height=0.15)
    placement.add_shape(chassis, (length - 0.6, width * 0.45, floor_height - 0.5), (0, 0, 0.5))
    placement.add_shape(chassis, (0.12, width * 0.95, 0.2), (0.15 - front, 0, rng.uniform(0.4, 0.7)))
    for _ in range(rng.randint(1, 4)):
        offset = (length * rng.uniform(-0.4, 0.2), 0, rng.uniform(0.3, 0.6))
        placement.add_shape(chassis, (rng.uniform(0.1, 1.5), width * 0.95, rng.uniform(0.15, 0.55)), offset)
    axle_offsets = [front - 1.2, -length * 0.26, *([-length * 0.26 - 1.2] if length > 8 else [])]
    add_wheels(placement, "truck", axle_offsets, width, floor_height * 0.85)


def add_bus(placement: Placement, rng: Random) -> None:
    """Add a bus with a row of windows and seats, labelled other-vehicle."""
    length = rng.uniform(7, 13)
    width = rng.uniform(2.2, 2.55)
    top = rng.uniform(2.6, 3.3)
    paint = sample_paint_material("other-vehicle", rng)
    sill_height = rng.uniform(0.25, 0.65)
    waist_height = top * rng.uniform(0.4, 0.62)
    eaves_height = top - rng.uniform(0.3, 0.6)
    cut = (0.75, 0.6, 0.3)
    placement.add_shape(paint, (length, width, waist_height - sill_height), (0, 0, sill_height), cut)
    placement.add_shape(
        _sample_glass_material(paint, rng),
        (length - 0.1, width - 0.08, eaves_height - waist_height),
        (0, 0, waist_height),
        cut,
    )
    placement.add_shape(paint, (length, width, top - eaves_height), (0, 0, eaves_height), cut, (0.97, 0.8))
    bay_count = int(length / rng.uniform(0.8, 1.6))
    for index in range(bay_count + 1):
        forward = (length - 0.4) * (index / bay_count - 0.5)
        for side in (-1, 1):
            placement.add_shape(
                paint, (0.16, 0.08, eaves_height - waist_height), (forward, side * (width / 2 - 0.04), waist_height)
            )
    seats = paint._replace(pass_probability=0.5, bump_height=0.4)
    placement.add_shape(seats, (length - 1, width - 0.5, 0.45), (0, 0, waist_height))
    if rng.random() < 0.3:
        placement.add_shape(paint, (1.6, width * 0.8, 0.9), (length / 2 + 0.5, 0, 0.55), (0.7, 0.7, 0.5))  # a bonnet
    add_wheels(placement, "other-vehicle", [length * 0.33, -length * 0.24], width + 0.02, 1.0)


def add_camper(placement: Placement, rng: Random) -> None:
    """Add a camper or a high delivery van, labelled other-vehicle."""
    length = rng.uniform(5.2, 7.2)
    width = rng.uniform(1.95, 2.3)
    top = rng.uniform(2.3, 3)
    paint = sample_paint_material("other-vehicle", rng)
    placement.add_shape(paint, (length, width, 0.95), (0, 0, 0.3), (0.78, 0.58, 0.3))
    placement.add_shape(paint, (length - 1.8, width, top - 1.15), (-0.9, 0, 1.15), (0.65, 0.55, 0.5), (0.98, 0.9))
    _add_cabin(placement, paint, rng, (length / 2 - 2.8, length / 2 - 0.5), (width * 0.94, 1.25, min(top, 2.3)))
    add_wheels(placement, "other-vehicle", [length / 2 - 1, -length * 0.27], width + 0.02, 0.72)


def add_trailer(placement: Placement, rng: Random) -> None:
    """Add an open or covered trailer or a caravan, labelled other-vehicle."""
    paint = sample_paint_material("other-vehicle", rng)
    length = rng.uniform(2, 6)
    width = min(1.1 + 0.25 * length, 2.3)
    if length < 3.5 and rng.random() < 0.5:
        _add_open_bed(placement, paint, (length, width, rng.uniform(0.3, 0.6)), 0, 0.5)
    else:
        cut = rng.choice([(0, 0, 0), (0.75, 0.3, 0.75), (0.7, 0.5, 0.55)])
        placement.add_shape(
            paint, (length, width, min(length * rng.uniform(0.4, 0.6), 2.3)), (0, 0, rng.uniform(0.3, 0.55)), cut
        )
    placement.add_shape(paint, (1.4, 0.2, 0.1), (length / 2 + 0.6, 0, 0.42))
    placement.add_shape(paint, (0.08, 0.08, 0.7), (length / 2 + 0.9, 0, 0))
    add_wheels(placement, "other-vehicle", [-0.1], width + (0.4 if length < 3.5 else 0.02), 0.62)
