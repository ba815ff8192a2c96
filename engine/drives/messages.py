"""The topics and messages of a recording, independent of its container format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

POINT_CLOUD_TYPE = "sensor_msgs/PointCloud2"
MAX_UNCOMPRESSED_BYTES = 1_000_000_000  # of one chunk or message


class Message(NamedTuple):
    """A serialised message, which is read on demand."""

    time_ns: int  # when it was recorded
    encoding: str  # "ros1" or "cdr"
    read: Callable[[], bytes]


@dataclass
class Topic:
    """A topic with its point cloud messages. Other messages are not listed, since there may be millions."""

    message_type: str  # normalised to ROS 1's spelling
    clouds: list[Message] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.message_type = self.message_type.replace("/msg/", "/")


@dataclass
class Recording:
    """The topics of one or more recording files, by name."""

    topics: dict[str, Topic] = field(default_factory=dict)
    is_truncated: bool = False
