"""Conditions: the weather that scans are scored in, either recorded by a dataset or simulated."""

from functools import lru_cache
from typing import Any

from pydantic_core import core_schema

SEVERITIES = ("light", "moderate", "heavy")


class Condition(str):
    """The name of a condition, as used in SQL, JSON and URLs, with its parsed parts. No other module parses it.

    `fog:heavy` and `fog:80` are simulated, `fog/heavy` and `snow` are recorded, and `all` is a full target.
    """

    effect: str
    level: str  # a severity, a physical strength, or empty
    simulated: bool

    def __new__(cls, name: str) -> "Condition":
        return _parse_condition(str(name))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Condition, (str(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


@lru_cache(4096)
def _parse_condition(name: str) -> Condition:
    condition = str.__new__(Condition, name)
    condition.simulated = ":" in name
    condition.effect, _, condition.level = name.partition(":" if condition.simulated else "/")
    return condition


ALL = Condition("all")
CLEAR = Condition("clear")  # the scans without weather, in a dataset that records some
