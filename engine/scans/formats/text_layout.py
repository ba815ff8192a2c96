"""Detecting the separator, decimal mark and header of a delimited text file from its first lines."""

import csv
import re
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

from engine.scans.formats.points import ScanFormatError, find_named_columns

# The first wins a tie. The comma is last, since beside any other separator it is a decimal mark.
SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces", ",": "commas"}
MISSING_VALUES = ["N/A", "n/a", "NA", "#N/A", "NULL", "null", "None", "NaN", "nan", "-nan", "-nan(ind)", "#NV"]
_NUMBER_PATTERN = re.compile(r"[+-]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)


class TextLayout(NamedTuple):
    """How to parse a delimited text file."""

    separator: str
    decimal_mark: str
    first_data_line: int  # counted from 0
    column_names: list[str] | None  # None without a header line


def detect_layout(lines: list[str]) -> TextLayout:
    """Return the layout of a file that starts with `lines`.

    Raises ScanFormatError if no line has three numbers, or if the header lacks x, y and z or has too few names.
    """
    separator, column_count = _detect_separator_and_column_count(lines)
    rows = [_split_cells(line, separator) for line in lines]
    first_data_line = _find_first_data_line(rows, column_count)
    header_candidates = [_split_column_names(line, separator) for line in lines[:first_data_line]]
    header_line = _find_header_line(header_candidates, column_count, separator)
    names = None
    if header_line is not None:
        names = header_candidates[header_line]
        if any(rows[first_data_line][len(names) :]):
            raise ScanFormatError(
                f"has {column_count} values in a line and {len(names)} names above them. Name every column, row names "
                "too, and put decimal commas in quotes"
            )
        next_row = rows[header_line + 1]
        has_unit_line = header_line + 1 < first_data_line and any(next_row) and not _count_numbers(next_row)
        if has_unit_line:
            names = [f"{name} ({unit.strip('[]()')})" if unit else name for name, unit in zip_longest(names, next_row)]
        # Every line below the header is a point, even if the first ones are incomplete.
        first_data_line = header_line + (2 if has_unit_line else 1)
    decimal_mark = "," if separator != "," and "," in "".join(lines[first_data_line:]) else "."
    return TextLayout(separator, decimal_mark, first_data_line, names)


def _split_cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _count_numbers(cells: list[str]) -> int:
    """Count the cells that hold a number or a missing-value marker."""
    return sum(bool(_NUMBER_PATTERN.fullmatch(cell)) or cell in MISSING_VALUES for cell in cells)


def _count_nonempty(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _detect_separator_and_column_count(lines: list[str]) -> tuple[str, int]:
    """Return the pair with the highest score. A line of at least three numbers adds its fraction of numeric cells."""
    scores: dict[tuple[str, int], float] = defaultdict(float)
    for separator in SEPARATOR_NAMES:
        for cells in (_split_cells(line, separator) for line in lines if separator in line):
            number_count = _count_numbers(cells)
            if number_count >= 3:
                scores[separator, len(cells)] += number_count / _count_nonempty(cells)
    if not scores:
        raise ScanFormatError("has no lines of at least three numbers. Save it as UTF-8 text with columns x, y and z")
    return max(scores, key=scores.__getitem__)


def _find_first_data_line(rows: list[list[str]], column_count: int) -> int:
    first = next(index for index, cells in enumerate(rows) if len(cells) == column_count and _count_numbers(cells) >= 3)
    # A title may hold three numbers too, but starts with a word.
    is_title = rows[first][0] and not _count_numbers(rows[first][:1])
    # pandas writes the header 0, 1, 2, ... for unnamed columns, after an empty cell if it writes the index.
    column_numbers = [str(index) for index in range(column_count)]
    is_pandas_header = rows[first] in (column_numbers, ["", *column_numbers[:-1]])
    if (is_title or is_pandas_header) and first + 1 < len(rows) and _count_numbers(rows[first + 1]) == column_count:
        return first + 1
    while first and _is_incomplete_point(rows[first - 1], column_count):
        first -= 1
    return first


def _is_incomplete_point(cells: list[str], column_count: int) -> bool:
    return len(cells) == column_count and 1 < _count_numbers(cells) == _count_nonempty(cells)


def _split_column_names(line: str, separator: str) -> list[str]:
    names = _split_cells(re.sub(r"^\s*(//|#|%)\s*", "", line), separator)
    # In space-separated text, a unit in brackets belongs to the name before it.
    return re.findall(r"\S+(?: [(\[]\S+)?", " ".join(names)) if separator == " " else names


def _find_header_line(candidates: list[list[str]], column_count: int, separator: str) -> int | None:
    """Return the index of the last line that names x, y and z, or None.

    Raises ScanFormatError if there is no such line, but there is one that gives every column another name.
    """
    header_error = None
    for index, names in reversed(list(enumerate(candidates))):
        try:
            find_named_columns(names)
        except ScanFormatError as error:
            if separator != " " and _count_nonempty(names) == column_count and not _count_numbers(names):
                header_error = header_error or error
        else:
            if len(names) <= column_count + 1:
                return index
    if header_error:
        raise header_error
    return None
