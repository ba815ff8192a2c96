"""Parquet and Feather files."""

from functools import partial

import numpy as np
import pyarrow
import pyarrow.dataset

from engine.scans.formats.points import Points, build_points_from_columns, validate_point_count


def read(data: bytes) -> Points:
    """Return the table's points. Raises ScanFormatError if it has no rows, too many, or no x, y and z."""
    is_parquet = data.startswith(b"PAR1")
    file_format = pyarrow.dataset.ParquetFileFormat() if is_parquet else pyarrow.dataset.IpcFileFormat()
    fragment = file_format.make_fragment(pyarrow.py_buffer(data))
    validate_point_count(fragment.count_rows())

    def read_column(name: str) -> np.ndarray:
        column = fragment.to_table(columns=[name], use_threads=False)[name]
        return column.cast(pyarrow.float64(), safe=False).to_numpy()

    columns = {name: partial(read_column, name) for name in fragment.physical_schema.names}
    return build_points_from_columns(columns, "Parquet" if is_parquet else "Feather")
