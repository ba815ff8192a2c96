"""Plug-in files, as a user would write them."""

import re
from pathlib import Path

_GUIDE = (Path(__file__).parents[2] / "docs/own-method.md").read_text()
SMOOTH_FOG, DEEP_HEAD, SHALLOW = re.findall(r"```python\n(.*?)```", _GUIDE, re.DOTALL)


def build_method_source(init: str = "pass", logits: str = "net(views[0])") -> str:
    """Return the source of a method that runs the statement `init` and takes its loss on the expression `logits`."""
    return f"""
from torch import nn
from engine.methods.base import Method, segmentation_loss

class Mine(Method):
    def __init__(self, options, net):
        super().__init__(options, net)
        width, classes = net.classifier.in_features, len(net.classes)
        {init}

    def loss(self, net, views):
        return {{"segmentation": segmentation_loss({logits}, views[0])}}
"""


def install_plugin(monkeypatch, setting: str, path: Path, code: str) -> None:
    """Write `code` to `path`, and set the environment variable `setting` to that path."""
    path.write_text(code)
    monkeypatch.setenv(setting, str(path))
