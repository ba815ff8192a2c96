"""Versions and digests of training code. Runs whose code differs are not pooled as seeds of one method."""

import ast
import hashlib
import sys
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from engine import weather
from engine.common.plugins import PluginFile
from engine.networks import BUILT_IN_BACKBONES, is_plugin_backbone

_METHODS_DIRECTORY = Path(__file__).parent
_ENGINE_DIRECTORY = _METHODS_DIRECTORY.parent
_FIRST_VERSION = "v1"
_SHARED_FILES = (_METHODS_DIRECTORY / "base.py", _ENGINE_DIRECTORY / "augment.py")  # part of every method's code
_LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages"}  # of any environment on sys.path


def get_code_version(file: PluginFile) -> str:
    """Return `vN` for a built-in method whose digest is the one in versions.toml, and otherwise the file's digest."""
    digest = compute_code_digest(file)
    release = _read_method_versions().get(file.path.stem, {}) if _is_built_in(file.path) else {}
    return f"v{release['version']}" if release.get("digest") == digest else digest


def build_training_code(method: str, plugin_backbone: str | None, component_codes: dict[str, str]) -> str:
    """Return the identifier of all the code behind a run, which seeds must share to be pooled.

    `method` and `plugin_backbone` are results of `get_code_version`; the latter is None for a built-in backbone.
    Components at their first version are left out, so that stored identifiers stay valid.
    """
    parts = [method, plugin_backbone] if plugin_backbone else [method]
    parts += [f"{name}={code}" for name, code in component_codes.items() if code != _FIRST_VERSION]
    return method if len(parts) == 1 else _hash_text(" ".join(parts))


def get_component_codes(backbone_name: str) -> dict[str, str]:
    """Return the version of the trainer and of the built-in backbones that `backbone_name` may use, by name.

    A component whose files differ from its release has their digest in place of a version.
    """
    backbone_names = list(BUILT_IN_BACKBONES) if is_plugin_backbone(backbone_name) else [backbone_name]
    components = read_component_versions()
    codes = {}
    for name in ("trainer", *backbone_names):
        digest = compute_files_digest(components[name]["files"])
        codes[name] = f"v{components[name]['version']}" if digest == components[name]["digest"] else digest
    return codes


def read_component_versions() -> dict[str, dict[str, Any]]:
    """Return the `version`, `digest` and `files` of the trainer and of each built-in backbone, by name."""
    return tomllib.loads((_ENGINE_DIRECTORY / "training/versions.toml").read_text("utf-8"))


def compute_files_digest(patterns: list[str]) -> str:
    """Return the digest of the code, without comments and docstrings, in the engine's files that match `patterns`."""
    paths = [path for pattern in patterns for path in _ENGINE_DIRECTORY.glob(pattern)]
    return _hash_text("\n".join(sorted(_parse_source(path.read_bytes())[0] for path in paths)))


def compute_code_digest(file: PluginFile) -> str:
    """Return the digest of a file and of the helper modules that it imports, ignoring comments, docstrings and layout.

    For a plug-in, a built-in method that it imports counts by its version, so that refactoring one changes nothing.
    """
    is_plugin = not _is_built_in(file.path)
    code_by_path: dict[Path, str] = {}
    pending_modules = [(file.path, file.module or "")]
    if is_plugin:  # source_only has no code of its own, so its version is that of the shared files
        code_by_path[_METHODS_DIRECTORY] = get_code_version(PluginFile(_METHODS_DIRECTORY / "source_only.py", None))
    else:
        pending_modules += [(path, "") for path in _SHARED_FILES]
    while pending_modules:
        path, module_name = pending_modules.pop()
        if path in code_by_path:
            continue
        if is_plugin and _is_built_in(path):
            code_by_path[path] = get_code_version(PluginFile(path, None))
            continue
        code_by_path[path], imported_names = _parse_source(path.read_bytes())
        for imported_name in imported_names:
            absolute_name = _resolve_import_name(imported_name, module_name, path)
            if absolute_name.startswith("engine.weather"):
                code_by_path[_METHODS_DIRECTORY.with_name("weather")] = f"weather {weather.VERSION}"
            pending_modules += _find_helper_modules(absolute_name, file)
    return _hash_text("\n".join(sorted(code_by_path.values())))


def compute_description_digest(file: PluginFile) -> str:
    """Return the code version, a space, and a digest of the file's bytes, which also changes with its docstring."""
    return f"{get_code_version(file)} {hashlib.sha256(file.path.read_bytes()).hexdigest()[:8]}"


def _is_built_in(path: Path) -> bool:
    return path.parent == _METHODS_DIRECTORY


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@lru_cache(1)
def _read_method_versions() -> dict[str, dict[str, object]]:
    return tomllib.loads((_METHODS_DIRECTORY / "versions.toml").read_text("utf-8"))


@lru_cache(256)
def _parse_source(source: bytes) -> tuple[str, list[str]]:
    """Return the normalised code without docstrings, and the dotted name of every import, module or not."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # importing the file reports the error
        return repr(source), []
    imported_names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            imported_names += [prefix + alias.name for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree), imported_names  # `ast.dump` would change with each release of Python


def _resolve_import_name(name: str, importer_name: str, importer_path: Path) -> str:
    """Return the absolute form of `name`, which is relative to the importing module if it starts with dots."""
    level = len(name) - len(name.lstrip("."))
    if not level:
        return name
    package_parts = importer_name.split(".") if importer_path.name == "__init__.py" else importer_name.split(".")[:-1]
    return ".".join([*package_parts[: len(package_parts) - level + 1], name[level:]])


def _find_helper_modules(import_name: str, root_file: PluginFile) -> Iterator[tuple[Path, str]]:
    """Yield (path, module name) for each file that `import_name` runs and that counts as the code of `root_file`.

    Those are other built-in methods, the user's modules and the plug-in's own package, but not installed libraries.
    """
    name_parts = import_name.split(".")
    if name_parts[0] == "engine":
        if name_parts[1:2] == ["methods"] and len(name_parts) > 2:
            path = _METHODS_DIRECTORY / f"{name_parts[2]}.py"
            if path.is_file() and path not in _SHARED_FILES:
                yield path, ""
        return
    if _is_built_in(root_file.path) or name_parts[0] in sys.stdlib_module_names:
        return
    search_directories = [*sys.path, str(root_file.path.parent)]
    is_same_package = name_parts[0] == (root_file.module or "").partition(".")[0]
    for depth, part in enumerate(name_parts, 1):
        spec = PathFinder.find_spec(part, search_directories)
        if not spec:
            return
        if spec.origin and spec.origin.endswith(".py"):
            if not is_same_package and _LIBRARY_DIRECTORY_NAMES.intersection(Path(spec.origin).parts):
                return
            yield Path(spec.origin), ".".join(name_parts[:depth])
        search_directories = list(spec.submodule_search_locations or [])
