"""LAS and LAZ files."""

import io
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path

import laspy
import numpy as np

from engine.scans.formats.points import (
    Points,
    ScanFormatError,
    validate_declared_count,
    validate_point_count,
    validate_uncompressed_size,
)

# A VLR is a variable-length record, and an EVLR an extended one.
_MIN_VLR_BYTES = 54
_MIN_EVLR_BYTES = 60
_MAX_VLR_COUNT = 10_000
# Byte offsets in the header.
_MINOR_VERSION_OFFSET = 25
_VLR_COUNT_OFFSET = 100
_EVLR_COUNT_OFFSET = 243  # LAS 1.4 only
_MIN_FILE_BYTES = _EVLR_COUNT_OFFSET + 4  # a shorter file has no room for a point
_DECOMPRESSION_TIMEOUT_SECONDS = 120


def read(data: bytes) -> Points:
    """Return the points, with the file's coordinate system. Raises ScanFormatError if it is truncated or too large."""
    _validate_header(data)
    header = laspy.LasHeader.read_from(io.BytesIO(data), read_evlrs=True)
    row_bytes = header.point_format.size
    validate_point_count(header.point_count)
    validate_uncompressed_size(header.point_count, row_bytes)
    start = header.offset_to_point_data
    size = header.point_count * row_bytes
    records = _decompress_records(data, header, size) if header.are_points_compressed else data[start : start + size]
    validate_declared_count(len(records) // row_bytes, header.point_count)

    cloud = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(records, header.point_format))
    returns = np.stack([cloud.return_number, cloud.number_of_returns], 1)
    fields = {name: partial(_read_dimension, cloud, name) for name in header.point_format.dimension_names}
    points = Points(cloud.xyz, np.asarray(cloud.intensity), f"LAS {header.version}", returns=returns, fields=fields)
    try:
        crs = header.parse_crs()
    except RuntimeError:  # pyproj's CRSError
        return points._replace(units=("an unreadable system",))
    if crs is None:
        return points
    units = tuple(axis.unit_name for axis in crs.axis_info)
    return points._replace(crs=crs.to_wkt("WKT1_GDAL") or crs.to_wkt(), units=units)


def _read_dimension(cloud: laspy.LasData, name: str) -> np.ndarray:
    return np.asarray(cloud[name])


def _validate_header(data: bytes) -> None:
    """Reject an implausible VLR count, since laspy would loop over as many records as the header declares."""
    if not data.startswith(b"LASF") or len(data) < _MIN_FILE_BYTES:
        raise ScanFormatError("is cut short or is not a LAS file: it has no complete header")
    (vlr_count,) = struct.unpack_from("<I", data, _VLR_COUNT_OFFSET)
    evlr_count = struct.unpack_from("<I", data, _EVLR_COUNT_OFFSET)[0] if data[_MINOR_VERSION_OFFSET] >= 4 else 0
    record_count = vlr_count + evlr_count
    if vlr_count * _MIN_VLR_BYTES + evlr_count * _MIN_EVLR_BYTES > len(data) or record_count > _MAX_VLR_COUNT:
        raise ScanFormatError(f"is cut short or damaged: its header claims {record_count:,} variable-length records")


def _decompress_records(data: bytes, header: laspy.LasHeader, size: int) -> bytes:
    """Decompress `size` bytes of point records in a subprocess, since a damaged file can abort the decoder."""
    laszip_vlr = header.vlrs.get("LasZipVlr")[0].record_data_bytes()
    script_path = Path(__file__).with_name("laz_decoder.py")
    command = [sys.executable, "-P", str(script_path), laszip_vlr.hex(), str(header.offset_to_point_data), str(size)]
    process = subprocess.run(command, input=data, capture_output=True, timeout=_DECOMPRESSION_TIMEOUT_SECONDS)
    if process.returncode:
        raise ScanFormatError("is cut short or damaged: its points do not decompress")
    return process.stdout
