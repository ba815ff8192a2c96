"""Builders of static objects: plants, buildings, fences and street furniture. Sizes are in metres."""

import math
from collections.abc import Callable
from random import Random

from engine.datasets.streets.shapes import BOX, CYLINDER, ELLIPSOID, SOFT_BOX, Material, Placement

PanelBuilder = Callable[[Placement, float], None]  # adds one panel of a fence or hedge, of a given length


def sample_foliage_material(rng: Random, max_penetration_depth: float) -> Material:
    """Return foliage between clipped and dense, and wild and porous."""
    wildness = rng.uniform(0.25, 1)
    penetration_depth = max_penetration_depth * wildness**3
    bump_height = wildness * rng.uniform(0.15, 0.8)
    return Material(
        "vegetation",
        rng.uniform(0.2, 0.45),
        dropout_probability=rng.uniform(0, 0.1),
        penetration_depth=penetration_depth,
        bump_height=bump_height,
    )


def add_bush(placement: Placement, rng: Random, size: float = 0) -> None:
    """Add one to three clumps of foliage about `size` wide, or of a random size if `size` is 0."""
    size = size or rng.uniform(0.6, 2.8)
    leaves = sample_foliage_material(rng, 0.6)
    cut = rng.choice([ELLIPSOID, ELLIPSOID, SOFT_BOX])
    for _ in range(rng.randint(1, 3)):
        width = size * rng.uniform(0.6, 1.2)
        height = width * rng.uniform(0.6, 1.5)
        offset = (size * rng.uniform(-0.4, 0.4), size * rng.uniform(-0.3, 0.3), -height * rng.uniform(0.05, 0.35))
        placement.add_shape(leaves, (width * rng.uniform(1, 1.8), width, height), offset, cut)


def add_weeds(placement: Placement, rng: Random) -> None:
    """Add a low, wide patch of foliage."""
    size = (rng.uniform(1.5, 6), rng.uniform(0.8, 3), rng.uniform(0.7, 1.8))
    placement.add_shape(sample_foliage_material(rng, 0.9), size, (0, 0, -size[2] / 2), SOFT_BOX)


def add_tree(placement: Placement, rng: Random, min_branch_height: float = 1.0) -> None:
    """Add a broadleaf tree or a conifer. A conifer's crown may reach below `min_branch_height`."""
    placement = placement.rotate(rng.uniform(0, math.tau))
    crown_base_height = min_branch_height + rng.uniform(0, 1.8)
    crown_size = rng.uniform(2, 8)
    leaves = sample_foliage_material(rng, 1.8)
    diameter = 0.08 + crown_size * rng.uniform(0.025, 0.08)
    lean = rng.gauss(0, 0.05)
    bark = Material("trunk", rng.uniform(0.2, 0.4), bump_height=0.06)
    placement.add_shape(bark, (diameter, diameter, crown_base_height + 1.3), (0, 0, -0.3), CYLINDER, lean=lean)
    if rng.random() < 0.2:  # a conifer
        placement.add_shape(
            leaves,
            (crown_size * 0.7, crown_size * 0.7, crown_size * 2),
            (0, 0, crown_base_height * 0.5),
            CYLINDER,
            (0.05, 0.05),
        )
        return
    for _ in range(rng.randint(3, 6)):
        width = crown_size * rng.uniform(0.4, 0.8)
        offset = (
            rng.gauss(0, crown_size / 5),
            rng.gauss(0, crown_size / 5),
            crown_base_height + crown_size * rng.uniform(-0.05, 0.4),
        )
        placement.add_shape(leaves, (width, width, width * rng.uniform(0.7, 1.3)), offset, ELLIPSOID)


def add_building(placement: Placement, rng: Random, length: float, depth: float, height: float) -> None:
    """Add a building whose `length` runs along the placement's heading. Both long sides are fronts."""
    window_spacing = rng.uniform(2, 4.5) if height > 3 and rng.random() < 0.9 else 0
    wall = Material("building", rng.uniform(0.15, 0.5), bump_height=rng.uniform(0, 0.08), window_spacing=window_spacing)
    windowless_wall = wall._replace(window_spacing=0)
    placement.add_shape(wall, (length, depth, height + 1.5), (0, 0, -1.5))
    if rng.random() < 0.7:
        roof_top_scale = (1, 0.02) if rng.random() < 0.6 else (0.02, 1)
        placement.add_shape(
            windowless_wall,
            (length + 0.7, depth + 0.7, min(length, depth) * rng.uniform(0.2, 0.5)),
            (0, 0, height),
            top_scale=roof_top_scale,
        )
    for _ in range(rng.randint(0, 8)):
        forward = length * rng.uniform(-0.45, 0.45)
        front = rng.choice([-depth, depth]) / 2
        size, bottom = rng.choice(
            [
                ((rng.uniform(1.5, 4), rng.uniform(0.5, 2.4), rng.uniform(2.2, max(height, 2.5))), 0),  # a bay or porch
                ((rng.uniform(2, 4), 2.2, 1.1), rng.uniform(2.3, 3.2)),  # a balcony
                ((rng.uniform(1, 2.5), 1.4, rng.uniform(0.2, 0.8)), 0),  # steps
                ((0.12, 0.24, height), 0),  # a drainpipe
                ((rng.uniform(0.4, 0.8), 0.4, height), 0),  # a pier
            ]
        )
        placement.add_shape(windowless_wall, size, (forward, front, bottom))
    if rng.random() < 0.4:  # a plinth
        placement.add_shape(windowless_wall, (length + 0.12, depth + 0.12, rng.uniform(1.8, 2.5)), (0, 0, -1.5))


