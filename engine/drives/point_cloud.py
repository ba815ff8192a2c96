"""Decoding ROS's PointCloud2 message."""

from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from engine.drives.chunks import zstd
from engine.drives.messages import MAX_UNCOMPRESSED_BYTES, Message
from engine.scans.formats.points import Points, build_points_from_fields, validate_point_count

_MESSAGE_TYPE = "sensor_msgs/msg/PointCloud2"
_FIELD_DTYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))  # by PointField.datatype
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_get_cached_typestore = cache(get_typestore)


def decode_point_cloud(message: Message) -> Points:
    """Return the points of `message`. Raises ScanFormatError if it has none, too many, or no x, y and z."""
    cloud = _deserialize_message(message)
    validate_point_count(cloud.height * cloud.width)
    # Reversed, so that the first of several fields with one name wins.
    fields = {field.name: field for field in reversed(cloud.fields) if field.datatype in _FIELD_DTYPES}
    shape = (cloud.height, cloud.width)
    row_step = max(cloud.row_step, cloud.width * cloud.point_step)  # some drivers leave row_step 0
    strides = (row_step, cloud.point_step)
    byte_order = ">" if cloud.is_bigendian else "<"
    columns = {
        name: np.ndarray(shape, byte_order + _FIELD_DTYPES[field.datatype], cloud.data, field.offset, strides)
        for name, field in reversed(fields.items())
    }
    return build_points_from_fields(columns, "PointCloud2")


def _deserialize_message(message: Message) -> Any:
    data = message.read()
    if message.encoding == "ros1":
        return _get_cached_typestore(Stores.ROS1_NOETIC).deserialize_ros1(data, _MESSAGE_TYPE)
    if data[:4] == _ZSTD_MAGIC:  # a ROS 2 bag may compress each message
        data = zstd.ZstdDecompressor().decompress(data, MAX_UNCOMPRESSED_BYTES)
    return _get_cached_typestore(Stores.LATEST).deserialize_cdr(data, _MESSAGE_TYPE)
