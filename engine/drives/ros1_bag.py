"""Parsing the records of a ROS 1 bag."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32

from engine.drives.chunks import Channel, Chunk, ChunkIndex, EndOfData, MessageRecord, Record, index_messages
from engine.drives.messages import Recording

_MAGIC = b"#ROSBAG V2.0\n"


class _BagParser:
    """The RecordParser for ROS 1 bags."""

    def iter_records(self, stream: BinaryIO, end: int) -> Iterator[Record]:
        while (start := stream.tell()) < end:
            try:
                header = Header.read(stream)
                size = read_uint32(stream)
                record_type = header.get_uint8("op")
            except ReaderError:
                return
            record_end = stream.tell() + size
            if record_type == RecordType.CHUNK:
                if not size:  # a recorder writes the size when it closes the chunk, so this one is truncated
                    record_end = end + 1
                yield Chunk(stream.tell(), record_end - stream.tell(), header.get_string("compression"))
            if record_end > end:
                return
            if record_type == RecordType.CONNECTION:
                connection = Header.read(io.BytesIO(struct.pack("<I", size) + stream.read(size)))
                message_type = connection.get_string("type")
                yield Channel(header.get_uint32("conn"), header.get_string("topic"), message_type, "ros1")
            elif record_type == RecordType.MSGDATA:
                yield MessageRecord(header.get_uint32("conn"), header.get_time("time"), start, record_end - start)
            elif record_type == RecordType.IDXDATA:
                entries = [
                    (seconds * 10**9 + nanoseconds, offset)
                    for seconds, nanoseconds, offset in struct.iter_unpack("<III", stream.read(size))
                ]
                yield ChunkIndex(header.get_uint32("conn"), entries)
            elif record_type == RecordType.CHUNK_INFO or (
                record_type == RecordType.BAGHEADER and _is_closed_and_empty(header)
            ):
                yield EndOfData()
            stream.seek(record_end)

    def read_payload(self, chunk_data: bytes, offset: int) -> bytes:
        stream = io.BytesIO(chunk_data)
        stream.seek(offset)
        while True:  # an index may point at the connection record that precedes the first message
            header = Header.read(stream)
            data = read_bytes(stream, read_uint32(stream))
            if header.get_uint8("op") == RecordType.MSGDATA:
                return data


def _is_closed_and_empty(bag_header: Header) -> bool:
    return bool(bag_header.get_uint64("index_pos")) and not bag_header.get_uint32("chunk_count")


def read(path: Path, recording: Recording) -> None:
    """Add the topics and messages of `path` to `recording`. Raises ValueError if it is not a version 2.0 bag."""
    with path.open("rb") as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("it does not start as a ROS 1 bag of version 2.0")
        index_messages(path, stream, _BagParser(), recording)
