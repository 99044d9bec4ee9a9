"""Positions over time, and where they put each frame."""

import bisect
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Position, Utm
from mroi_jax.frames.frame import Frame, require_one_route
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import FIRST_UNIX_STAMP, parse_time, stamp_time, unix_seconds
from mroi_jax.positions.clocks import with_listed_stamps

_ROUNDING = 1e-3  # Seconds. A frame at the very end of a segment is still on it.


class Fix(NamedTuple):
    """A position at a time, in seconds from 1970 or from the start of the recording."""

    seconds: float
    position: Position
    heading: float | None = None


@dataclasses.dataclass(frozen=True)
class Track:
    """Fixes in segments, between which the position is unknown.

    Attributes:
        reach: How many seconds past its ends a segment still counts.
        has_zone: False if its times are local ones of an unknown zone.
    """

    path: Path
    segments: list[list[Fix]]
    reach: float = _ROUNDING
    has_zone: bool = True


def place_on_track(track: Track, frames: Sequence[Frame], options: SourceOptions) -> list[Frame]:
    """The frames with their positions, or without where the track does not cover them."""
    segments = [sorted(segment, key=_seconds) for segment in track.segments if segment]
    if not segments:
        raise MroiError(f"{track.path} has no positions with a time; export it as a timed track")
    start = min(segment[0].seconds for segment in segments)
    end = max(segment[-1].seconds for segment in segments)
    timeline = _timeline(track, with_listed_stamps(frames), is_dated=start >= FIRST_UNIX_STAMP)
    moments = [seconds + options.clock_offset for seconds, _ in timeline]
    nearest: dict[int, tuple[float, Position]] = {}
    for segment in segments:
        first, last = segment[0].seconds, segment[-1].seconds
        low = bisect.bisect_left(moments, first - track.reach)
        high = bisect.bisect_right(moments, last + track.reach)
        for moment, (_, index) in zip(moments[low:high], timeline[low:high], strict=True):
            outside = max(first - moment, moment - last, 0)
            if index not in nearest or outside < nearest[index][0]:
                nearest[index] = outside, _position_at(segment, moment)
    if not nearest:
        raise MroiError(
            f"the track in {track.path} ({_span(start, end)}) covers none of the frames "
            f"({_span(moments[0], moments[-1])}); check that they belong together, and the clocks: "
            f"--clock_offset={round(start - timeline[0][0], 3):.15g} would start both at once"
        )
    return [
        frame.placed(nearest[index][1] if index in nearest else None, None, track.path.name)
        for index, frame in enumerate(frames)
    ]


def _seconds(fix: Fix) -> float:
    return fix.seconds


def _timeline(track: Track, frames: list[Frame], *, is_dated: bool) -> list[tuple[float, int]]:
    """The time and the index of the files that have a time like the track's, earliest first."""
    if is_dated:
        times = {
            index: parse_time(str(frame.time)) for index, frame in enumerate(frames) if frame.time
        }
        for index, time in times.items():
            if (time.tzinfo is not None) != track.has_zone:
                raise MroiError(
                    f"the time of {frames[index].name if track.has_zone else track.path} has no "
                    "zone; say where the clock was set with --time_zone, such as +02:00"
                )
        timeline = [(unix_seconds(time), index) for index, time in times.items()]
        cure = "give --start_time for a video; photos need EXIF, or time stamps as file names"
    else:
        require_one_route(frames, f"{track.path}, whose times count from the start,")
        stamps = enumerate(frame.seconds for frame in frames)
        timeline = [(seconds, index) for index, seconds in stamps if seconds is not None]
        cure = "give the positions by name, by frame, or by date and time"
    if not timeline:
        raise MroiError(f"{track.path} goes by time, but that of the frames is unknown; {cure}")
    return sorted(timeline)


def _position_at(segment: list[Fix], moment: float) -> Position:
    following = bisect.bisect_right(segment, moment, key=_seconds)
    if following in (0, len(segment)):
        return segment[max(following - 1, 0)].position
    before, after = segment[following - 1 : following + 1]
    share = (moment - before.seconds) / (after.seconds - before.seconds)
    return _between(before.position, after.position, share)


def _between(first: Position, second: Position, share: float) -> Position:
    def mixed(start: float, end: float) -> float:
        return start + share * (end - start)

    match first, second:
        case Geographic(), Geographic():
            eastward = math.remainder(second.longitude - first.longitude, 360)  # The short way.
            longitude = math.remainder(first.longitude + share * eastward, 360)
            return Geographic(mixed(first.latitude, second.latitude), longitude)
        case Utm(), Utm() if first.zone == second.zone:
            return Utm(mixed(first[0], second[0]), mixed(first[1], second[1]), first.zone)
        case Local(), Local():
            return Local(*map(mixed, first, second))
    return first if share < 0.5 else second  # Across two UTM zones there is no plane to mix in.


def _span(*ends: float) -> str:
    times = [(stamp_time(seconds), seconds) for seconds in ends]
    return " to ".join(
        f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else f"{seconds:.2f} s" for time, seconds in times
    )
