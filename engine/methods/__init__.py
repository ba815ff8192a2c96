"""Training methods, one in each file, and their registry. Listing the methods imports none.

A method's name is its file's stem, with hyphens for underscores.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.common.errors import SquallError
from engine.common.plugins import PluginFile, PluginKind, get_plugin_name

METHODS = PluginKind("method", "SQUALL_METHODS", "squall.methods")
NEEDS_LEVELS = "x-needs-levels"  # the key of `Method.needs_levels` in a method's JSON schema
_METHODS_DIRECTORY = Path(__file__).parent
_SUPPORT_MODULES = ("base", "loading", "versioning")  # every other module here is a method


def list_built_in_methods() -> dict[str, PluginFile]:
    """Return the file of each built-in method, by name."""
    paths = [path for path in sorted(_METHODS_DIRECTORY.glob("[!_]*.py")) if path.stem not in _SUPPORT_MODULES]
    return {get_plugin_name(path): PluginFile(path, f"{__package__}.{path.stem}") for path in paths}


def find_method_files() -> dict[str, PluginFile]:
    """Return the file of every method by name. Raises SquallError if a plug-in is missing or reuses a name."""
    return METHODS.find_files(list_built_in_methods())


def build_missing_levels_error(method: str, backbone: str) -> SquallError:
    """Return the error for a method with `needs_levels` on a backbone without levels."""
    return SquallError(f"{method} needs a backbone with `encode` and `decode`, and {backbone} has only `embed`.")


@dataclass(frozen=True)
class MethodInfo:
    """What a process without torch can know about a method."""

    name: str
    description: str  # the error message if `broken`
    schema: dict[str, Any]  # the JSON schema of its options
    code_digest: str  # its code version, a space, and a digest that also covers its description

    @property
    def code(self) -> str:
        """The code version: `vN` for a released built-in method, otherwise a digest."""
        return self.code_digest.partition(" ")[0]

    @property
    def broken(self) -> bool:
        """Whether its file failed to load. A method that loads has at least the option `intensity`."""
        return not self.schema["properties"]

    @property
    def needs_levels(self) -> bool:
        return self.schema.get(NEEDS_LEVELS, False)

    def get_default_options(self) -> dict[str, Any]:
        """Return the default of each option that has one."""
        return {name: field["default"] for name, field in self.schema["properties"].items() if "default" in field}
