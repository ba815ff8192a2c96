"""Squall's own method."""

import math
from typing import Literal

from numpy.random import Generator
from pydantic import Field

from engine.augment import drop_and_jitter, strong_view
from engine.methods.base import INTENSITY_HELP, Draw
from engine.methods.dguil import DGUIL
from engine.recipe import Intensity
from engine.scans.scan import Scan
from engine.weather import EFFECTS


class Squall(DGUIL):
    """Our own: DGUIL on scans under simulated weather, wide jitter and point loss, with no trust in raw intensity."""

    class Options(DGUIL.Options):
        intensity: Intensity = Field("rank", description=INTENSITY_HELP)
        weathers: tuple[Literal["fog", "rain", "snow"], ...] = Field(
            ("fog", "rain", "snow"), description="Effects to use"
        )
        weather_probability: float = Field(0.4, ge=0, le=1, description="Fraction of scans put under one of them")
        damage_probability: float = Field(0.5, ge=0, le=1, description="Fraction of scans with wide jitter and loss")
        max_jitter: float = Field(0.05, ge=0, le=2, description="Their jitter is drawn from 0 to this, in metres")
        max_drop: float = Field(0.7, ge=0, le=1, description="They lose a random fraction of points below this")

    @staticmethod
    def views(scan: Scan, options: Options, rng: Generator, draw: Draw) -> list[Scan]:  # type: ignore[override]
        if options.weathers and rng.random() < options.weather_probability:
            effect = EFFECTS[options.weathers[rng.integers(len(options.weathers))]]
            light, _, heavy = effect.strengths
            strength = light * math.pow(heavy / light, rng.random())  # log-uniform
            scan = effect.apply(scan, strength, rng).scan
        if rng.random() < options.damage_probability:
            scan = drop_and_jitter(scan, rng, options.max_jitter, options.max_drop)
        return [strong_view(scan, rng)]

    def trained_weather(self) -> list[str]:
        return list(self.options.weathers) if self.options.weather_probability else []
