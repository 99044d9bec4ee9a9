"""Frames that come while they are being answered, and the options that can apply to them."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.coordinates import Position, to_metres
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Target
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.pixels import PixelReader
from mroi_jax.positions.clocks import elapsed_seconds
from mroi_jax.sources.folders import list_image
from mroi_jax.sources.streams import Intake
from mroi_jax.sources.thinning import ROUNDING

THINNING = ("first_frame", "last_frame", "every_nth", "every_seconds", "every_metres")


class LiveSource:
    """Frames that `PlaceMap.query` and `LoopDetector.run` answer one at a time.

    Each gets its answer before the next is taken, so none waits for a batch to fill. An unreadable
    one that goes to `on_unreadable` gets an answer too, with no matches.
    """

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._frames = frames

    def __iter__(self) -> Iterator[Frame]:
        return self.frames(SourceOptions(read_exif=False))

    def frames(self, options: SourceOptions) -> Iterator[Frame]:
        """The frames that the options keep. Options that need a whole recording raise at once."""
        if refused := _flags_given(options, but=("read_exif", *THINNING)):
            raise MroiError(
                f"{refused[0]} needs a whole recording, and a live source has no end; leave it "
                "out, and let any position come with its frame"
            )
        frames = map(Intake(), self._frames)
        if options.read_exif or options.every_metres:
            frames = map(_with_position_of_file, frames)
        return _thinned(frames, options)


def faulty_frame(name: str, error: MroiError) -> Frame:
    """A frame that is unreadable for this cause, so it gets an answer and the source goes on."""
    return Frame(name, _Faulty(f"{name}: {error}"))


def with_checked_positions(
    frames: Iterable[Frame], check: Callable[[list[Position]], None]
) -> Iterator[Frame]:
    """A frame whose position makes `check` raise becomes a faulty one."""
    for frame in frames:
        try:
            if frame.position is not None:
                check([frame.position])
        except MroiError as error:
            frame = faulty_frame(frame.name, error)
        yield frame


@dataclasses.dataclass(frozen=True, slots=True)
class _Faulty(PixelReader):
    message: str

    def digest(self) -> NoReturn:
        raise UnreadableImageError(self.message)

    def read(self, size: Target) -> NoReturn:
        raise UnreadableImageError(self.message)


def _flags_given(options: SourceOptions, *, but: Iterable[str]) -> list[str]:
    """The flags of the options that differ from their defaults."""
    fields = (field for field in dataclasses.fields(options) if field.name not in but)
    return [f"--{x.name}" for x in fields if getattr(options, x.name) != x.default]


def _with_position_of_file(frame: Frame) -> Frame:
    if frame.position is not None or not isinstance(frame.pixels, str | os.PathLike):
        return frame
    try:
        (own,) = list_image(Path(frame.pixels), frame.name, SourceOptions())
    except MroiError as error:
        return faulty_frame(frame.name, error)
    return frame.placed(own.position, own.heading, own.placed_by or "")


def _thinned(frames: Iterator[Frame], options: SourceOptions) -> Iterator[Frame]:
    """Keeps what `thin` would keep of a recording, without a look at any later frame."""
    if (options.first_frame, options.last_frame, options.every_nth) != (None, None, None):
        frames = _by_number(frames, options)
    if options.every_seconds:
        frames = _by_time(frames, options.every_seconds)
    if options.every_metres:
        frames = _by_distance(frames, options.every_metres)
    return frames


def _by_number(frames: Iterable[Frame], options: SourceOptions) -> Iterator[Frame]:
    """It ends with the last frame, and does not wait for one more."""
    last = math.inf if options.last_frame is None else options.last_frame
    in_range = (x for x in frames if (x.number or 0) >= (options.first_frame or 0))
    for count, frame in enumerate(in_range):
        if (frame.number or 0) <= last and count % (options.every_nth or 1) == 0:
            yield frame
        if (frame.number or 0) >= last:
            return


def _by_time(frames: Iterable[Frame], interval: float) -> Iterator[Frame]:
    first, last_interval = None, None
    for frame in frames:
        first = first or frame
        _, seconds = elapsed_seconds([first, frame], "--every_seconds")
        if (this_interval := (seconds + ROUNDING) // interval) != last_interval:
            last_interval = this_interval
            yield frame


def _by_distance(frames: Iterable[Frame], distance: float) -> Iterator[Frame]:
    last = None
    for frame in frames:
        if frame.position is None:
            raise MroiError(
                f"--every_metres needs positions, and {frame.name} has none; thin by "
                "--every_seconds or --every_nth"
            )
        if last is None or math.dist(*to_metres([last, frame.position])) + ROUNDING >= distance:
            last = frame.position
            yield frame
