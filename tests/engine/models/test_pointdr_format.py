import io
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

from engine.common.errors import SquallError
from engine.models.pointdr_format import read_pointdr, to_pointdr_key
from engine.networks.minkunet import MinkUNet


def serialize(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def build_pointdr_weights(net, prefix=""):
    return {
        prefix + to_pointdr_key(key): tensor[0] if tensor.shape[:1] == (1,) and tensor.ndim == 3 else tensor
        for key, tensor in net.state_dict().items()
    }


@pytest.mark.parametrize(("width", "prefix"), [(0.125, ""), (0.3, "module."), (0.17, "")])
def test_read_pointdr_infers_width_and_ignores_optimiser(width, prefix):
    net = MinkUNet(width, 4)
    data = serialize({"model": build_pointdr_weights(net, prefix), "optimizer": {"lr": np.float64(0.1)}})
    torch.testing.assert_close(read_pointdr(data, "a.pt", 0.05).build_predictor().state_dict(), net.state_dict())


@pytest.mark.parametrize("key", [None, "model", "state_dict", "model_state_dict", "model_state", "net"])
@pytest.mark.parametrize("prefix", ["", "module.", "model.", "backbone.", "_orig_mod.module."])
def test_read_pointdr_accepts_common_keys_and_prefixes(key, prefix):
    net = MinkUNet(0.05, 4)
    extras = {"ious": np.zeros(19), "names": np.array(["car"]), "args": Namespace(lr=0.1, root=Path("data"))}
    extras["ema"] = build_pointdr_weights(MinkUNet(0.05, 4))
    data = serialize(
        extras | ({key: build_pointdr_weights(net, prefix)} if key else build_pointdr_weights(net, prefix))
    )
    torch.testing.assert_close(read_pointdr(data, "a.pt", 0.05).build_predictor().state_dict(), net.state_dict())


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_read_pointdr_rejects_other_files_without_running_code(tmp_path):
    twenty_classes = build_pointdr_weights(MinkUNet(0.125, 4)) | {"classifier.0.bias": torch.zeros(20)}
    for data, cause in [
        (b"", "neither"),
        (serialize([1, 2]), "neither"),
        (serialize({"model": FileCreatingPickle(tmp_path / "ran")}), "could run code"),
        (serialize({"args": Namespace(a=np.array([FileCreatingPickle(tmp_path / "ran")]))}), "could run code"),
        (serialize({"a": twenty_classes, "b": twenty_classes}), "several networks"),
        (serialize(torch.nn.Linear(2, 2).state_dict()), "no 'stem.0.kernel'"),
        (serialize(twenty_classes), r"has shape \(20,\)"),
    ]:
        with pytest.raises(SquallError, match=f"a.pt.*{cause}"):
            read_pointdr(data, "a.pt", 0.05)
    assert not (tmp_path / "ran").exists()
