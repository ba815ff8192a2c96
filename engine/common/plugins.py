"""Discovery and loading of plug-ins: Python files that each define one class.

Only an environment variable or an installed package's entry point can register a plug-in.
"""

import importlib.util
import inspect
import os
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from engine.common.errors import SquallError


class PluginFile(NamedTuple):
    """The source file of a plug-in."""

    path: Path
    module: str | None  # None for a file that cannot be imported by name


@dataclass(frozen=True)
class PluginKind:
    """An extension point, such as methods or backbones."""

    noun: str  # what messages call one plug-in
    environment_variable: str  # lists the user's files, separated by os.pathsep
    entry_point_group: str

    def list_user_files(self) -> list[Path]:
        """Return the absolute paths that the environment variable lists."""
        raw_paths = os.environ.get(self.environment_variable, "").split(os.pathsep)
        return [Path(raw_path).expanduser().resolve() for raw_path in raw_paths if raw_path]

    def find_files(self, built_in_files: dict[str, PluginFile]) -> dict[str, PluginFile]:
        """Return `built_in_files`, the user's files and those of installed packages, by name, importing none of them.

        Raises SquallError if a file is missing or two files have the same name.
        """
        external_files = [(get_plugin_name(path), PluginFile(path, None)) for path in self.list_user_files()]
        for entry_point in entry_points(group=self.entry_point_group):
            spec = importlib.util.find_spec(entry_point.module)
            path = Path((spec and spec.origin) or entry_point.module)
            external_files.append((entry_point.name, PluginFile(path, entry_point.module)))
        files = dict(built_in_files)
        for name, file in external_files:
            if not file.path.is_file():
                raise SquallError(
                    f"The {self.noun} file {file.path} is missing. Correct {self.environment_variable}, or its package."
                )
            if files.setdefault(name, file) != file:
                raise SquallError(f"{file.path} would be a second {self.noun} named '{name}'. Rename it.")
        return files

    def load_class[T](self, file: PluginFile, base_class: type[T]) -> type[T]:
        """Import `file` and return the subclass of `base_class` that it defines.

        Raises SquallError unless there is exactly one.
        """
        module = _import_plugin(file, self.noun)
        subclasses = [
            member
            for _, member in inspect.getmembers(module, inspect.isclass)
            if issubclass(member, base_class) and member.__module__ == module.__name__
        ]
        if len(subclasses) != 1:
            raise SquallError(
                f"{file.path} defines {len(subclasses)} subclasses of {base_class.__name__}; "
                f"a {self.noun}'s file has exactly one."
            )
        return subclasses[0]


def get_plugin_name(path: Path) -> str:
    """Return the name that users select the plug-in by: `smooth-fog` for `smooth_fog.py`."""
    return path.stem.replace("_", "-")


@cache
def _import_plugin(file: PluginFile, noun: str) -> ModuleType:
    if file.module:
        return importlib.import_module(file.module)
    # Lets the plug-in import its sibling modules. Appended last, so that none of them shadows an installed package.
    sys.path.append(str(file.path.parent))
    spec = importlib.util.spec_from_file_location(f"squall_{noun}_{file.path.stem}", file.path)
    if spec is None or spec.loader is None:
        raise SquallError(f"{file.path} is not a Python file.")
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module
