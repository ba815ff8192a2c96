"""Networks, their inputs and their runtime, and the registry of backbones. Listing the backbones imports none."""

from dataclasses import dataclass
from pathlib import Path

from engine.common.plugins import PluginFile, PluginKind

BACKBONES = PluginKind("backbone", "SQUALL_BACKBONES", "squall.backbones")
BUILT_IN_BACKBONES = {
    name: PluginFile(Path(__file__).with_name(f"{name}.py"), f"{__package__}.{name}") for name in ("minkunet", "spvcnn")
}


def find_backbone_files() -> dict[str, PluginFile]:
    """Return the file of every backbone by name. Raises SquallError if a plug-in is missing or reuses a name."""
    return BACKBONES.find_files(BUILT_IN_BACKBONES)


def is_plugin_backbone(name: str) -> bool:
    """Return whether the backbone's code comes from outside Squall. Its class declares what it supports."""
    return name not in BUILT_IN_BACKBONES


@dataclass(frozen=True)
class BackboneInfo:
    """What a process without torch can know about a backbone."""

    name: str
    description: str  # the error message if `broken`
    has_levels: bool
    broken: bool  # its file failed to load
    code_digest: str  # its code version, a space, and a digest that also covers its description

    @property
    def code(self) -> str:
        """The code version: `vN` for a released built-in backbone, otherwise a digest."""
        return self.code_digest.partition(" ")[0]
