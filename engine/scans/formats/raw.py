""".bin files: little-endian rows with no header, as in KITTI, SynLiDAR, SemanticSTF and nuScenes."""

import numpy as np

from engine.scans.formats.points import (
    Points,
    ScanFormatError,
    build_numbered_columns,
    build_points_from_fields,
    find_intensity_column,
    validate_point_count,
)
from engine.scans.formats.record_dtype import parse_record_dtype

_COLUMN_COUNTS = range(3, 17)
_COMMON_COLUMN_COUNTS = (4, 5)
_SAMPLE_VALUE_COUNT = 16_000
_MIN_COLUMN_SEPARATION = 0.03
_COLUMNS_HINT = (
    "Specify the row layout with --columns or under How to read it: a number of float32 values, or fields such as "
    "x,y,z,intensity:uint16,_:6, where _:6 skips six bytes"
)


def read(data: bytes, columns: int | str | None) -> Points:
    """Return the points. Raises ScanFormatError if the row layout is ambiguous or does not fit the data.

    `columns` is the number of float32 values in a row, the fields of a packed record, or None to infer the layout.
    """
    if isinstance(columns, str):
        record_dtype = parse_record_dtype(columns)
        row_description = f"{record_dtype.itemsize} bytes"
        _validate_size(data, record_dtype.itemsize, row_description)
        return build_points_from_fields(np.frombuffer(data, record_dtype), f"records of {row_description}")

    dtype, column_count = (np.dtype("<f4"), columns) if columns else _infer_layout(data)
    row_description = f"{column_count} {dtype} values"
    _validate_size(data, column_count * dtype.itemsize, row_description)
    rows = np.frombuffer(data, dtype).reshape(-1, column_count)
    sample = rows[:: len(rows) // 2000 + 1]
    if not _has_plausible_magnitudes(sample[:, :3]):
        raise ScanFormatError(f"is not rows of {row_description}: the coordinates are implausible. {_COLUMNS_HINT}")
    intensity_column, intensity_description = find_intensity_column(rows)
    if intensity_column is None:
        intensity = None
        extra_columns = rows[:, 4:]
    elif _has_plausible_magnitudes(sample[:, intensity_column]):
        intensity = rows[:, intensity_column]
        extra_columns = rows[:, intensity_column + 1 :]
    else:
        raise ScanFormatError(f"has an intensity that is not {dtype}, and may be an integer. {_COLUMNS_HINT}")
    layout = f"rows of {row_description}{intensity_description}"
    return Points(rows[:, :3], intensity, layout, extra_columns=extra_columns, fields=build_numbered_columns(rows))


def infer_column_count(scan_bytes: int, label_bytes: int) -> int | None:
    """Return 4 or 5 if the sizes of a scan file and its label file imply that many columns, and otherwise None.

    A uint32 label takes as many bytes as a float32 value.
    """
    return next((count for count in _COMMON_COLUMN_COUNTS if scan_bytes == count * label_bytes), None)


def _validate_size(data: bytes, row_bytes: int, row_description: str) -> None:
    if len(data) % row_bytes:
        raise ScanFormatError(f"is cut short, or is not rows of {row_description}. {_COLUMNS_HINT}")
    validate_point_count(len(data) // row_bytes)


def _infer_layout(data: bytes) -> tuple[np.dtype, int]:
    """Return the dtype and the column count, judged by the values, since the file size fits several layouts."""
    for dtype in map(np.dtype, ("<f4", "<f8")):
        values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
        if period := _find_period(values):
            candidates = [period]
        else:
            candidates = [count for count in _COMMON_COLUMN_COUNTS if len(data) % (count * dtype.itemsize) == 0]
        if candidates and _has_plausible_magnitudes(_sample_rows(values, candidates[0])[:, :3]):
            if len(candidates) > 1 and values.any():
                raise ScanFormatError(f"could be rows of 4 or of 5 values. {_COLUMNS_HINT}")
            return dtype, candidates[0]
    raise ScanFormatError(
        f"is cut short, or is not float32 rows or float64 rows that start with x, y and z. {_COLUMNS_HINT}"
    )


def _sample_rows(values: np.ndarray, column_count: int) -> np.ndarray:
    """Sample at random: with a stride that is a multiple of the true column count, every count would look right."""
    rows = values[: len(values) // column_count * column_count].reshape(-1, column_count)
    if len(values) > _SAMPLE_VALUE_COUNT:
        rows = rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLE_VALUE_COUNT // column_count)]
    return np.nan_to_num(rows, posinf=0, neginf=0).astype(float)


def _find_period(values: np.ndarray) -> int | None:
    """Return the column count at which the columns differ most in sign and magnitude, or None if none is distinct."""
    if len(values) < 8 * _COLUMN_COUNTS[-1]:
        return None
    separations = {count: _compute_column_separation(_sample_rows(values, count)) for count in _COLUMN_COUNTS}
    best_count = max(separations, key=separations.__getitem__)
    if separations[best_count] < _MIN_COLUMN_SEPARATION:
        return None
    # A multiple of the true column count separates the columns equally well, so take the smallest divisor that fits.
    rows = _sample_rows(values, best_count)
    return next(count for count in _COLUMN_COUNTS if best_count % count == 0 and _has_period(rows, count))


def _compute_column_separation(rows: np.ndarray) -> float:
    """Return the between-column fraction of the variance of signs or log magnitudes, corrected for chance."""
    signs = np.sign(rows)
    log_magnitudes = np.log10(abs(rows).clip(1e-3, 1e9))
    return max(feature.mean(0).var() / (feature.var() + 1e-9) for feature in (signs, log_magnitudes)) - 3 / len(rows)


def _has_period(rows: np.ndarray, period: int) -> bool:
    """Return whether x, y and z recur with the same distribution every `period` columns."""
    if period == rows.shape[1]:
        return True
    # The limits for z are wider, since beams of different elevations fire alternately.
    for axis, max_std_ratio, max_negative_difference in ((0, 8, 0.25), (1, 8, 0.25), (2, 30, 1)):
        columns = [values[values != 0] for values in rows.T[axis::period]]
        if not all(map(len, columns)):
            return False
        stds = np.array([column.std() for column in columns])
        negative_fractions = [np.mean(column < 0) for column in columns]
        integer_fractions = [np.mean(column % 1 == 0) for column in columns]
        if (
            stds.max() > max_std_ratio * stds.min()
            or np.ptp(negative_fractions) > max_negative_difference
            or np.ptp(integer_fractions) > 0.5
        ):
            return False
    return True


def _has_plausible_magnitudes(values: np.ndarray) -> bool:
    """Return whether at most 5% of `values` are huge or tiny, as most non-float bytes are when read as floats."""
    magnitudes = abs(values[np.isfinite(values)])
    is_extreme = (magnitudes > 1e8) | ((magnitudes < 1e-15) & (magnitudes > 0))
    return bool(np.count_nonzero(is_extreme) <= 0.05 * len(magnitudes))
