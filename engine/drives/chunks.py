"""Indexing the messages of an MCAP file or a ROS 1 bag. Both are a sequence of chunks, each followed by its indexes.

The libraries' readers seek by a summary at the end of the file, which a truncated recording lacks. Stepping from chunk
to chunk works with or without it, and decompresses almost no chunk.
"""

import bz2
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import lz4.frame

from engine.drives.messages import MAX_UNCOMPRESSED_BYTES, POINT_CLOUD_TYPE, Message, Recording, Topic

if sys.version_info >= (3, 14):
    from compression import zstd
else:  # rosbags installs the backport
    from backports import zstd

_DECOMPRESSORS: dict[str, Callable] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


class Chunk(NamedTuple):
    """A byte range of the file that holds records, possibly compressed."""

    start: int
    size: int
    compression: str = ""
    checksum: int = 0  # CRC-32 of the uncompressed bytes, or 0 to skip the check


class Channel(NamedTuple):
    """An MCAP channel or a ROS 1 connection."""

    channel_id: int
    topic: str
    message_type: str
    encoding: str


class ChunkIndex(NamedTuple):
    """The messages of one channel in the preceding chunk."""

    channel_id: int
    entries: list[tuple[int, int]]  # each message's time in nanoseconds, and its offset in the uncompressed chunk


class MessageRecord(NamedTuple):
    """The byte range of a message's record, in the file or in an uncompressed chunk."""

    channel_id: int
    time_ns: int
    start: int
    size: int


class EndOfData(NamedTuple):
    """Marks that the recorder closed the file."""


Record = Chunk | Channel | ChunkIndex | MessageRecord | EndOfData


class RecordParser(Protocol):
    """The part of indexing that differs between MCAP and ROS 1."""

    def iter_records(self, stream: BinaryIO, end: int) -> Iterator[Record]:
        """Yield records up to offset `end`, stopping at the first truncated one. A truncated chunk is still yielded."""

    def read_payload(self, chunk_data: bytes, offset: int) -> bytes:
        """Return the serialised message whose record is at `offset` in an uncompressed chunk."""


def index_messages(path: Path, stream: BinaryIO, parser: RecordParser, recording: Recording) -> None:
    """Add the topics and point cloud messages of `path` to `recording`. `stream` must be at its first record."""
    read_chunk = lru_cache(2)(partial(_read_chunk, path))
    channels: dict[int, Channel] = {}

    def read_payload(chunk: Chunk, offset: int) -> bytes:
        return parser.read_payload(read_chunk(chunk), offset)

    def add_message(channel_id: int, time_ns: int, chunk: Chunk, offset: int) -> None:
        channel = channels.get(channel_id)
        if channel is None:
            return
        topic = recording.topics[channel.topic]
        if topic.message_type == POINT_CLOUD_TYPE:
            topic.clouds.append(Message(time_ns, channel.encoding, partial(read_payload, chunk, offset)))

    def handle_record(record: Record, chunk: Chunk | None) -> None:
        if isinstance(record, Channel):
            channels[record.channel_id] = record
            recording.topics.setdefault(record.topic, Topic(record.message_type))
        elif isinstance(record, MessageRecord):
            if chunk:
                add_message(record.channel_id, record.time_ns, chunk, record.start)
            else:  # an unchunked message is read as a chunk of one record
                add_message(record.channel_id, record.time_ns, Chunk(record.start, record.size), 0)

    def handle_chunk(chunk: Chunk, indexes: list[ChunkIndex]) -> None:
        if indexes and all(index.channel_id in channels for index in indexes):
            for index in indexes:
                for time_ns, offset in index.entries:
                    add_message(index.channel_id, time_ns, chunk, offset)
            return
        data = read_chunk(chunk._replace(checksum=0))  # a checksum error is raised later, by the sweeps it affects
        for record in parser.iter_records(io.BytesIO(data), len(data)):
            handle_record(record, chunk)

    pending_chunk = None
    indexes: list[ChunkIndex] = []
    for record in parser.iter_records(stream, path.stat().st_size):
        if isinstance(record, ChunkIndex):
            indexes.append(record)
            continue
        if pending_chunk:
            handle_chunk(pending_chunk, indexes)
        if isinstance(record, EndOfData):
            return
        pending_chunk = record if isinstance(record, Chunk) else None
        indexes = []
        handle_record(record, None)
    recording.is_truncated = True
    if pending_chunk:
        handle_chunk(pending_chunk, [])  # some of its indexes may be missing


def _read_chunk(path: Path, chunk: Chunk) -> bytes:
    """Return the uncompressed bytes, or as many as a truncated chunk has. Raises ValueError for a wrong checksum."""
    with path.open("rb") as file:
        file.seek(chunk.start)
        data = file.read(min(chunk.size, MAX_UNCOMPRESSED_BYTES))
    if chunk.compression not in ("", "none"):
        data = _DECOMPRESSORS[chunk.compression]().decompress(data, MAX_UNCOMPRESSED_BYTES)
    if chunk.checksum and chunk.checksum != zlib.crc32(data):
        raise ValueError(f"the chunk at byte {chunk.start:,} has a wrong checksum")
    return data
