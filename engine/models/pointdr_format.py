"""Import of checkpoints from the PointDR and DGUIL code.

Its TorchSparse orders kernel offsets as Squall does, so only the names of the weights differ.
"""

import argparse
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import PosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.models.checkpoint import Checkpoint
from engine.models.header import IMPORTED, Header
from engine.networks.minkunet import FULL_WIDTHS, STAGE_COUNT, MinkUNet
from engine.recipe import PRESETS, Training, resolve_recipe

# Checkpoints often hold NumPy scalars and arrays, and options. These globals only build data and can run no code.
_NUMPY_CONSTRUCTORS = {"scalar": np.float64().__reduce__()[0], "_reconstruct": np.zeros(0).__reduce__()[0]}
_SAFE_GLOBALS: list[Any] = [
    argparse.Namespace,
    np.ndarray,
    np.dtype,
    PosixPath,
    *_NUMPY_CONSTRUCTORS.values(),
    *((function, f"numpy.core.multiarray.{name}") for name, function in _NUMPY_CONSTRUCTORS.items()),  # in NumPy 1
    *(type(np.dtype(type_code)) for type_code in "?bBhHiIlLefdSU"),
]
_FIRST_WEIGHT_KEY = "stem.0.kernel"
_AUXILIARY_PREFIX = re.compile("ema|teacher|optim", re.IGNORECASE)

_BLOCK_NAMES = [  # the pattern of a block's name in Squall, and a function from its indices to its name in PointDR
    (r"downs\.(\d)\.resample", lambda stage: f"stage{stage + 1}.0"),
    (r"ups\.(\d)\.resample", lambda stage: f"up{stage + 1}.0"),
    (r"downs\.(\d)\.blocks\.(\d)", lambda stage, block: f"stage{stage + 1}.{block + 1}"),
    (r"ups\.(\d)\.blocks\.(\d)", lambda stage, block: f"up{stage + 1}.1.{block}"),
]
# By a Unit's name within its block: PointDR's nn.Sequential, and the convolution's index in it. Batch norm is next.
_UNIT_POSITIONS = {"": ("net", 0), "first": ("net", 0), "second": ("net", 3), "shortcut": ("downsample", 0)}


def to_pointdr_key(key: str) -> str:
    """Return PointDR's state_dict key for a key of Squall's MinkUNet."""
    if key.startswith("classifier"):
        return key.replace(".", ".0.")
    unit_name, _, norm_suffix = key.partition(".norm") if ".norm" in key else key.partition(".kernel")
    sequential_name, index = _locate_unit(unit_name)
    return f"{sequential_name}.{index + 1}{norm_suffix}" if norm_suffix else f"{sequential_name}.{index}.kernel"


def _locate_unit(unit_name: str) -> tuple[str, int]:
    """Return the name of PointDR's nn.Sequential that holds a Unit, and the index of its convolution there."""
    if unit_name.startswith("stem"):
        return "stem", 3 * int(unit_name[-1])
    for pattern, format_block_name in _BLOCK_NAMES:
        if match := re.match(pattern, unit_name):
            attribute, index = _UNIT_POSITIONS[unit_name[match.end() + 1 :]]
            block_name = format_block_name(*map(int, match.groups()))  # type: ignore[operator]
            return f"{block_name}.{attribute}", index
    raise ValueError(f"MinkUNet has no unit {unit_name!r}")


def read_pointdr(data: bytes, name: str, voxel_size: float) -> Checkpoint:
    """Convert the torch file `data`, inferring the network's width from its weights.

    Raises SquallError, which calls the file `name`, unless it holds one 19-class MinkUNet and only plain data.
    """
    pointdr_weights = _load_state_dict(data, name)

    def get_weight(key: str) -> Tensor:
        if key not in pointdr_weights:
            raise SquallError(f"{name} is not a MinkUNet of the PointDR or DGUIL code: it has no '{key}'.")
        return pointdr_weights[key]

    layers = ["stem.0", *(f"stage{stage + 1}.1.net.0" for stage in range(STAGE_COUNT))]
    layers += [f"up{stage + 1}.0.net.0" for stage in range(STAGE_COUNT)]
    # Channel counts are rounded down, so the largest ratio is the smallest width that reproduces all of them.
    ratios = [
        get_weight(f"{layer}.kernel").shape[-1] / full_width
        for layer, full_width in zip(layers, FULL_WIDTHS, strict=True)
    ]
    width = max(float(np.ceil(max(ratios) * 1e6)) / 1e6, 0.05)
    try:
        recipe = resolve_recipe("paper", 1, {"width": width, "voxel_size": voxel_size, "steps": 1})
    except ValueError:
        raise SquallError(f"{name} has width {width:g}, and Squall runs widths from 0.05 to 4.") from None
    weights = {}
    for key, template in MinkUNet(width, len(PRESETS["paper"]["features"])).state_dict().items():
        tensor = get_weight(to_pointdr_key(key))
        if tensor.ndim == 2 and template.ndim == 3:  # TorchSparse stores a pointwise kernel without the offset axis
            tensor = tensor[None]
        if tensor.shape != template.shape:
            raise SquallError(
                f"{name} is not the 19-class MinkUNet of the PointDR or DGUIL code: '{to_pointdr_key(key)}' has shape "
                f"{tuple(tensor.shape)}, not {tuple(template.shape)}."
            )
        weights[key] = tensor.to(template.dtype).contiguous().clone()
    training = Training(method=IMPORTED, options={}, preset=IMPORTED, recipe=recipe, seed=0)
    seen_group = {"scan_ids": torch.from_numpy(np.zeros(0, "<u8"))}
    return Checkpoint(Header(training=training, step=0), {"net": weights, "seen": seen_group})


def _load_state_dict(data: bytes, name: str) -> dict[str, Tensor]:
    """Return the tensors of the file's one network, without the prefix that they are nested under."""
    try:
        with torch.serialization.safe_globals(_SAFE_GLOBALS), warnings.catch_warnings(action="ignore"):
            contents = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        tensors = dict(_flatten_tensors(contents))
    except Exception as error:  # unpickling an invalid file can raise any type of exception
        raise SquallError(
            f"{name} is neither a Squall export nor a torch file of plain weights. "
            "A file that holds other objects is never loaded, since it could run code."
        ) from error
    prefixes = [key.removesuffix(_FIRST_WEIGHT_KEY) for key in tensors if key.endswith(_FIRST_WEIGHT_KEY)]
    # Each filter applies only if it leaves a candidate.
    prefixes = [prefix for prefix in prefixes if not _AUXILIARY_PREFIX.search(prefix)] or prefixes or [""]
    prefixes = [prefix for prefix in prefixes if prefix.startswith(("model.", "state_dict."))] or prefixes
    if len(prefixes) > 1:
        raise SquallError(f"{name} holds several networks ({format_truncated_list(prefixes)}). Save one of them alone.")
    return {key.removeprefix(prefixes[0]): tensor for key, tensor in tensors.items() if key.startswith(prefixes[0])}


def _flatten_tensors(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Join nested keys with dots, so that an outer key and a prefix such as `module.` are handled alike."""
    for key, value in mapping.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _flatten_tensors(value, f"{prefix}{key}.")
