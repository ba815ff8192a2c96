"""Simulated weather and sensor faults. A condition is written `fog:heavy`, or with a physical strength, `fog:80`."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.common.errors import SquallError, get_choice
from engine.scans.scan import Scan, estimate_sensor_z
from engine.weather import air, faults
from engine.weather.base import EffectNotApplicableError, Weathered, build_weathered
from engine.weather.condition import SEVERITIES, Condition
from engine.weather.wet_ground import simulate_wet_ground

# Increment after any change to an effect or to its scoring, so that earlier results stay on separate boards.
VERSION = 2


class Effect(NamedTuple):
    """A simulated weather or sensor fault. All strengths are in `unit`."""

    simulate: Callable[[Scan, float, np.random.Generator], Weathered]
    unit: str
    strengths: tuple[float, float, float]  # one for each of SEVERITIES
    strength_range: tuple[float, float]  # the minimum and maximum that are accepted
    weakest_strength: float  # the one that changes a scan least
    slider_strengths: tuple[float, ...]  # includes `strengths`
    requirement: str = ""  # what a scan must have for the effect to apply, as a phrase for messages

    def apply(self, scan: Scan, strength: float, rng: np.random.Generator) -> Weathered:
        """Return `scan` under this effect, or unchanged with a `skip_reason` if it does not meet the requirement."""
        try:
            return self.simulate(scan, strength, rng)
        except EffectNotApplicableError:
            return replace(build_weathered(scan), skip_reason=f"it needs {self.requirement}")


_PERCENTAGES = (5, 10, 22, 25, 38, 50, 65, 75, 85, 95)
WEATHER = {
    "fog": Effect(
        air.simulate_fog,
        unit="m of visibility",
        strengths=(200, 100, 50),
        strength_range=(5, 1e5),
        weakest_strength=1e5,
        slider_strengths=(1000, 400, 200, 140, 100, 70, 50, 30, 15),
    ),
    "rain": Effect(
        partial(air.simulate_precipitation, air.RAIN),
        unit="mm/h",
        strengths=(2.5, 10, 50),
        strength_range=(0.01, 200),
        weakest_strength=0.01,
        slider_strengths=(1, 2.5, 5, 10, 25, 50, 100, 200),
    ),
    "snow": Effect(
        partial(air.simulate_precipitation, air.SNOW),
        unit="mm/h of water",
        strengths=(1, 3, 10),
        strength_range=(0.01, 50),
        weakest_strength=0.01,
        slider_strengths=(0.3, 1, 2, 3, 5, 10, 20, 50),
    ),
    "wet_ground": Effect(
        simulate_wet_ground,
        unit="mm of water",
        strengths=(0.4, 0.8, 1.2),
        strength_range=(0, 10),
        weakest_strength=0,
        slider_strengths=(0.2, 0.4, 0.6, 0.8, 1, 1.2),
        requirement="ground below the sensor",
    ),
}
FAULTS = {
    "motion_blur": Effect(
        faults.simulate_motion_blur,
        unit="m of shake",
        strengths=(0.2, 0.25, 0.3),
        strength_range=(0, 5),
        weakest_strength=0,
        slider_strengths=(0.1, 0.2, 0.25, 0.3, 0.5),
    ),
    "beam_missing": Effect(
        faults.simulate_beam_missing,
        unit="% of beams",
        strengths=(22, 38, 50),
        strength_range=(0, 95),
        weakest_strength=0,
        slider_strengths=_PERCENTAGES,
    ),
    "crosstalk": Effect(
        faults.simulate_crosstalk,
        unit="% of points",
        strengths=(0.6, 0.8, 1),
        strength_range=(0, 50),
        weakest_strength=0,
        slider_strengths=(0.2, 0.4, 0.6, 0.8, 1, 2, 5),
    ),
    "incomplete_echo": Effect(
        faults.simulate_incomplete_echo,
        unit="% of vehicle points",
        strengths=(75, 85, 95),
        strength_range=(0, 100),
        weakest_strength=0,
        slider_strengths=_PERCENTAGES,
        requirement="ground truth, to find the vehicles",
    ),
    "cross_sensor": Effect(
        faults.simulate_cross_sensor,
        unit="% of beams",
        strengths=(25, 50, 75),
        strength_range=(0, 95),
        weakest_strength=0,
        slider_strengths=_PERCENTAGES,
    ),
    "intensity_gain": Effect(
        faults.simulate_intensity_gain,
        unit="times the intensity",
        strengths=(2, 0.25, 0.1),
        strength_range=(0, 100),
        weakest_strength=1,
        slider_strengths=(10, 4, 2, 0.5, 0.25, 0.1),
        requirement="intensity",
    ),
}
EFFECTS = WEATHER | FAULTS


def parse_strength(condition: Condition) -> float:
    """Return the strength of the simulated `condition`, in its effect's unit.

    Raises SquallError if the effect is unknown, or the level is neither a severity nor a number in range.
    """
    effect = get_choice("weather", condition.effect, EFFECTS)
    if condition.level in SEVERITIES:
        return effect.strengths[SEVERITIES.index(condition.level)]
    try:
        strength = float(condition.level)
    except ValueError:
        strength = math.nan
    min_strength, max_strength = effect.strength_range
    if not min_strength <= strength <= max_strength:
        raise SquallError(
            f"{condition.effect} takes {', '.join(SEVERITIES)}, or {min_strength:g} to {max_strength:g} {effect.unit}, "
            f"not '{condition.level}'."
        )
    return strength


def apply_weather(scan: Scan, condition: str, sensor_z: float = 0.0) -> Weathered:
    """Return `scan` under the simulated `condition`. Raises SquallError if `condition` is invalid.

    The seed depends only on the effect and the scan's points, so every model is scored on the same result, and all
    strengths of an effect use the same random numbers.
    `sensor_z` is the sensor's height in metres above the origin, for a scan in its vehicle's frame.
    """
    condition = Condition(condition)
    strength = parse_strength(condition)
    effect = EFFECTS[condition.effect]
    seed = hashlib.sha256(condition.effect.encode() + scan.xyz[:: len(scan) // 64 + 1].tobytes()).digest()
    rng = np.random.default_rng(int.from_bytes(seed[:16]))
    sensor_z = sensor_z or estimate_sensor_z(scan.height)
    if not sensor_z:
        return effect.apply(scan, strength, rng)
    weathered = effect.apply(scan.translate((0, 0, -sensor_z)), strength, rng)
    # Translating there and back rounds, so points that did not move take their original coordinates.
    retained_mask = ~weathered.lost
    translated_xyz = weathered.scan.translate((0, 0, sensor_z)).xyz
    xyz = np.where(weathered.moved[retained_mask, None], translated_xyz, scan.xyz[retained_mask])
    return replace(weathered, scan=replace(weathered.scan, xyz=xyz))
