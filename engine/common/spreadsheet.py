"""Keeping a user's text plain in CSV files."""

_FORMULA_PREFIXES = tuple("=+-@\t\r")


def escape_formula(cell: object) -> object:
    """Return `cell`, with a leading apostrophe if it is text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
