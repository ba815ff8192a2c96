"""Reading the SQLite file of a ROS 2 bag."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from engine.drives.messages import POINT_CLOUD_TYPE, Message, Recording, Topic

# NOT INDEXED scans in row order, which works up to the end of a truncated file.
_MESSAGES_QUERY = "SELECT id, topic_id, timestamp FROM messages NOT INDEXED"
_TOPICS_QUERY = "SELECT id, name, type, serialization_format FROM topics"


def read(path: Path, recording: Recording) -> None:
    """Add the topics and messages of `path` to `recording`. Raises sqlite3.DatabaseError if it is not a bag."""
    with closing(_connect(path)) as database:
        topics = {
            topic_id: (recording.topics.setdefault(name, Topic(message_type)), encoding)
            for topic_id, name, message_type, encoding in database.execute(_TOPICS_QUERY).fetchall()
        }
        try:
            for message_id, topic_id, time_ns in database.execute(_MESSAGES_QUERY):
                topic, encoding = topics[topic_id]
                if topic.message_type == POINT_CLOUD_TYPE:
                    topic.clouds.append(Message(time_ns, encoding, partial(_read_payload, path, message_id)))
        except (sqlite3.DatabaseError, KeyError):
            recording.is_truncated = True
        if path.stat().st_size < _read_declared_size(path, database):
            recording.is_truncated = True
            for topic, _ in topics.values():
                del topic.clouds[-1:]  # SQLite would pad a partial page with zeros


def _read_declared_size(path: Path, database: sqlite3.Connection) -> int:
    """Return the file size in bytes that the SQLite header implies."""
    with path.open("rb") as file:
        page_count = int.from_bytes(file.read(32)[28:])
    return page_count * database.execute("PRAGMA page_size").fetchone()[0]


def _connect(path: Path) -> sqlite3.Connection:
    # A killed recorder leaves its last messages in the write-ahead log, which immutable=1 would ignore. Without a log,
    # immutable=1 keeps SQLite from creating files beside the bag.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    database = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
    database.execute("PRAGMA writable_schema = ON")  # lets SQLite open a file that is shorter than its header declares
    return database


def _read_payload(path: Path, message_id: int) -> bytes:
    with closing(_connect(path)) as database:
        return database.execute("SELECT data FROM messages WHERE id = ?", [message_id]).fetchone()[0]
