"""Adding columns that users name, such as classes and recorded weathers, to a table's fixed columns."""

from collections.abc import Collection, Mapping


def rename_reserved_columns[T](cells: Mapping[str, T], reserved_names: Collection[str], kind: str) -> dict[str, T]:
    """Return `cells` with " (`kind`)" appended to each key in `reserved_names`, until that key is unique."""
    renamed_cells: dict[str, T] = {}
    for name, cell in cells.items():
        unique_name = name
        while unique_name in reserved_names or (unique_name != name and unique_name in cells):
            unique_name += f" ({kind})"
        renamed_cells[unique_name] = cell
    return renamed_cells
