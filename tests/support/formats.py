"""Encoders for every scan format, which use the format's own library where there is one."""

import io

import laspy
import numpy as np
import pandas as pd
from pypcd4 import Encoding, PointCloud


def _encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _encode_pcd(rows, encoding):
    buffer = io.BytesIO()
    PointCloud.from_xyzi_points(rows).save(buffer, encoding)
    return buffer.getvalue()


def _encode_ply(rows, layout):
    properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "intensity"))
    header = f"ply\nformat {layout} 1.0\nelement vertex {len(rows)}\n{properties}end_header\n".encode()
    return header + (_encode_text(rows, sep=" ", header=False) if layout == "ascii" else rows.astype(">f4").tobytes())


def encode_las(rows, compress=False, shift=(0, 0, 0), step=1e-4):
    """Return a LAS or LAZ file of `rows`, translated by `shift` and rounded to `step` metres."""
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales = np.full(3, step)
    header.offsets = np.array(shift, float)
    cloud = laspy.LasData(header)
    cloud.xyz = rows[:, :3] + header.offsets
    cloud.intensity = np.rint(rows[:, 3] * 65535)
    buffer = io.BytesIO()
    cloud.write(buffer, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    return buffer.getvalue()


def _encode_text(rows, **options):
    return pd.DataFrame(rows, columns=["X", "Y", "Z", "Intensity"]).to_csv(index=False, **options).encode()


# File name -> a function that encodes float32 rows of x, y, z and an intensity from 0 to 1.
WRITERS = {
    "kitti.bin": lambda rows: rows.tobytes(),
    "stf.bin": lambda rows: np.column_stack([rows * [1, 1, 1, 255], np.arange(len(rows)) % 64]).astype("<f4").tobytes(),
    "ascii.pcd": lambda rows: _encode_pcd(rows, Encoding.ASCII),
    "binary.pcd": lambda rows: _encode_pcd(rows, Encoding.BINARY),
    "packed.PCD": lambda rows: _encode_pcd(rows, Encoding.BINARY_COMPRESSED),
    "ascii.ply": lambda rows: _encode_ply(rows, "ascii"),
    "binary.ply": lambda rows: _encode_ply(rows, "binary_big_endian"),
    "a.las": encode_las,
    "a.laz": lambda rows: encode_las(rows, compress=True),
    "rows.npy": lambda rows: _encode_npy(rows.astype(float)),
    "channels first.npy": lambda rows: _encode_npy(np.vstack([np.linalg.norm(rows[:, :3], axis=1), rows.T])[:, None]),
    "fields.npy": lambda rows: _encode_npy(np.rec.fromarrays(rows.T[::-1], names="intensity,z,y,x")),
    "plain.csv": _encode_text,
    "spreadsheet.csv": lambda rows: (
        b"\xef\xbb\xbfDrive 7;;;\r\n;;;\r\n" + _encode_text(rows, sep=";", decimal=",") + b";;;\r\n"
    ),
    "quoted.csv": lambda rows: _encode_text(rows, decimal=","),
    "cloudcompare.txt": lambda rows: b"//" + _encode_text(rows, sep=" "),
    "bare.xyz": lambda rows: _encode_text(rows, sep="\t", header=False),
    "counted.pts": lambda rows: b"%d\n" % len(rows) + _encode_text(rows, sep=" ", decimal=",", header=False),
}
