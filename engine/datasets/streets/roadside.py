"""Layout of one side of a street, from the kerb outward."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import ClassVar, NamedTuple

from engine.datasets.streets import static_objects, traffic
from engine.datasets.streets.ground import Ground, Surface
from engine.datasets.streets.shapes import Placement

Interval = tuple[float, float]
ObjectBuilder = Callable[[Placement, Random], None]


class BuilderSet(NamedTuple):
    """The builders of a street's objects. One that is listed twice is sampled twice as often."""

    vehicles: list[ObjectBuilder]
    riders: list[ObjectBuilder]
    sidewalk_objects: list[ObjectBuilder]
    add_car: ObjectBuilder = traffic.add_car
    add_lamp: ObjectBuilder = static_objects.add_lamp
    add_sign: ObjectBuilder = static_objects.add_sign
    add_tree: Callable[..., None] = static_objects.add_tree
    make_fence_builder: Callable[[Random], static_objects.PanelBuilder] = static_objects.make_fence_builder
    make_hedge_builder: Callable[[Random], static_objects.PanelBuilder] = static_objects.make_hedge_builder
    add_building: Callable[[Placement, Random, float, float, float], None] = static_objects.add_building


@dataclass
class Roadside:
    """Adds surfaces and objects to one side of a street.

    Its coordinates, in metres, are `position` along the street and `kerb_distance` outward from the kerb. An `interval`
    is a range of positions. Each `add_*_lot` method fills `interval` from `kerb_distance` outward.
    """

    builders: ClassVar[BuilderSet] = BuilderSet(
        vehicles=[*[traffic.add_car] * 22, traffic.add_truck, traffic.add_other_vehicle],
        riders=[*[traffic.add_bicyclist] * 5, *[traffic.add_motorcyclist] * 3],
        sidewalk_objects=[
            *[traffic.add_person] * 3,
            *[traffic.add_bicycle] * 2,
            traffic.add_motorcycle,
            *[static_objects.add_clutter] * 3,
        ],
    )

    rng: Random
    ground: Ground
    shapes: list[tuple[float, ...]]
    kerb_coordinate: float  # y of the kerb, or x in a side street
    outward_sign: int  # +1 or -1: the direction away from the street, along that axis
    is_side_street: bool  # side streets run along y

    def make_placement(self, position: float, kerb_distance: float, yaw: float = 0) -> Placement:
        """Return the placement at these roadside coordinates, with `yaw` relative to the street's direction."""
        lateral_coordinate = self.kerb_coordinate + self.outward_sign * kerb_distance
        if self.is_side_street:
            return Placement(self.shapes, lateral_coordinate, position, yaw + math.pi / 2)
        return Placement(self.shapes, position, lateral_coordinate, yaw)

    def fill_surface(self, surface: Surface, interval: Interval, kerb_distances: Interval) -> None:
        """Set the rectangle `interval` by `kerb_distances` to `surface`."""
        lateral_interval = (
            self.kerb_coordinate + self.outward_sign * kerb_distances[0],
            self.kerb_coordinate + self.outward_sign * kerb_distances[1],
        )
        if self.is_side_street:
            self.ground.fill_surface(surface, lateral_interval, interval)
        else:
            self.ground.fill_surface(surface, interval, lateral_interval)

    def sample_positions(self, interval: Interval, min_spacing: float, max_spacing: float) -> Iterator[float]:
        """Yield ascending positions in `interval`, at random gaps from `min_spacing` to `max_spacing`."""
        position = interval[0] + self.rng.uniform(min_spacing / 2, max_spacing)
        while position < interval[1] - min_spacing / 2:
            yield position
            position += self.rng.uniform(min_spacing, max_spacing)

    def scatter_objects(
        self, builder: ObjectBuilder, interval: Interval, kerb_distances: Interval, area_per_object: float
    ) -> None:
        """Call `builder` at random points of a rectangle, on average once per `area_per_object` square metres."""
        expected_count = (interval[1] - interval[0]) * (kerb_distances[1] - kerb_distances[0]) / area_per_object
        for _ in range(int(expected_count + self.rng.random())):
            builder(self.make_placement(self.rng.uniform(*interval), self.rng.uniform(*kerb_distances)), self.rng)

    def add_boundary(self, add_panel: static_objects.PanelBuilder, start: Interval, end: Interval) -> None:
        """Add panels of about 2.5 m on an axis-aligned line. `start` and `end` are (position, kerb distance)."""
        length = math.dist(start, end)
        yaw = 0 if start[1] == end[1] else math.pi / 2
        panel_count = max(round(length / 2.5), 1)
        for index in range(panel_count):
            position, kerb_distance = (
                a + (b - a) * (index + 0.5) / panel_count for a, b in zip(start, end, strict=True)
            )
            add_panel(self.make_placement(position, kerb_distance, yaw), length / panel_count)

    def add_parked_vehicle(
        self, position: float, kerb_distance: float, yaw: float, candidate_builders: list[ObjectBuilder]
    ) -> None:
        """Add a vehicle from one of `candidate_builders`, facing either way along `yaw`, slightly misaligned."""
        heading = yaw + self.rng.choice([0, math.pi]) + self.rng.gauss(0, 0.04)
        builder = self.rng.choice(candidate_builders)
        builder(self.make_placement(position, kerb_distance + self.rng.gauss(0, 0.12), heading), self.rng)

    def add_pavement(self, interval: Interval, district: str, has_parking_lane: bool) -> float:
        """Add the parking lane, verge and sidewalk with their objects. Return their total width."""
        rng = self.rng
        kerb_distance = 0.0
        is_rural = district in ("country", "highway")
        if has_parking_lane:
            # Cars are parked on the road, in bays or on the sidewalk.
            self.fill_surface(
                rng.choice([Surface.ROAD, Surface.ROAD, Surface.PARKING, Surface.SIDEWALK]), interval, (0, 2.1)
            )
            for position in self.sample_positions(interval, 5.3, rng.choice([6.5, 9, 25])):
                self.add_parked_vehicle(position, 1.05, 0, self.builders.vehicles)
            kerb_distance = 2.1
        elif not is_rural and rng.random() < 0.1:
            kerb_distance = self.add_parking_bays(interval, 0)
        verge_start = kerb_distance
        if is_rural or rng.random() < 0.25:
            kerb_distance += rng.uniform(1, 3.5)
            if district == "highway" or (is_rural and rng.random() < 0.25):
                self.add_boundary(
                    static_objects.make_guard_rail_builder(rng),
                    (interval[0], verge_start + 0.6),
                    (interval[1], verge_start + 0.6),
                )
            elif rng.random() < 0.3:  # a planted strip
                for position in self.sample_positions(interval, 2, 9):
                    add_plant = rng.choice([static_objects.add_bush, static_objects.add_weeds])
                    add_plant(self.make_placement(position, (verge_start + kerb_distance) / 2 + 0.5), rng)
            elif rng.random() < 0.7:
                for position in self.sample_positions(interval, 6, 16):
                    self.builders.add_tree(self.make_placement(position, (verge_start + kerb_distance) / 2), rng, 2)
        if not is_rural or (district == "country" and rng.random() < 0.4):
            sidewalk = (kerb_distance, kerb_distance + rng.triangular(1.2, 6.5 if district == "town" else 4.5, 1.8))
            self.fill_surface(Surface.SIDEWALK, interval, sidewalk)
            for position in self.sample_positions(interval, 2, 22 if district == "town" else 50):
                yaw = rng.choice([0, math.pi, rng.uniform(0, math.tau)])
                builder = rng.choice(self.builders.sidewalk_objects)
                builder(self.make_placement(position, rng.uniform(sidewalk[0] + 0.4, sidewalk[1] - 0.3), yaw), rng)
            if district == "town" and rng.random() < 0.3:
                for position in self.sample_positions(interval, 7, 20):
                    self.builders.add_tree(self.make_placement(position, sidewalk[0] + 0.6), rng, 2.2)
            kerb_distance = sidewalk[1]
        for builder in (self.builders.add_lamp, self.builders.add_sign):
            for position in self.sample_positions(interval, 6, 50):
                builder(self.make_placement(position, rng.choice([verge_start + 0.4, kerb_distance - 0.2])), rng)
        return kerb_distance

    def add_parking_bays(self, interval: Interval, kerb_distance: float) -> float:
        """Add a row of perpendicular bays with cars. Return the kerb distance of its outer edge."""
        self.fill_surface(Surface.PARKING, interval, (kerb_distance, kerb_distance + 5.2))
        for position in self.sample_positions(interval, 2.5, self.rng.choice([2.8, 5, 10])):
            self.add_parked_vehicle(position, kerb_distance + 2.6, math.pi / 2, [self.builders.add_car])
        return kerb_distance + 5.2

    def add_lots(self, interval: Interval, kerb_distance: float, district: str) -> None:
        """Divide `interval` into lots, of kinds that depend on `district`, and fill each."""
        lot_builders = {
            "town": [self.add_terrace_lot] * 6
            + [self.add_house_lot, self.add_house_lot, self.add_car_park_lot, self.add_park_lot],
            "suburb": [self.add_house_lot] * 7
            + [self.add_terrace_lot, self.add_park_lot, self.add_thicket_lot, self.add_car_park_lot],
            "country": [self.add_thicket_lot] * 4
            + [self.add_park_lot] * 2
            + [self.add_field_lot] * 2
            + [self.add_house_lot],
            "highway": [self.add_thicket_lot] * 3 + [self.add_field_lot] * 2,
        }[district]
        start = interval[0]
        while start < interval[1] - 4:
            end = min(start + self.rng.uniform(12, 28), interval[1])
            self.rng.choice(lot_builders)((start, end), kerb_distance)
            start = end

    def add_building(self, interval: Interval, kerb_distance: float, height: float) -> float:
        """Add a building whose front is at `kerb_distance`. Return the kerb distance of its back."""
        depth = self.rng.uniform(7, 13) if height > 3 else 6
        placement = self.make_placement(sum(interval) / 2, kerb_distance + depth / 2, self.rng.gauss(0, 0.03))
        self.builders.add_building(placement, self.rng, interval[1] - interval[0], depth, height)
        return kerb_distance + depth

    def add_terrace_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add a town building at or near the pavement, sometimes beside a fenced gap."""
        rng = self.rng
        front = kerb_distance + rng.choice([0.1, 0.1, rng.uniform(0.5, 4)])
        self.fill_surface(
            rng.choice([Surface.SIDEWALK, Surface.SIDEWALK, Surface.YARD]), interval, (kerb_distance, front + 12)
        )
        gap = min(rng.choice([0, 0, rng.uniform(2, 5)]), (interval[1] - interval[0]) / 2)
        self.add_building((interval[0], interval[1] - gap), front, rng.uniform(5, 14))
        if gap:
            self.add_boundary(self.builders.make_fence_builder(rng), (interval[1] - gap, front), (interval[1], front))
            self.add_building(
                (interval[1] - gap - 3, interval[1] + 3), front + rng.uniform(12, 20), rng.uniform(2.5, 7)
            )
        self.scatter_objects(
            static_objects.add_bush, interval, (kerb_distance + 0.6, max(front, kerb_distance + 0.6)), 25
        )

    def add_house_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add a detached house with a driveway and a garden, and another building behind it."""
        rng = self.rng
        start, end = interval
        front = kerb_distance + rng.uniform(2, 8)
        driveway_width = min(rng.uniform(3, 5.5), (end - start) / 2)
        garden = (start + driveway_width, end)
        self.fill_surface(
            rng.choice([Surface.DRIVEWAY, Surface.DRIVEWAY, Surface.PARKING]),
            (start, garden[0]),
            (kerb_distance, front + 4),
        )
        if rng.random() < 0.45:
            self.add_parked_vehicle(
                start + driveway_width / 2, kerb_distance + rng.uniform(2.7, 4), math.pi / 2, [self.builders.add_car]
            )
        if rng.random() < 0.7:
            self.add_building((start, garden[0]), front + 4, rng.uniform(2.3, 2.9))  # a garage
        back = self.add_building(
            (garden[0] + 0.5, max(end - rng.uniform(0.5, 4), garden[0] + 2)), front, rng.uniform(3.2, 8)
        )
        for probability, make_builder, inset in (
            (0.55, self.builders.make_fence_builder, 0.1),
            (0.45, self.builders.make_hedge_builder, 0.8),
        ):
            if rng.random() < probability:
                add_panel = make_builder(rng)
                self.add_boundary(add_panel, (garden[0], kerb_distance + inset), (end, kerb_distance + inset))
                self.add_boundary(add_panel, (end - inset, kerb_distance + inset), (end - inset, front + 5))
        if rng.random() < 0.25:
            self.scatter_objects(static_objects.add_weeds, garden, (kerb_distance + 1, front), 12)
            self.fill_surface(Surface.UNDERGROWTH, garden, (kerb_distance + 0.2, front))
        self.scatter_objects(static_objects.add_bush, garden, (kerb_distance + 1, front), rng.uniform(5, 25))
        self.scatter_objects(self.builders.add_tree, garden, (kerb_distance + 1, front), 60)
        self.scatter_objects(self.builders.add_tree, interval, (back, back + 12), 110)
        self.add_building((start + 2, max(end - 4, start + 5)), back + rng.uniform(10, 25), rng.uniform(4, 8))

    def add_car_park_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add one or two rows of parking bays, with a terrace or a thicket behind them."""
        kerb_distance = self.add_parking_bays(interval, kerb_distance)
        if self.rng.random() < 0.5:
            self.fill_surface(Surface.PARKING, interval, (kerb_distance, kerb_distance + 6))
            kerb_distance = self.add_parking_bays(interval, kerb_distance + 6)
        self.rng.choice([self.add_terrace_lot, self.add_thicket_lot])(interval, kerb_distance + 0.5)

    def add_park_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add scattered trees and bushes, with a terrace or a thicket behind them."""
        rng = self.rng
        back = kerb_distance + rng.uniform(8, 25)
        self.scatter_objects(self.builders.add_tree, interval, (kerb_distance + 1, back), rng.uniform(40, 120))
        self.scatter_objects(static_objects.add_bush, interval, (kerb_distance + 1, back), rng.uniform(30, 120))
        rng.choice([self.add_terrace_lot, self.add_thicket_lot])(interval, back)

    def add_thicket_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add undergrowth, dense bushes and trees, sometimes behind a fence."""
        rng = self.rng
        if rng.random() < 0.2:
            self.add_boundary(
                self.builders.make_fence_builder(rng),
                (interval[0], kerb_distance + 0.2),
                (interval[1], kerb_distance + 0.2),
            )
        self.fill_surface(Surface.UNDERGROWTH, interval, (kerb_distance + rng.uniform(0, 2), kerb_distance + 25))
        self.scatter_objects(static_objects.add_weeds, interval, (kerb_distance + 1, kerb_distance + 4), 10)
        for position in self.sample_positions(interval, 1.5, rng.uniform(3, 8)):
            size = rng.uniform(1.5, 5)
            static_objects.add_bush(
                self.make_placement(position, kerb_distance + size * 0.6 + rng.uniform(0, 3)), rng, size
            )
        self.scatter_objects(
            self.builders.add_tree, interval, (kerb_distance + 1.5, kerb_distance + 16), rng.uniform(30, 70)
        )

    def add_field_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add a meadow with a thicket behind it."""
        depth = self.rng.uniform(15, 50)
        self.fill_surface(Surface.MEADOW, interval, (kerb_distance, kerb_distance + depth))
        self.scatter_objects(static_objects.add_weeds, interval, (kerb_distance + 1, kerb_distance + depth), 200)
        self.add_thicket_lot(interval, kerb_distance + depth)
