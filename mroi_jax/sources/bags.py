"""Lists the images of a ROS bag as frames, whose pixels stay in the bag until they are read."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple, Self

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Picture, Target, cause_of
from mroi_jax.frames.names import BAG_SUFFIXES
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.pixels import RecordingReader, decoding_pool
from mroi_jax.positions.clocks import with_stamp
from mroi_jax.sources.bag_clocks import clock_of, times_of
from mroi_jax.sources.bag_files import Bag, Message, named_topic, open_bag
from mroi_jax.sources.bag_pixels import IMAGE_TYPES, encoding_of, message_picture
from mroi_jax.sources.bag_positions import place_from_bag

_FRAMES_PROBED = 10
_LONGEST_SKIP = (
    200  # Frames. Past that, a new search of the bag's index is quicker than reading on.
)


class _Topic(NamedTuple):
    """`lost` counts the images that the bag declares but does not hold."""

    path: Path
    name: str
    lost: int = 0


def list_bag(path: Path, name: str, options: SourceOptions) -> list[Frame]:
    """The frames of one image topic, placed by the bag's own positions unless others are given."""
    if Path(name).suffix.lower() not in BAG_SUFFIXES:
        name += ".bag"  # A folder has no suffix, by which a frame's name shows its recording.
    with open_bag(path) as bag:
        topic = _image_topic(bag, options.topic)
        _require_decodable(bag, _Topic(path, topic))
        readers, times = _index(bag, topic)
        camera = clock_of(times)
        frames = [
            with_stamp(Frame(f"{name}#{x.number}", x, number=x.number, folder=path), seconds)
            for x, seconds in zip(readers, camera.seconds.tolist(), strict=True)
        ]
        if options.positions is None and (options.needs_exif or options.position_topic):
            return place_from_bag(bag, frames, camera, options)
    return frames


def list_cameras(path: Path) -> list[list[Frame]]:
    """The frames of each image topic that can be read, since a map does not record the topic."""
    cameras = []
    with contextlib.suppress(MroiError), open_bag(path) as bag:
        for topic in bag.topics(IMAGE_TYPES):
            with contextlib.suppress(MroiError):
                options = SourceOptions(topic=topic, read_exif=False)
                cameras.append(list_bag(path, path.name, options))
    return cameras


@dataclasses.dataclass(frozen=True, slots=True)
class BagReader(RecordingReader):
    """One image message.

    Attributes:
        logged: The recorder's time, by which the bag finds it.
        repeat: How many messages just before it have that time too.
        data_digest: Of its image data, so a JPEG has the digest that it would have as a file.
    """

    topic: _Topic
    number: int
    logged: int
    repeat: int
    data_digest: bytes

    def digest(self) -> bytes:
        return self.data_digest

    @classmethod
    def start_reading(
        cls, readers: Sequence[Self], size: Target, stack: contextlib.ExitStack
    ) -> Iterator[Future[Picture]]:
        """The caller's thread takes the messages from the bag in order, and a pool decodes them."""
        fetched = stack.enter_context(contextlib.closing(_fetched(readers)))
        pool = decoding_pool(stack)
        return (pool.submit(x.decode, next(fetched), size) for x in readers)

    @classmethod
    def losses(cls, readers: Sequence[Self]) -> list[UnreadableImageError]:
        return [
            UnreadableImageError(
                f"{topic.path} lacks {topic.lost:,} of the images that it declares on "
                f"{topic.name}; copy it again, or reindex it"
            )
            for topic in dict.fromkeys(reader.topic for reader in readers)
            if topic.lost
        ]

    def decode(self, fields: Any, size: Target) -> Picture:
        """`fields` are those of its message, or None if that is no longer in the bag."""
        where = f"frame {self.number} of {self.topic.name} in {self.topic.path}"
        if fields is None:
            raise UnreadableImageError(f"{where} has gone since it was listed; try again")
        try:
            return message_picture(fields, size, self.data_digest)
        except Exception as error:  # Pillow and OpenCV raise errors of many types.
            raise UnreadableImageError(
                f"cannot decode {where}, whose encoding is {encoding_of(fields)[:40]!r} "
                f"({cause_of(error)}); choose another --topic, or record raw, JPEG or PNG images"
            ) from error


def _image_topic(bag: Bag, typed: str | None) -> str:
    topics = bag.topics(IMAGE_TYPES)
    if not topics:
        raise MroiError(
            f"{bag.path} has no Image or CompressedImage messages; name a bag with a camera"
        )
    if typed is not None:
        return named_topic(bag, topics, typed, "--topic")
    if len(topics) > 1:
        listed = ", ".join(f"{name} ({count:,})" for name, count in topics.items())
        raise MroiError(
            f"{bag.path} has images on {len(topics)} topics: {listed}; choose one with --topic"
        )
    return next(iter(topics))


def _require_decodable(bag: Bag, topic: _Topic) -> None:
    """A topic of depths or of H.264 gets one error at once, instead of one for each frame."""
    errors = []
    with contextlib.closing(bag.messages(topic.name)) as messages:
        for number, message in enumerate(itertools.islice(messages, _FRAMES_PROBED)):
            try:
                BagReader(topic, number, message.logged, 0, b"").decode(message.fields, (1, 1))
                return
            except UnreadableImageError as error:
                errors.append(error)
    raise next(iter(errors), MroiError(f"{bag.path} lacks the images that it lists; reindex it"))


def _index(bag: Bag, name: str) -> tuple[list[BagReader], list[tuple[float, float]]]:
    """A reader for each image of a topic, and the two times of each."""
    entries, times = [], []
    for repeat, message in _with_repeats(bag.messages(name)):
        entries.append((message.logged, repeat, hashlib.sha256(message.fields.data).digest()))
        times.append(times_of(message))
    topic = _Topic(bag.path, name, lost=max(bag.topics(IMAGE_TYPES)[name] - len(entries), 0))
    return [BagReader(topic, number, *entry) for number, entry in enumerate(entries)], times


def _with_repeats(messages: Iterator[Message]) -> Iterator[tuple[int, Message]]:
    for _, simultaneous in itertools.groupby(messages, key=lambda message: message.logged):
        yield from enumerate(simultaneous)


def _fetched(readers: Sequence[BagReader]) -> Generator[Any, None, None]:
    """The fields of each reader's message, or None where the bag has lost it."""
    for topic, group in itertools.groupby(readers, key=lambda reader: reader.topic):
        wanted = list(group)
        with contextlib.ExitStack() as stack:
            bag = None
            with contextlib.suppress(UnreadableImageError):
                bag = stack.enter_context(open_bag(topic.path))
            yield from _from_bag(bag, wanted) if bag else [None] * len(wanted)


def _from_bag(bag: Bag, wanted: Sequence[BagReader]) -> Iterator[Any]:
    last: BagReader | None = None
    for reader in wanted:
        # Time may run backwards from one file of a split bag to the next.
        if not (
            last
            and 0 < reader.number - last.number <= _LONGEST_SKIP
            and last.logged <= reader.logged
        ):
            messages = _with_repeats(bag.messages(reader.topic.name, start=reader.logged))
        key = (reader.logged, reader.repeat)
        fields = None
        with contextlib.suppress(UnreadableImageError):
            fields = next((x.fields for n, x in messages if (x.logged, n) == key), None)
        last = None if fields is None else reader
        yield fields
