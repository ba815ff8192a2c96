"""Removing the sender's paths from the runs in an export."""

import re
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from engine.datasets.split import SplitRef
from engine.models.model import ModelFile
from workers.job_definition import InputFile

OMITTED = "(omitted)"
# A word that holds a slash may start a path, and a path may hold any character, so the rest of the entry goes too.
_PATH_AND_REST = re.compile(r"\S*/.*", re.DOTALL)


def redact_spec(value: Any) -> Any:
    """Return a copy of a job's spec, or of a value in one, without directories. Files keep their base names."""
    match value:
        case SplitRef():
            return value.model_copy(update={"path": value.path and OMITTED})  # a built-in dataset has none
        case InputFile():
            return InputFile(name=PurePath(value.name).name, location=OMITTED)
        case ModelFile():
            return ModelFile(path=PurePath(value.path).name, timeout=value.timeout)
        case BaseModel():
            return value.model_copy(update={name: redact_spec(field_value) for name, field_value in value})
        case tuple():
            return tuple(map(redact_spec, value))
    return value


def redact_log_entry(text: str) -> str:
    """Return `text` up to the first word that contains a slash."""
    return _PATH_AND_REST.sub(OMITTED, text)
