"""Parsing the fields of a packed record, as given with --columns."""

import numpy as np

from engine.scans.formats.points import ScanFormatError, find_named_columns

_INTEGER_TYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_FIELD_TYPES = ("float16", "float32", "float64", *_INTEGER_TYPES)
_MAX_PADDING_BYTES = 4096


def parse_record_dtype(text: str) -> np.dtype:
    """Return the little-endian structured dtype for comma-separated NAME or NAME:TYPE fields.

    The default type is float32. `_` skips a value, and `_:N` skips N bytes. Raises ValueError if a field is invalid,
    or if x, y or z is missing.
    """
    fields = []
    for index, field in enumerate(text.split(",")):
        name, _, type_name = (part.strip() for part in field.partition(":"))
        type_name = type_name or "float32"
        is_padding = name == "_" and type_name.isdecimal() and 0 < int(type_name) <= _MAX_PADDING_BYTES
        if not name or not (is_padding or type_name in _FIELD_TYPES):
            raise ValueError(f"'{field}' is not NAME, NAME:TYPE or _:BYTES. The types are {', '.join(_FIELD_TYPES)}")
        unique_name = f"_{index}" if name == "_" else name
        fields.append((unique_name, f"V{int(type_name)}" if is_padding else type_name))
    try:
        find_named_columns(name for name, _ in fields)
    except ScanFormatError:
        raise ValueError("give a number from 3 to 16, or fields that include x, y and z") from None
    return np.dtype(fields).newbyteorder("<")
