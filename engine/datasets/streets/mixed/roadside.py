"""Layout of one side of a street, with more objects and more kinds of ground."""

import math
from typing import ClassVar

import numpy as np

from engine.datasets.streets import static_objects
from engine.datasets.streets.ground import Surface
from engine.datasets.streets.mixed import furniture, people, plants, structures, vehicles
from engine.datasets.streets.roadside import BuilderSet, Interval, ObjectBuilder, Roadside
from engine.datasets.streets.shapes import SHAPE_DTYPE

_LARGE_VEHICLES = [*[vehicles.add_truck] * 3, vehicles.add_bus, vehicles.add_camper, vehicles.add_trailer]
_PEDESTRIANS = [*[people.add_person] * 4, people.add_person_group]
_PARKED_TWO_WHEELERS = [people.add_bicycle, people.add_bicycle_rack, people.add_motorcycle, people.add_motorcycle]


class MixedRoadside(Roadside):
    """The roadside of `streets-mixed`."""

    builders: ClassVar[BuilderSet] = BuilderSet(
        vehicles=[*[vehicles.add_car] * 24, *_LARGE_VEHICLES],
        riders=[*[people.add_bicyclist] * 7, *[people.add_motorcyclist] * 5],
        sidewalk_objects=[*_PEDESTRIANS, *_PARKED_TWO_WHEELERS, static_objects.add_clutter],
        add_car=vehicles.add_car,
        add_lamp=furniture.add_pole,
        add_sign=furniture.add_sign,
        add_tree=plants.add_tree,
        make_fence_builder=structures.make_fence_builder,
        make_hedge_builder=plants.make_hedge_builder,
        add_building=structures.add_building,
    )
    _previous_vehicle = math.inf, math.inf, 0.0  # its position, kerb distance and half length

    def add_parked_vehicle(
        self, position: float, kerb_distance: float, yaw: float, candidate_builders: list[ObjectBuilder]
    ) -> None:
        """Add a vehicle, unless it is parked parallel to the kerb and would overlap the previous one."""
        first_shape_index = len(self.shapes)
        super().add_parked_vehicle(position, kerb_distance, yaw, candidate_builders)
        vehicle_shapes = np.array(self.shapes[first_shape_index:], SHAPE_DTYPE)
        half_length = 0 if yaw else (np.abs(vehicle_shapes["forward"]) + vehicle_shapes["length"] / 2).max()
        previous_position, previous_kerb_distance, previous_half_length = self._previous_vehicle
        is_overlapping = (
            kerb_distance == previous_kerb_distance
            and abs(position - previous_position) < half_length + previous_half_length
        )
        if half_length and is_overlapping:
            del self.shapes[first_shape_index:]
        else:
            self._previous_vehicle = (position, kerb_distance, half_length)

    def add_pavement(self, interval: Interval, district: str, has_parking_lane: bool) -> float:
        rng = self.rng
        kerb_distance = super().add_pavement(interval, district, has_parking_lane)
        if has_parking_lane and rng.random() < 0.4:
            self._add_parking_strip(interval)
        if district in ("country", "highway"):
            if rng.random() < 0.5:
                self.fill_surface(
                    Surface.MEADOW, interval, (rng.uniform(0, 1), 1 if kerb_distance > 3.5 else kerb_distance)
                )
        else:
            for position in self.sample_positions(interval, 8, 40):  # the kerb drops at a gateway
                self.fill_surface(
                    Surface.DRIVEWAY, (position, position + rng.uniform(3, 6)), (2.1 * has_parking_lane, kerb_distance)
                )
        if district != "highway":
            for position in self.sample_positions(interval, 1.5, 14 if district == "suburb" else 30):
                plants.add_shrub(self.make_placement(position, kerb_distance + rng.uniform(0.3, 3.5)), rng)
        return kerb_distance

    def _add_parking_strip(self, interval: Interval) -> None:
        """Add bays along the kerb, separated by extensions of the sidewalk or by grass."""
        self.fill_surface(Surface.PARKING, interval, (0, 2.1))
        for position in self.sample_positions(interval, 12, 35):
            surface = self.rng.choice([Surface.SIDEWALK, Surface.GRASS])
            self.fill_surface(surface, (position, position + self.rng.uniform(1, 3)), (0, 2.1))

    def add_lots(self, interval: Interval, kerb_distance: float, district: str) -> None:
        start = interval[0]
        while start < interval[1] - 4:
            end = min(start + self.rng.uniform(20, 50), interval[1])
            if self.rng.random() < 0.25 and end - start > 10:
                self.rng.choice([self.add_lawn_lot, self.add_lawn_lot, self.add_yard_lot])((start, end), kerb_distance)
            else:
                super().add_lots((start, end), kerb_distance, district)
            start = end

    def add_lawn_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add short or long grass with isolated objects, and another lot behind it."""
        rng = self.rng
        back = kerb_distance + self.rng.uniform(5, 22)
        self.fill_surface(rng.choice([Surface.GRASS, Surface.MEADOW]), interval, (kerb_distance, back))
        if rng.random() < 0.4:
            path_start = rng.uniform(*interval)
            self.fill_surface(Surface.SIDEWALK, (path_start, path_start + rng.uniform(1.2, 3)), (kerb_distance, back))
        if rng.random() < 0.4:
            fence_distance = rng.uniform(kerb_distance, back)
            self.add_boundary(
                self.builders.make_fence_builder(rng), (interval[0], fence_distance), (interval[1], fence_distance)
            )
        for builder, area_per_object in (
            (self.builders.add_tree, 120),
            (self.builders.add_lamp, 250),
            (self.builders.add_sign, 300),
            (people.add_person, 400),
        ):
            self.scatter_objects(builder, interval, (kerb_distance + 0.5, back), area_per_object)
        self.scatter_objects(plants.add_shrub, interval, (kerb_distance + 0.5, back), 100)
        rng.choice([self.add_house_lot, self.add_terrace_lot, self.add_thicket_lot])(interval, back)

    def add_yard_lot(self, interval: Interval, kerb_distance: float) -> None:
        """Add a forecourt or a depot, with vehicles in front of a building."""
        rng = self.rng
        depth = self.rng.uniform(7, 20)
        surface = rng.choice([Surface.YARD, Surface.PARKING, Surface.SIDEWALK])
        self.fill_surface(surface, interval, (kerb_distance, kerb_distance + depth + 1))
        if rng.random() < 0.35:
            self.add_boundary(
                self.builders.make_fence_builder(rng),
                (interval[0], kerb_distance + 0.2),
                (interval[1], kerb_distance + 0.2),
            )
        for position in self.sample_positions(interval, 7, 16):
            placement = self.make_placement(position, kerb_distance + depth / 2, rng.uniform(0, math.tau))
            rng.choice([*_LARGE_VEHICLES, *[vehicles.add_car] * 4])(placement, rng)
        self.scatter_objects(
            rng.choice(self.builders.sidewalk_objects), interval, (kerb_distance + 0.5, kerb_distance + depth), 120
        )
        self.add_building(interval, kerb_distance + depth, rng.uniform(3.5, 9))
