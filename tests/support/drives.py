"""Test recordings, written by each format's own library."""

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
STRING_TYPE = "std_msgs/msg/String"
START_TIME_NS = 1_700_000_000 * 10**9
SWEEP_PERIOD_NS = 10**8
# As in Ouster's driver, a point has padding and a field that is not a float.
POINT_DTYPE = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "ring"],
        "formats": ["<f4", "<f4", "<f4", "<f4", "<u2"],
        "offsets": [0, 4, 8, 12, 16],
        "itemsize": 20,
    }
)
POINT_FIELD_DATATYPES = {"u1": 2, "u2": 4, "f4": 7, "f8": 8}
MCAP_WRITER_OPTIONS = {
    "ros1.mcap": {"chunk_size": 100_000},
    "lz4.mcap": {"compression": CompressionType.LZ4, "chunk_size": 100_000},
    "one-chunk.mcap": {"compression": CompressionType.NONE, "chunk_size": 10**9},
    "unchunked.mcap": {"use_chunking": False},
}
# The last three are ROS 2 bag directories.
RECORDING_KINDS = (*MCAP_WRITER_OPTIONS, "ros1.bag", "ros1-lz4.bag", "ros1-bz2.bag", "sqlite", "sqlite-zstd", "mcap")


def to_rows(scan):
    """Return rows of x, y, z and intensity."""
    return np.column_stack([scan.xyz, scan.intensity])


def write_recording(directory, kind, sweeps, topics=("/points",), start_ns=START_TIME_NS, **layout):
    """Write `sweeps` on each of `topics`, beside a /status topic of strings, and return the path `directory / kind`.

    `kind` is one of RECORDING_KINDS. `layout` takes `point_dtype`, `height` and `row_padding`.
    """
    path = directory / kind
    is_ros1 = kind.startswith("ros1")
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    messages = _generate_messages(store, serialize, sweeps, topics, start_ns, layout)
    if kind in MCAP_WRITER_OPTIONS:
        _write_mcap(path, messages, is_ros1, MCAP_WRITER_OPTIONS[kind])
    elif is_ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 100_000
        if "-" in kind:
            writer.set_compression(writer.CompressionFormat[path.stem[-3:].upper()])
        _write_bag(writer, store, messages)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if kind.endswith("zstd"):
            writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
        _write_bag(writer, store, messages)
    return path


def write_scan_directory(directory, sweeps):
    """Create `directory` with a .bin file for each sweep, and return it."""
    directory.mkdir()
    for index, rows in enumerate(sweeps):
        rows.astype("<f4").tofile(directory / f"{index:06d}.bin")
    return directory


def _build_cloud(store, rows, point_dtype=POINT_DTYPE, height=1, row_padding=0):
    records = np.zeros(len(rows), point_dtype)
    for name, column in zip(point_dtype.names, rows.T, strict=False):
        records[name] = column
    data = np.pad(records.view(np.uint8).reshape(height, records.nbytes // height), [(0, 0), (0, row_padding)])
    types = store.types
    fields = [
        types["sensor_msgs/msg/PointField"](name, offset, POINT_FIELD_DATATYPES[dtype.str[1:]], 1)
        for name, (dtype, offset) in point_dtype.fields.items()
    ]
    header_type = types["std_msgs/msg/Header"]
    sequence_number = [0] if "seq" in header_type.__dataclass_fields__ else []  # ROS 1 only
    return types[CLOUD_TYPE](
        header=header_type(*sequence_number, types["builtin_interfaces/msg/Time"](0, 0), "lidar"),
        height=height,
        width=len(rows) // height,
        fields=fields,
        is_bigendian=point_dtype["x"].byteorder == ">",
        point_step=point_dtype.itemsize,
        row_step=data.shape[1],
        data=data.ravel(),
        is_dense=True,
    )


def _generate_messages(store, serialize, sweeps, topics, start_ns, layout):
    for index, rows in enumerate(sweeps):
        time_ns = start_ns + index * SWEEP_PERIOD_NS
        yield "/status", STRING_TYPE, time_ns, serialize(store.types[STRING_TYPE]("fine"), STRING_TYPE)
        for topic in topics:
            yield topic, CLOUD_TYPE, time_ns, serialize(_build_cloud(store, rows, **layout), CLOUD_TYPE)


def _write_bag(writer, store, messages):
    connections = {}
    with writer:
        for topic, message_type, time_ns, data in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=store)
            writer.write(connections[topic], time_ns, data)


def _write_mcap(path, messages, is_ros1, options):
    channels = {}
    with path.open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start("ros1" if is_ros1 else "ros2")
        for topic, message_type, time_ns, data in messages:
            if topic not in channels:
                schema = writer.register_schema(message_type.replace("/msg", "") if is_ros1 else message_type, "", b"")
                channels[topic] = writer.register_channel(topic, "ros1" if is_ros1 else "cdr", schema)
            writer.add_message(channels[topic], time_ns, bytes(data), time_ns)
        writer.finish()