def make_hedge_builder(rng: Random) -> PanelBuilder:
    """Return the panel builder of one random hedge."""
    height = rng.triangular(0.5, 3, 1.2)
    width = rng.uniform(0.6, 2)
    leaves = sample_foliage_material(rng, 0.4)
    wildness = leaves.bump_height / 2

    def add_panel(placement: Placement, length: float) -> None:
        size = (
            length + 0.8,
            width * (1 + rng.uniform(-1, 1) * wildness),
            0.3 + height * (1 + rng.uniform(-1, 1) * wildness),
        )
        placement.add_shape(leaves, size, (0, 0, -0.3), (0.4, 0.75, 0.72))

    return add_panel


def make_fence_builder(rng: Random) -> PanelBuilder:
    """Return the panel builder of one random fence: a wall, boards, pickets or mesh, sometimes on a low wall."""
    pass_probability = rng.choice([0, 0, rng.uniform(0.2, 0.5), rng.uniform(0.5, 0.85)])
    height = rng.uniform(0.5, 2.3)
    thickness = 0.04 if pass_probability else rng.uniform(0.05, 0.3)
    solid = Material("fence", rng.uniform(0.1, 0.45), bump_height=rng.uniform(0.01, 0.1))
    base_height = rng.choice([0, rng.uniform(0.15, 0.6)])
    post_width = thickness + rng.choice([0.03, 0.06, 0.25])

    def add_panel(placement: Placement, length: float) -> None:
        placement.add_shape(
            solid._replace(pass_probability=pass_probability), (length, thickness, height + 0.3), (0, 0, -0.3)
        )
        placement.add_shape(solid, (post_width, post_width, height + 0.08), (length / 2, 0, 0))
        placement.add_shape(solid, (length, thickness + 0.02, 0.06), (0, 0, height - 0.12))
        if base_height:
            placement.add_shape(solid, (length, 0.25, base_height + 0.3), (0, 0, -0.3))

    return add_panel


def make_guard_rail_builder(rng: Random) -> PanelBuilder:
    """Return the panel builder of a steel guard rail."""
    steel = Material("fence", rng.uniform(0.15, 0.4), bump_height=0.04)

    def add_panel(placement: Placement, length: float) -> None:
        placement.add_shape(steel, (length, 0.1, 0.32), (0, 0, 0.43))
        placement.add_shape(steel, (0.1, 0.1, 0.7), (length / 2, 0, -0.1))

    return add_panel


def add_lamp(placement: Placement, rng: Random) -> None:
    """Add a street lamp or a bollard."""
    steel = Material("pole", rng.uniform(0.15, 0.45))
    height = rng.choice([0.9, rng.uniform(3.5, 9), rng.uniform(3.5, 9)])
    diameter = rng.uniform(0.09, 0.22)
    placement.add_shape(steel, (diameter, diameter, height + 0.2), (0, 0, -0.2), CYLINDER)
    if height > 3:
        placement.add_shape(steel, (0.25, rng.uniform(0.4, 1.8), 0.15), (0, 0, height))


def add_sign(placement: Placement, rng: Random) -> None:
    """Add one or two traffic signs on a pole."""
    placement = placement.rotate(rng.gauss(0, 0.4))
    bottom = rng.choice([0.7, rng.uniform(1.7, 2.4), rng.uniform(1.7, 2.4)])
    foil = Material("traffic-sign", rng.uniform(0.6, 0.99))
    for _ in range(rng.randint(1, 2)):
        width = rng.uniform(0.45, 0.95)
        height = rng.uniform(0.35, 0.85)
        cut, top_scale = rng.choice([(BOX, (1, 1)), ((0, 1, 1), (1, 1)), (BOX, (1, 0.05))])
        placement.add_shape(foil, (0.04, width, height), (0.05, 0, bottom), cut, top_scale)
        bottom += height + 0.04
    placement.add_shape(Material("pole", 0.3), (0.08, 0.08, bottom + 0.1), (0, 0, -0.2), CYLINDER)


def add_clutter(placement: Placement, rng: Random) -> None:
    """Add an unlabelled object such as a bin or a cabinet, which the benchmark does not score."""
    size = (rng.uniform(0.4, 1.3), rng.uniform(0.35, 0.8), rng.uniform(0.5, 1.4))
    placement.add_shape(Material(None, rng.uniform(0.1, 0.5)), size, cut=rng.choice([BOX, CYLINDER, SOFT_BOX]))
