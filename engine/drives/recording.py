"""Reading the point cloud topics of a recording, which may be split into several files."""

from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from engine.common.errors import SquallError
from engine.common.text import format_count, format_truncated_list
from engine.drives.messages import POINT_CLOUD_TYPE, Message, Recording, Topic
from engine.scans.formats import RECORDING_READERS, get_suffix, translate_read_errors
from engine.scans.formats.points import Points

_MAX_EMPTY_FILE_BYTES = 8192
# Between consecutive files of one recording.
_MAX_OVERLAP_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 10
_PACKET_TYPE_SUBSTRINGS = ("Packet", "VelodyneScan", "PandarScan", "UdpFrame")


class AmbiguousTopicError(SquallError):
    """A recording has several point cloud topics, which `topics` lists, and none was selected."""

    def __init__(self, message: str, topics: list[str]) -> None:
        super().__init__(message)
        self.topics = topics


def read_recording(files: list[Path]) -> Recording:
    """Return the merged topics of `files`, with each topic's point clouds in time order.

    Raises SquallError if a file is invalid, or if the files are not consecutive parts of one recording.
    """
    parts = [_read_file(path, may_be_empty=len(files) > 1 and path == files[-1]) for path in files]
    if not (files[0].parent / "metadata.yaml").exists():  # a ROS 2 bag's metadata shows that they belong together
        _validate_continuity(files, parts)
    recording = Recording(is_truncated=any(part.is_truncated for part in parts))
    for part in parts:
        for name, topic in part.topics.items():
            recording.topics.setdefault(name, Topic(topic.message_type)).clouds += topic.clouds
    for topic in recording.topics.values():
        topic.clouds.sort(key=lambda message: message.time_ns)
    return recording


def count_sweeps_by_topic(recording: Recording) -> dict[str, int]:
    """Return the number of point clouds of each topic that has any, sorted by topic name."""
    return {name: len(topic.clouds) for name, topic in sorted(recording.topics.items()) if topic.clouds}


def select_topic(recording: Recording, name: str, requested_topic: str | None) -> str:
    """Return the point cloud topic that matches `requested_topic`, or the only one if that is None.

    Raises AmbiguousTopicError if there are several to choose from, and SquallError if none matches.
    """
    counts = count_sweeps_by_topic(recording)
    if not counts:
        raise SquallError(f"{name} {_describe_missing_clouds(recording)}.")
    topic_list = format_truncated_list(
        [f"{topic} ({format_count(count, 'sweep')})" for topic, count in counts.items()], 20
    )
    if requested_topic is None and len(counts) > 1:
        raise AmbiguousTopicError(
            f"{name} has several point clouds. Select one as the topic (--topic): {topic_list}.", list(counts)
        )
    for topic in counts:
        if requested_topic is None or topic.strip("/") == requested_topic.strip("/"):
            return topic
    raise SquallError(f"{name} has no point cloud on the topic '{requested_topic}'. It has {topic_list}.")


def read_message_points(message: Message, name: str) -> Points:
    """Return the points of a PointCloud2 message. Raises SquallError, which calls it `name`, if it is invalid."""
    from engine.drives.point_cloud import decode_point_cloud  # rosbags is slow to import

    with translate_read_errors(name, "PointCloud2 message"):
        return decode_point_cloud(message)


def _read_file(path: Path, may_be_empty: bool) -> Recording:
    """Read one file. A recorder that crashes as it starts a new file leaves it empty, which `may_be_empty` allows."""
    if may_be_empty and path.stat().st_size <= _MAX_EMPTY_FILE_BYTES:
        with suppress(SquallError):
            return _read_file(path, may_be_empty=False)
        return Recording(is_truncated=True)
    recording = Recording()
    suffix = get_suffix(path.name.removesuffix(".active"))
    with translate_read_errors(str(path), f"{suffix.upper()} file"):
        import_module(f"engine.drives.{RECORDING_READERS[suffix]}").read(path, recording)
    if recording.is_truncated:
        for topic in recording.topics.values():
            while topic.clouds and not _is_readable(topic.clouds[-1]):
                topic.clouds.pop()
    return recording


def _validate_continuity(files: list[Path], parts: list[Recording]) -> None:
    intervals = []
    for path, part in zip(files, parts, strict=True):
        if times := [cloud.time_ns / 1e9 for topic in part.topics.values() for cloud in topic.clouds]:
            intervals.append((min(times), max(times), path.name))
    for (_, end, earlier_name), (start, _, later_name) in pairwise(sorted(intervals)):
        if not -_MAX_OVERLAP_SECONDS < start - end < _MAX_PAUSE_SECONDS:
            raise SquallError(
                f"{files[0].parent} holds several recordings: {later_name} starts {start - end:,.1f} s after "
                f"{earlier_name} ends, and the parts of one recording are {-_MAX_OVERLAP_SECONDS} to "
                f"{_MAX_PAUSE_SECONDS} s apart. Pass the path of one file."
            )


def _is_readable(message: Message) -> bool:
    try:
        read_message_points(message, "")
    except SquallError:
        return False
    return True


def _describe_missing_clouds(recording: Recording) -> str:
    """Return why there is no point cloud, as the part of a sentence that follows the recording's name."""
    message_types = {name: topic.message_type for name, topic in sorted(recording.topics.items())}
    packet_topics = [
        name
        for name, message_type in message_types.items()
        if any(substring in message_type for substring in _PACKET_TYPE_SUBSTRINGS)
    ]
    if packet_topics:
        return (
            f"holds a sensor's raw packets ({format_truncated_list(packet_topics)}) and no point cloud. "
            "Replay it through the sensor's ROS driver, and record the PointCloud2 topic"
        )
    if recording.is_truncated:
        return "was cut off, and holds no complete point cloud"
    topic_list = format_truncated_list([f"{name} ({message_type})" for name, message_type in message_types.items()], 10)
    return f"has no {POINT_CLOUD_TYPE} message. Its topics: {topic_list or 'none'}"
