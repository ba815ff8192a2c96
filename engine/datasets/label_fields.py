"""Keeping a scan file's label field out of the coordinates and the intensity that a model receives."""

import numpy as np

from engine.common.errors import SquallError
from engine.scans.formats import translate_read_errors
from engine.scans.formats.points import Points, build_points_from_matrix, find_named_columns, normalize_column_name

_FIRST_UNNAMED_COLUMN = "column 1"
_AXIS_COUNT = 3


def exclude_label_field(points: Points, label_field: str, file_name: str) -> Points:
    """Return `points` with the `xyz` and `intensity` that the file would have without `label_field`.

    `points.fields` still holds the labels. Raises SquallError if `label_field` is one of the coordinates.
    """
    fields = points.fields or {}
    input_fields = {
        name: read for name, read in fields.items() if normalize_column_name(name) != normalize_column_name(label_field)
    }
    if len(input_fields) == len(fields):  # a split whose labels are withheld
        return points
    coordinate_error = SquallError(f'labels = "{label_field}" selects a coordinate of {file_name}. Name another field.')
    if _FIRST_UNNAMED_COLUMN in fields:
        if len(input_fields) < _AXIS_COUNT:
            raise coordinate_error
        inputs = build_points_from_matrix(np.column_stack([read() for read in input_fields.values()]), points.layout)
        return points._replace(xyz=inputs.xyz, intensity=inputs.intensity)
    if not input_fields.keys() >= set(find_named_columns(fields)[0]):
        raise coordinate_error
    intensity_field = find_named_columns(input_fields)[1]
    with translate_read_errors(file_name, "scan file"):
        return points._replace(intensity=np.ravel(input_fields[intensity_field]()) if intensity_field else None)
