"""Named sets of simulated conditions, and the parsing and sorting of condition names.

The sets are fixed, so a mean over one is comparable between models, whatever other conditions they were scored in.
"""

from collections.abc import Iterable

from engine.common.errors import SquallError, get_choice
from engine.weather import EFFECTS, FAULTS, WEATHER, parse_strength
from engine.weather.condition import SEVERITIES, Condition


def _list_severity_conditions(effects: Iterable[str]) -> tuple[Condition, ...]:
    return tuple(Condition(f"{effect}:{severity}") for effect in effects for severity in SEVERITIES)


SUITES = {
    "weather": _list_severity_conditions(WEATHER),
    "sensor": _list_severity_conditions(FAULTS),
    "all": _list_severity_conditions(EFFECTS),
}
DEFAULT_SUITE = "weather"
CONDITION_SETS = SUITES | {effect: _list_severity_conditions([effect]) for effect in EFFECTS}


def expand_conditions(selectors: Iterable[str]) -> tuple[Condition, ...]:
    """Return the distinct conditions that `selectors` name, in order.

    A selector is a suite or an effect, optionally followed by `:level`. A strength that equals a severity's is named
    by that severity. Raises SquallError for an unknown name or an invalid level.
    """
    conditions: list[Condition] = []
    for selector in selectors:
        requested = Condition(selector.strip().lower() + ("" if ":" in selector else ":"))
        for condition in get_choice("weather", requested.effect.replace("-", "_"), CONDITION_SETS):
            conditions.append(_normalize_condition(condition.effect, requested.level) if requested.level else condition)
    return tuple(dict.fromkeys(conditions))


def parse_single_condition(selector: str) -> Condition:
    """Return the condition that `selector` names. Raises SquallError if it is invalid or names several."""
    conditions = expand_conditions([selector])
    if len(conditions) > 1:
        raise SquallError(
            f"'{selector}' is {len(conditions)} conditions. Give one, such as {conditions[0].effect}:heavy."
        )
    return conditions[0]


def get_condition_sort_key(condition: Condition) -> tuple[int, str, int, float]:
    """Return a key that sorts recorded and simulated conditions by effect, then severity, then numeric strength."""
    effect_index = [*EFFECTS, condition.effect].index(condition.effect) if condition.level else 0
    severity_index = [*SEVERITIES, condition.level].index(condition.level)
    strength = float(condition.level) if condition.simulated and severity_index == len(SEVERITIES) else 0
    return effect_index, condition.effect, severity_index, strength


def _normalize_condition(effect: str, level: str) -> Condition:
    strength = parse_strength(Condition(f"{effect}:{level}"))
    severities_by_strength = dict(zip(EFFECTS[effect].strengths, SEVERITIES, strict=True))
    level = severities_by_strength.get(strength, f"{strength + 0:g}")  # adding 0 turns -0.0 into 0.0
    return Condition(f"{effect}:{level}")
