"""A checkpoint's metadata, and the operations on checkpoints that need no torch."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import field_serializer, field_validator

from engine.classes import SEMANTIC_KITTI, ClassSet
from engine.common.errors import SquallError
from engine.common.frozen import FrozenModel
from engine.datasets.leaks import SeenScans
from engine.datasets.tail_signatures import SIGNATURE_SHAPE
from engine.recipe import Training

FORMAT = 2  # fields that are absent from format 1 have defaults that describe it
IMPORTED = "imported"  # the method and preset of a model that was trained outside Squall
STARTER = "starter"
STARTER_FILE = Path(__file__).with_name("starter.safetensors")


class Lineage(FrozenModel):
    """The data and code behind a checkpoint. A run resumes from it only if both are unchanged."""

    source: str  # the fingerprint of the training scans
    method_code: str  # the result of `build_training_code`


class Header(FrozenModel):
    """The JSON in a checkpoint's metadata. The field names are a stored format."""

    format: int = FORMAT
    training: Training
    step: int
    lineage: Lineage | None = None
    classes: ClassSet = SEMANTIC_KITTI
    needs_method: bool = False  # the method changed the network, so prediction needs its code too

    @field_validator("classes", mode="before")
    @classmethod
    def _deserialize_classes(cls, value: Any) -> ClassSet:
        return value if isinstance(value, ClassSet) else ClassSet.deserialize(value)

    @field_serializer("classes")
    def _serialize_classes(self, classes: ClassSet) -> Any:
        return classes.serialize()

    def as_metadata(self) -> dict[str, str]:
        """Return the `metadata` argument for safetensors."""
        return {"squall": self.model_dump_json()}


def read_header(data: bytes, name: str) -> Header:
    """Parse the header. Raises SquallError, which calls the checkpoint `name`, if it is damaged or too new."""
    try:
        fields = json.loads(_read_safetensors_header(data)["__metadata__"]["squall"])
        if fields["format"] > FORMAT:
            raise SquallError(f"{name} was written by a newer Squall. Upgrade to read it.")
        return Header(**fields)
    except (KeyError, TypeError, ValueError) as error:
        raise build_damaged_error(name) from error


def is_safetensors(data: bytes) -> bool:
    """Return whether `data` starts as a safetensors file does: an 8-byte length, then a JSON object."""
    return data[8:10] == b'{"'


def count_parameters(data: bytes) -> int:
    """Return the number of weights that prediction loads from checkpoint `data`, without batch norm's statistics.

    The method's weights count only if prediction runs the method, so DGUIL's teacher does not and GRC's branch does.
    """
    groups = ("net.", "method.") if read_header(data, "The checkpoint").needs_method else ("net.",)
    return sum(
        math.prod(tensor["shape"])
        for key, tensor in _read_safetensors_header(data).items()
        if key.startswith(groups) and not key.endswith((".running_mean", ".running_var", ".num_batches_tracked"))
    )


def read_seen_scans(data: bytes, name: str) -> SeenScans:
    """Return what identifies the scans that checkpoint `data` learned from. Raises SquallError if it is damaged."""
    try:
        scan_ids = _read_tensor(data, "seen.scan_ids", "<u8")
        if "seen.tail_signatures" not in _read_safetensors_header(data):
            return SeenScans(scan_ids)
        return SeenScans(scan_ids, _read_tensor(data, "seen.tail_signatures", "<f4").reshape(-1, *SIGNATURE_SHAPE))
    except (KeyError, ValueError) as error:
        raise build_damaged_error(name) from error


def _read_tensor(data: bytes, key: str, dtype: str) -> np.ndarray:
    start, end = _read_safetensors_header(data)[key]["data_offsets"]
    offset = 8 + int.from_bytes(data[:8], "little") + start
    return np.frombuffer(data, dtype, (end - start) // np.dtype(dtype).itemsize, offset)


def _read_safetensors_header(data: bytes) -> dict[str, Any]:
    """Parse the JSON after the 8-byte length. The safetensors library returns metadata only for files on disk."""
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


def build_damaged_error(name: str) -> SquallError:
    """Return the error for a checkpoint that cannot be parsed."""
    return SquallError(f"{name} is damaged or is not a Squall checkpoint.")


def compact_checkpoint(data: bytes, name: str) -> bytes:
    """Return a checkpoint with only the tensors that prediction needs, and its convolution kernels in float16."""
    header = read_header(data, name)
    prefixes = ("net.", "seen.", "method.") if header.needs_method else ("net.", "seen.")
    arrays = {key: array for key, array in safetensors.numpy.load(data).items() if key.startswith(prefixes)}
    float16_kernels = {key: array.astype(np.float16) for key, array in arrays.items() if key.endswith(".kernel")}
    return safetensors.numpy.save(arrays | float16_kernels, header.as_metadata())
