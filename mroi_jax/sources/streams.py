"""Takes frames from the caller's own code, which may have no end and cannot be read twice."""

import collections
import dataclasses
import datetime
import math
import numbers
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import checked
from mroi_jax.frames.descriptors import checked_vector
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Picture, Target, resize_array, size_of
from mroi_jax.frames.names import stored_name
from mroi_jax.frames.pixels import ArrayReader, PixelReader
from mroi_jax.frames.times import parse_time
from mroi_jax.positions.clocks import with_stamp


class Intake:
    """Checks a caller's frames, and numbers those of each traverse as they come."""

    def __init__(self) -> None:
        self._counts = collections.Counter[object]()

    def __call__(self, frame: object) -> Frame:
        if not isinstance(frame, Frame):
            raise MroiError(
                f"a source is a path or a Frame, not {type(frame).__name__}; wrap an image as "
                "Frame(name, pixels), or see add_image and localize"
            )
        if isinstance(frame.folder, Path) and frame.folder.is_absolute():
            if frame.vector is not None:
                checked_vector(frame.vector, f"the descriptor of {frame.name}")
            return frame  # A source has listed it.
        if frame.folder is not None:
            raise MroiError(
                f"the folder of {frame.name} must be an absolute Path, not {frame.folder!r}; "
                "give it so, or leave it out"
            )
        frame = dataclasses.replace(_with_time_as_text(frame), name=stored_name(frame.name))
        if frame.position is not None:
            checked(frame.position, frame.name)
        if frame.vector is not None:
            frame = _with_own_vector(frame)
        if frame.number is None:
            frame = dataclasses.replace(frame, number=self._counts[frame.traverse])
        self._counts[frame.traverse] += 1
        return frame


def in_groups(frames: Iterable[Frame], length: int, size: Target) -> Iterator[list[Frame]]:
    """Successive lists of frames. If the stream fails, the frames before that come out first."""
    group = []
    try:
        for frame in frames:
            picture = _taken(frame, size)
            group.append(dataclasses.replace(frame, pixels=_Held(picture)) if picture else frame)
            if len(group) == length:
                full, group = group, []
                yield full
    except (Exception, KeyboardInterrupt):
        if group:
            yield group
        raise
    if group:
        yield group


def spooled(frames: Iterable[Frame], size: Target) -> list[Frame]:
    """All the frames, with their pixels in a temporary file, for work that needs the whole list."""
    spool = _Spool()
    return [
        dataclasses.replace(frame, pixels=spool.keep(picture))
        if (picture := _taken(frame, size))
        else frame
        for frame in frames
    ]


def _taken(frame: Frame, size: Target) -> Picture | None:
    """A resized copy of pixels in memory. A camera may fill the same array with its next frame."""
    if not isinstance(reader := frame.reader, ArrayReader):
        return None
    try:
        return reader.read(size)
    except MroiError as error:
        raise MroiError(f"{frame.name}: {error}") from error


def _with_own_vector(frame: Frame) -> Frame:
    """With a checked copy. A model may fill the same array with its next descriptor."""
    vector = checked_vector(frame.vector, f"the descriptor of {frame.name}").copy()
    pixels = vector if frame.pixels is frame.vector else frame.pixels
    return dataclasses.replace(frame, pixels=pixels, descriptor=vector)


def _with_time_as_text(frame: Frame) -> Frame:
    time = frame.time
    if time is None:
        return frame
    if isinstance(time, numbers.Real) and math.isfinite(time):
        return with_stamp(dataclasses.replace(frame, time=None), float(time))
    if not isinstance(time, datetime.datetime):
        time = parse_time(str(time), frame.name)
    return dataclasses.replace(frame, time=time.isoformat())


@dataclasses.dataclass(frozen=True, slots=True)
class _Held(PixelReader):
    """A picture that has the size at which it will be read."""

    picture: Picture

    def digest(self) -> bytes:
        return self.picture.digest

    def read(self, size: Target) -> Picture:
        return self.picture


class _Spool:
    """A file without a name, which lasts for as long as any of its frames does."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, picture: Picture) -> PixelReader:
        """All pictures are kept before the first is read."""
        offset = self._file.tell()
        np.save(self._file, picture.pixels_rgb)
        return _Spooled(self, offset, picture.digest, picture.source_size)

    def pixels_at(self, offset: int) -> np.ndarray:
        with self._lock:
            self._file.seek(offset)
            return np.load(self._file)


@dataclasses.dataclass(frozen=True, slots=True)
class _Spooled(PixelReader):
    spool: _Spool
    offset: int
    source_digest: bytes
    source_size: tuple[int, int]

    def digest(self) -> bytes:
        return self.source_digest

    def read(self, size: Target) -> Picture:
        wanted = size_of(size, self.source_size)
        pixels = resize_array(self.spool.pixels_at(self.offset), wanted)
        return Picture(pixels, self.source_digest, self.source_size)
