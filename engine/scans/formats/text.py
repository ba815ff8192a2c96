"""Delimited text files, as VeloView, CloudCompare and spreadsheets save them."""

import io
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from engine.scans.formats.points import (
    MAX_POINTS,
    Points,
    ScanFormatError,
    build_points_from_columns,
    build_points_from_matrix,
    validate_point_count,
)
from engine.scans.formats.text_layout import MISSING_VALUES, SEPARATOR_NAMES, detect_layout

_SAMPLE_LINE_COUNT = 200
_MAX_LINE_LENGTH = 10_000


def read(data: bytes) -> Points:
    """Return the points in UTF-8 text. Raises ScanFormatError if it is truncated, too large or not a numeric table."""
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    if line_count > MAX_POINTS + _SAMPLE_LINE_COUNT:  # over the limit even if every sampled line is a header
        validate_point_count(line_count)
    file = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace")
    layout = detect_layout(_read_first_lines(file))
    file.seek(0)
    table = pd.read_csv(
        file,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        header=None,
        skiprows=layout.first_data_line,
        decimal=layout.decimal_mark,
        skipinitialspace=True,
        na_values=MISSING_VALUES,
    )
    has_value = table.notna().to_numpy()
    if not has_value.any():
        raise ScanFormatError("has no points")
    last_nonempty_row = np.flatnonzero(has_value.any(1))[-1]
    table = table.iloc[: last_nonempty_row + 1]  # spreadsheets leave empty rows at the end
    if len(table) > 1 and _is_truncated(data, has_value):
        raise ScanFormatError("is cut short: its last line has fewer values than the others")

    description = f"text separated by {SEPARATOR_NAMES[layout.separator]}"
    if layout.column_names is None:
        columns = [_parse_numbers(table[index]) for index in table if table[index].notna().any()]
        return build_points_from_matrix(np.stack(columns, 1), description)
    indexes = {name: layout.column_names.index(name) for name in layout.column_names}  # the first duplicate wins
    readers = {name: partial(_parse_numbers, table[index]) for name, index in indexes.items() if index in table}
    return build_points_from_columns(readers, description)


def _read_first_lines(file: io.TextIOWrapper) -> list[str]:
    lines = list(islice(iter(partial(file.readline, _MAX_LINE_LENGTH), ""), _SAMPLE_LINE_COUNT))
    if any(len(line) == _MAX_LINE_LENGTH for line in lines):
        raise ScanFormatError(
            f"has a line of over {_MAX_LINE_LENGTH:,} characters. Save it with one point in each line"
        )
    return lines


def _is_truncated(data: bytes, has_value: np.ndarray) -> bool:
    """Return whether the last line is unterminated and has fewer values than every other line."""
    return bool(not data.endswith((b"\n", b"\r")) and 0 < has_value[-1].sum() < has_value[:-1].sum(1).min())


def _parse_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiu":
        return column.to_numpy(float)
    text = column.astype("string").str.strip().str.replace(",", ".").replace(["", *MISSING_VALUES], None)
    numbers = pd.to_numeric(text, errors="coerce")
    is_invalid = numbers.isna() & text.notna()
    if is_invalid.any():
        row = int(is_invalid.to_numpy().argmax())
        raise ScanFormatError(f"has {str(column.iloc[row])[:40]!r} in place of a number, in point {row + 1:,}")
    return numbers.to_numpy(float, na_value=np.nan)
