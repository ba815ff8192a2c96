"""Writing LAS 1.4, in the coordinate system of the input scan."""

import io

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr

from engine.scans.formats.points import Points

_MAX_SCALED_COORDINATE = 2**31 - 2  # LAS stores a coordinate as an int32 multiple of the header's scale
_EXTRA_DIMENSIONS = ("squall_class", "confidence", "false_return", "source_row")


def encode_las(columns: dict[str, np.ndarray], source: Points, compress: bool) -> bytes:
    """Return a LAS or LAZ file of `columns`, with the coordinate system and return numbers of `source`.

    Rows without a return are marked withheld. A coordinate that LAS cannot hold, such as NaN, is written as the
    header's offset, which is the median point.
    """
    xyz = np.stack([columns[axis] for axis in "xyz"], 1, dtype=float)
    is_withheld = columns["classification"] == 0 if "classification" in columns else np.zeros(len(xyz), bool)
    if is_withheld.all():
        is_withheld = ~np.isfinite(xyz).all(1)
    extra_names = [name for name in _EXTRA_DIMENSIONS if name in columns]
    header = _build_header(xyz[~is_withheld], source.crs)
    header.add_extra_dims([laspy.ExtraBytesParams(name, columns[name].dtype) for name in extra_names])

    cloud = laspy.LasData(header)
    is_representable = (np.abs(xyz - header.offsets) < header.scales * _MAX_SCALED_COORDINATE).all(1)
    cloud.xyz = np.where(is_representable[:, None], xyz, header.offsets)
    for name in extra_names:
        cloud[name] = columns[name]
    returns = np.ones((len(source.xyz), 2), np.uint8) if source.returns is None else source.returns.clip(1)
    return_numbers, return_counts = returns[columns.get("source_row", slice(None))].T
    cloud.return_number = return_numbers
    cloud.number_of_returns = np.maximum(return_numbers, return_counts)
    if "intensity" in columns:
        cloud.intensity = np.rint(columns["intensity"])
    if "classification" in columns:
        cloud.classification = columns["classification"]
        cloud.withheld = is_withheld
        for name in ("red", "green", "blue"):
            cloud[name] = columns[name].astype(np.uint16) * 257  # from 8 to 16 bits
    buffer = io.BytesIO()
    cloud.write(buffer, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    return buffer.getvalue()


def _build_header(xyz: np.ndarray, crs: str | None) -> laspy.LasHeader:
    """Return a LAS 1.4 header for `xyz`.

    The scale is the smallest power of ten, from 1e-5 up, at which `xyz` fits into int32.
    """
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.global_encoding.wkt = True  # point formats from 6 on require it, with or without a coordinate system
    if crs:
        header.vlrs.append(WktCoordinateSystemVlr(crs))
    header.offsets = np.rint(np.median(xyz, 0))
    max_offset = np.abs(xyz - header.offsets).max()
    header.scales = np.full(3, max(1e-5, 10 ** np.ceil(np.log10(max_offset / _MAX_SCALED_COORDINATE + 1e-12))))
    return header
