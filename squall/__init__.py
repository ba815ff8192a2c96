"""Measure how LiDAR segmentation holds up in weather it never saw.

The names in `__all__` are the Python API, imported on first use. The subpackages are the use cases that it shares with
the commands and the dashboard. No module may share a name in `__all__`, since importing it would replace that function.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from squall.api import (
        Home,
        Segmentation,
        SquallError,
        add_dataset,
        add_model,
        compare,
        evaluate,
        leaderboard,
        limit,
        report,
        segment,
        train,
        triage,
        weather,
    )

__all__ = [
    "Home",
    "Segmentation",
    "SquallError",
    "add_dataset",
    "add_model",
    "compare",
    "evaluate",
    "leaderboard",
    "limit",
    "report",
    "segment",
    "train",
    "triage",
    "weather",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'squall' has no attribute {name!r}")
    _validate_packages_not_shadowed()
    return getattr(import_module("squall.api"), name)


def __dir__() -> list[str]:
    return __all__


def _validate_packages_not_shadowed() -> None:
    """Raise ImportError if a user's module on sys.path shadows one of Squall's top-level packages."""
    for package in ("engine", "db", "workers"):  # the API never imports `app`, so it may be shadowed
        spec = find_spec(package)
        location = spec and (spec.origin or next(iter(spec.submodule_search_locations or []), None))
        if location and Path(location).parent != Path(__file__).parents[1] / package:
            raise ImportError(
                f"Your own '{package}' ({location}) shadows Squall's package of that name. Rename it, or run your "
                "model in a separate process: squall model add NAME FILE.py"
            )
