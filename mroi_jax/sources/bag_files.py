"""Opens ROS 1 and ROS 2 bags with the `rosbags` library, and reads their messages."""

import collections
import contextlib
import dataclasses
import functools
import re
import urllib.parse
from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.images import cause_of

MAX_MESSAGES = 5_000_000  # On a topic that is read: 7 hours of odometry at 200 Hz.

_STORAGE_SUFFIXES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")


class Message(NamedTuple):
    """A message's fields, with the recorder's time in nanoseconds."""

    logged: int
    fields: Any


@dataclasses.dataclass(frozen=True)
class Bag:
    """An open bag. `reader` and `deserialize` are the library's, for its version of ROS."""

    path: Path
    reader: Any
    deserialize: Callable[[bytes, str], Any]

    def topics(self, types: Collection[str]) -> dict[str, int]:
        """The topics that have messages of these types, with the number that the bag declares."""
        counts = collections.Counter[str]()
        for connection in self.reader.connections:
            if connection.msgtype in types and connection.msgcount:
                counts[connection.topic] += connection.msgcount
        return dict(sorted(counts.items()))

    def messages(self, topic: str, start: int | None = None) -> Generator[Message, None, None]:
        """A topic's messages in the order recorded, from the time `start` on."""
        with _naming_failures(self.path):
            connections = [x for x in self.reader.connections if x.topic == topic]
            if not connections:  # The library would take that to mean every topic.
                return
            declared = sum(connection.msgcount for connection in connections)
            if declared > MAX_MESSAGES:
                raise MroiError(
                    f"{topic} in {self.path} has {declared:,} messages, past the limit of "
                    f"{MAX_MESSAGES:,}; split the bag"
                )
            for connection, logged, content in self.reader.messages(connections, start):
                yield Message(logged, self.deserialize(content, connection.msgtype))


class _PathForUri(type(Path())):  # type: ignore[misc]
    """The library formats a path into SQLite's URI as it is, though #, ? and % are signs there."""

    def __format__(self, specification: str) -> str:
        return re.sub("[#?%]", lambda sign: urllib.parse.quote(sign[0]), str(self))


def is_bag_folder(files: Collection[Path]) -> bool:
    """Whether a folder with these files is one ROS 2 bag, which may be split among several."""
    names = [file.name for file in files]
    return "metadata.yaml" in names and any(name.endswith(_STORAGE_SUFFIXES) for name in names)


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Opens a ROS 1 file, a ROS 2 folder, or one SQLite or MCAP file of such a folder."""
    try:
        from rosbags import rosbag1, rosbag2
    except ImportError as error:
        raise MroiError(
            f"{path} is a ROS bag, which needs the rosbags package; install it with "
            "`pip install rosbags`, or install mroi-jax with its extra `bags`"
        ) from error
    if not (path.is_file() or path.is_dir()):  # A pipe or a device may never end.
        raise UnreadableImageError(f"{path} is gone, or is not a plain file; name the bag itself")
    with _naming_failures(path):
        if path.is_file() and path.suffix.lower() == ".bag":
            bag = Bag(path, rosbag1.Reader(path), _standard_types("ROS1_NOETIC").deserialize_ros1)
        else:
            reader = rosbag2.Reader(_PathForUri(path))
            bag = Bag(path, reader, _standard_types("LATEST").deserialize_cdr)
        bag.reader.open()
    with contextlib.closing(bag.reader):
        yield bag


def named_topic(bag: Bag, topics: Collection[str], typed: str, flag: str) -> str:
    """The one among `topics` that was typed after `flag`, with or without its first slash."""
    for topic in topics:
        if topic.strip("/") == typed.strip("/"):
            return topic
    choice = f"choose from {', '.join(topics)}" if topics else "leave it out, since none does"
    raise MroiError(f"no topic {typed} in {bag.path} suits {flag}; {choice}")


@functools.cache
def _standard_types(release: str) -> Any:
    """The types that are read here are the same in every release of ROS 1, and of ROS 2.

    So a bag's own definitions are not needed. Older bags have none, and one for a custom type that
    does not parse would cost the whole bag.
    """
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores[release])


@contextlib.contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except MroiError:
        raise
    except Exception as error:  # The library and its decompressors raise errors of many types.
        cause = "a part is too large" if isinstance(error, MemoryError) else cause_of(error)
        raise UnreadableImageError(
            f"cannot read the bag {path} ({cause.rstrip('.')}); copy it again, or if its recording "
            "was cut short, repair it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"
        ) from error
