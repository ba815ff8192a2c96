"""Parsing the records of an MCAP file."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.stream_reader import read_magic

from engine.drives.chunks import Channel, Chunk, ChunkIndex, EndOfData, MessageRecord, Record, index_messages
from engine.drives.messages import Recording

_RECORD_PREFIX = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEADER = struct.Struct("<HIQQ")  # channel id, sequence, log time, publish time
_CHUNK_HEADER = struct.Struct("<QQQI")  # first time, last time, uncompressed size, checksum
_MAX_CHUNK_HEADER_BYTES = _CHUNK_HEADER.size + 16  # with the compression name and the compressed size


class _McapParser:
    """The RecordParser for MCAP."""

    def __init__(self) -> None:
        self.schema_names: dict[int, str] = {}

    def iter_records(self, stream: BinaryIO, end: int) -> Iterator[Record]:
        fields = ReadDataStream(stream)
        while (start := stream.tell()) + _RECORD_PREFIX.size <= end:
            opcode, length = _RECORD_PREFIX.unpack(stream.read(_RECORD_PREFIX.size))
            record_end = start + _RECORD_PREFIX.size + length
            if opcode == Opcode.CHUNK and stream.tell() + _MAX_CHUNK_HEADER_BYTES <= end:
                *_, checksum = _CHUNK_HEADER.unpack(stream.read(_CHUNK_HEADER.size))
                compression = fields.read_prefixed_string()
                size = fields.read8()
                yield Chunk(stream.tell(), size, compression, checksum if record_end <= end else 0)
            if record_end > end or not opcode:  # a power cut can leave zeros
                return
            if opcode == Opcode.SCHEMA:
                schema = records.Schema.read(fields)
                self.schema_names[schema.id] = schema.name
            elif opcode == Opcode.CHANNEL:
                channel = records.Channel.read(fields)
                message_type = self.schema_names.get(channel.schema_id, "")
                yield Channel(channel.id, channel.topic, message_type, channel.message_encoding)
            elif opcode == Opcode.MESSAGE:
                channel_id, _, time_ns, _ = _MESSAGE_HEADER.unpack(stream.read(_MESSAGE_HEADER.size))
                yield MessageRecord(channel_id, time_ns, start, record_end - start)
            elif opcode == Opcode.MESSAGE_INDEX:
                index = records.MessageIndex.read(fields)
                if index.records:
                    yield ChunkIndex(index.channel_id, index.records)
            elif opcode in (Opcode.DATA_END, Opcode.FOOTER):
                yield EndOfData()
            stream.seek(record_end)

    def read_payload(self, chunk_data: bytes, offset: int) -> bytes:
        _, length = _RECORD_PREFIX.unpack_from(chunk_data, offset)
        start = offset + _RECORD_PREFIX.size
        return chunk_data[start + _MESSAGE_HEADER.size : start + length]


def read(path: Path, recording: Recording) -> None:
    """Add the topics and messages of `path` to `recording`. Raises mcap's InvalidMagic if it is not an MCAP file."""
    with path.open("rb") as stream:
        read_magic(ReadDataStream(stream))
        index_messages(path, stream, _McapParser(), recording)
