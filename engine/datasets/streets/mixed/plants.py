"""Builders of trees with limbs, in leaf or bare, shrubs and clipped hedges. Sizes are in metres."""

import math
from random import Random

from engine.datasets.streets import static_objects
from engine.datasets.streets.shapes import CYLINDER, ELLIPSOID, SOFT_BOX, Material, Placement
from engine.datasets.streets.static_objects import PanelBuilder, sample_foliage_material


def add_tree(placement: Placement, rng: Random, min_branch_height: float = 1.0) -> None:
    """Add a tree with a forked trunk, or sometimes a tree of `streets`."""
    if rng.random() < 0.3:
        static_objects.add_tree(placement, rng, min_branch_height)
        return
    placement = placement.rotate(rng.uniform(0, math.tau))
    crown_base_height = min_branch_height + rng.uniform(0, 2.2)
    crown_size = rng.uniform(2, 9)
    leaves = sample_foliage_material(rng, 1.8)
    if rng.random() < 0.3:  # twigs alone stop few beams
        leaves = leaves._replace(penetration_depth=rng.uniform(2, 7))
    diameter = 0.1 + crown_size * rng.uniform(0.025, 0.08)
    lean = rng.gauss(0, 0.06)
    bark = Material("trunk", rng.uniform(0.2, 0.4), bump_height=rng.uniform(0.03, 0.1))
    placement.add_shape(bark, (diameter, diameter, crown_base_height + 0.6), (0, 0, -0.3), CYLINDER, lean=lean)
    placement.add_shape(bark, (diameter * 1.35, diameter * 1.35, 0.7), (0, 0, -0.3), CYLINDER, (0.7, 0.7))
    # As in SemanticKITTI, what is within the crown counts as vegetation.
    fork_offset = lean * (crown_base_height + 0.3)
    limb = bark._replace(label="vegetation")
    for _ in range(rng.randint(2, 4)):
        size = (diameter * 0.6, diameter * 0.6, crown_size * rng.uniform(0.4, 0.8))
        placement.rotate(rng.gauss(0, 1.2)).add_shape(
            limb, size, (fork_offset, 0, crown_base_height + 0.1), CYLINDER, (0.3, 0.3), rng.gauss(0, 0.45)
        )
    for _ in range(rng.randint(3, 5)):
        width = crown_size * rng.uniform(0.45, 0.85)
        offset = (
            fork_offset + rng.gauss(0, crown_size / 5),
            rng.gauss(0, crown_size / 5),
            crown_base_height + crown_size * rng.uniform(-0.1, 0.35),
        )
        placement.add_shape(leaves, (width, width, width * rng.uniform(0.7, 1.3)), offset, ELLIPSOID)


def add_shrub(placement: Placement, rng: Random) -> None:
    """Add a garden plant of about the size of a person or a bicycle."""
    leaves = Material(
        "vegetation",
        rng.uniform(0.2, 0.45),
        penetration_depth=rng.uniform(0.02, 0.15),
        bump_height=rng.uniform(0.04, 0.2),
    )
    if rng.random() < 0.3:
        leaves = leaves._replace(penetration_depth=rng.uniform(0.3, 1.5))
    width = rng.uniform(0.5, 1.6)
    kind_sample = rng.random()
    if kind_sample < 0.35:  # clipped to a ball or an egg
        placement.add_shape(
            leaves, (width, width, width * rng.uniform(0.8, 2.2)), (0, 0, -0.1), rng.choice([ELLIPSOID, SOFT_BOX])
        )
    elif kind_sample < 0.6:  # a small conifer
        placement.add_shape(leaves, (width, width, width * rng.uniform(1, 2.8)), (0, 0, 0), CYLINDER, (0.1, 0.1))
    elif kind_sample < 0.8:  # the end of a hedge
        size = (rng.uniform(1, 3), width * 0.6, rng.uniform(0.7, 1.7))
        placement.rotate(rng.choice([0, math.pi / 2])).add_shape(leaves, size, (0, 0, -0.1), (0.5, 0.7, 0.65))
    else:  # a young tree
        crown_base_height = rng.uniform(1.2, 2.4)
        diameter = rng.uniform(0.08, 0.3)
        placement.add_shape(
            Material("trunk", 0.3, bump_height=0.08),
            (diameter, diameter, crown_base_height + 0.3),
            cut=CYLINDER,
            lean=rng.gauss(0, 0.05),
        )
        placement.add_shape(
            leaves._replace(penetration_depth=rng.uniform(0.2, 2)),
            (width * 1.8, width * 1.8, width * 2),
            (0, 0, crown_base_height),
            ELLIPSOID,
        )


def make_hedge_builder(rng: Random) -> PanelBuilder:
    """Return the panel builder of one random hedge, clipped or as in `streets`."""
    if rng.random() < 0.5:
        return static_objects.make_hedge_builder(rng)
    height = rng.uniform(0.6, 2.8)
    width = rng.uniform(0.5, 1.3)
    leaves = Material(
        "vegetation",
        rng.uniform(0.2, 0.45),
        penetration_depth=rng.uniform(0.02, 0.12),
        bump_height=rng.uniform(0.04, 0.2),
    )

    def add_panel(placement: Placement, length: float) -> None:
        placement.add_shape(leaves, (length + 0.1, width, height + 0.3), (0, 0, -0.3), (0, 0.72, 0.72))

    return add_panel
