"""Builders of buildings with detailed fronts, and of more kinds of fence. Sizes are in metres."""

from random import Random

from engine.datasets.streets import static_objects
from engine.datasets.streets.shapes import Material, Placement
from engine.datasets.streets.static_objects import PanelBuilder


def add_building(placement: Placement, rng: Random, length: float, depth: float, height: float) -> None:
    """Add a solid or framed building, with up to six balconies, porches or awnings."""
    if height > 5 and rng.random() < 0.25:
        height *= rng.uniform(1.3, 2.2)
    wall = Material(
        "building",
        rng.uniform(0.15, 0.5),
        dropout_probability=rng.choice([0, rng.uniform(0, 0.3)]),
        bump_height=rng.uniform(0, 0.12),
    )
    if height > 3 and rng.random() < 0.5:
        _add_framed_building(placement, rng, wall, (length, depth, height))
    else:
        static_objects.add_building(placement, rng, length, depth, height)
    for _ in range(rng.randint(0, 6)):
        width = rng.uniform(1.5, min(length, 7) + 1.5)
        protrusion = rng.uniform(0.8, 2)
        forward = length * rng.uniform(-0.4, 0.4)
        side = rng.choice([-1, 1])
        bottom = rng.uniform(0.3, max(height - 2, 0.5))
        front = side * (depth + protrusion) / 2
        if rng.random() < 0.5:  # a balcony or a porch, with its railing
            placement.add_shape(wall, (width, protrusion, 0.18), (forward, front, bottom))
            placement.add_shape(
                wall._replace(pass_probability=rng.uniform(0, 0.8)),
                (width, 0.06, 1),
                (forward, front + side * protrusion / 2, bottom),
            )
        else:  # an awning
            placement.add_shape(
                wall, (width, protrusion * 2, 0.5), (forward, side * depth / 2, min(height, 2.6)), top_scale=(1, 0.05)
            )
        if rng.random() < 0.4:
            for end in (-1, 1):
                placement.add_shape(
                    wall, (0.2, 0.2, max(bottom, 2.6)), (forward + end * width / 2, front + side * protrusion / 2, 0)
                )


def _add_framed_building(placement: Placement, rng: Random, wall: Material, size: tuple[float, float, float]) -> None:
    """Add piers and bands of wall with glass between them, through which beams reach the interior."""
    length, depth, height = size
    glass = wall._replace(pass_probability=rng.uniform(0.1, 0.95), dropout_probability=rng.uniform(0, 0.8))
    recess = rng.uniform(0.15, 0.7)
    room_depth = rng.uniform(1.5, 5)
    placement.add_shape(glass, (length - recess, depth - recess, height), (0, 0, 0))
    interior = wall._replace(dropout_probability=rng.uniform(0.1, 0.7), bump_height=rng.uniform(0, 1))
    placement.add_shape(interior, (max(length - room_depth, 1), max(depth - room_depth, 1), height))
    storey_height = rng.uniform(2.7, 3.6)
    band_height = rng.uniform(0.7, 1.8)
    sill_height = rng.choice([0.3, rng.uniform(0.8, 1.9)])
    placement.add_shape(wall, (length, depth, sill_height + 1.5), (0, 0, -1.5))
    top = sill_height + storey_height
    while top < height:
        placement.add_shape(wall, (length, depth, band_height), (0, 0, top - band_height))
        top += storey_height
    placement.add_shape(wall, (length + 0.1, depth + 0.1, 0.8), (0, 0, height - 0.7))
    spacing = rng.uniform(2, 4.5)
    pier_fraction = rng.uniform(0.15, 0.7)
    pier_protrusion = rng.choice([0, 0, rng.uniform(0.1, 0.5)])
    for facade, facade_length, facade_depth in ((placement, length, depth), (placement.rotate(1.5708), depth, length)):
        bay_count = max(round(facade_length / spacing), 1)
        pier_width = pier_fraction * facade_length / bay_count
        for index in range(bay_count + 1):
            facade.add_shape(
                wall,
                (pier_width, facade_depth + pier_protrusion, height),
                ((facade_length - pier_width) * (index / bay_count - 0.5), 0, 0),
            )
    if rng.random() < 0.5:
        placement.add_shape(
            wall, (length + 0.9, depth + 0.9, depth * rng.uniform(0.2, 0.5)), (0, 0, height), top_scale=(1, 0.02)
        )


def make_fence_builder(rng: Random) -> PanelBuilder:
    """Return the panel builder of one random fence: rails, pickets, boards or a wall, sometimes overgrown."""
    (make_builder,) = rng.choices(
        [static_objects.make_fence_builder, _make_railing_builder, _make_low_wall_builder], [3, 5, 2]
    )
    add_panel = make_builder(rng)
    if rng.random() < 0.75:
        return add_panel
    leaves = static_objects.sample_foliage_material(rng, 0.5)
    side = rng.choice([-1, 1])

    def add_overgrown_panel(placement: Placement, length: float) -> None:
        add_panel(placement, length)
        if rng.random() < 0.7:
            placement.add_shape(
                leaves, (length * 1.2, 1.3, rng.uniform(1, 3)), (0, side * rng.uniform(0.4, 0.8), 0), (0.7, 0.8, 0.7)
            )

    return add_overgrown_panel


def _make_low_wall_builder(rng: Random) -> PanelBuilder:
    height = rng.uniform(0.4, 1.5)
    thickness = rng.uniform(0.05, 0.4)
    stone = Material("fence", rng.uniform(0.1, 0.45), bump_height=rng.uniform(0.01, 0.08))
    return lambda placement, length: placement.add_shape(stone, (length, thickness, height + 0.3), (0, 0, -0.3))


def _make_railing_builder(rng: Random) -> PanelBuilder:
    height = rng.triangular(0.7, 2, 1.1)
    base_height = rng.choice([0, 0, rng.uniform(0.2, 0.7)])
    wood = Material("fence", rng.uniform(0.1, 0.45), bump_height=rng.uniform(0.02, 0.12))
    # A beam that grazes several slats returns from somewhere among them.
    slats = wood._replace(
        pass_probability=rng.uniform(0.1, 0.9),
        penetration_depth=rng.uniform(0.01, 0.06),
        dropout_probability=rng.uniform(0, 0.2),
    )
    rail_count = rng.randint(2, 4)
    post_width = rng.choice([0.08, 0.12, 0.35])
    has_slats = rng.random() < 0.75

    def add_panel(placement: Placement, length: float) -> None:
        placement.add_shape(wood, (post_width, post_width, height + 0.3), (length / 2, 0, -0.2))
        for index in range(1, rail_count + 1):
            placement.add_shape(wood, (length, 0.05, 0.08), (0, 0, height * index / rail_count - 0.15))
        if has_slats:
            placement.add_shape(slats, (length, 0.16, height), (0, 0, 0))
        if base_height:
            placement.add_shape(wood, (length, 0.28, base_height + 0.3), (0, 0, -0.3))

    return add_panel
