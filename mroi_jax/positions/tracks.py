"""Positions over time, and where they put each frame."""

import bisect
import dataclasses
import datetime
import math
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Position, Utm
from mroi_jax.frames.frame import Frame, require_one_route
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import DAY, FIRST_UNIX_STAMP, parse_time, unix_seconds
from mroi_jax.positions.clocks import with_listed_stamps
from mroi_jax.positions.misses import cure_for_miss, describe_span
from mroi_jax.positions.stretches import stretches

_ROUNDING = 1e-3  # Seconds. A frame at the very end of a segment is still on it.


class Fix(NamedTuple):
    """A position at a time, in seconds from 1970 or from the start of the recording."""

    seconds: float
    position: Position
    heading: float | None = None


@dataclasses.dataclass(frozen=True)
class Track:
    """Fixes in the order logged, in segments between which the position is unknown.

    Attributes:
        reach: How many seconds past its ends a segment still counts.
        has_zone: False if its times are local ones of an unknown zone.
        has_date: False if its times count from midnight in UTC, on an unknown day.
    """

    path: Path
    segments: list[list[Fix]]
    reach: float = _ROUNDING
    has_zone: bool = True
    has_date: bool = True


class _Timeline(NamedTuple):
    """The frames that have a time, earliest first, and the first one's offset from UTC."""

    moments: list[float]
    indices: list[int]
    zone: datetime.timedelta | None


def place_on_track(track: Track, frames: Sequence[Frame], options: SourceOptions) -> list[Frame]:
    """The frames with their positions, or without where the track does not cover them."""
    followed = _followed(track, options.max_gap)
    if not followed:
        raise MroiError(f"{track.path} has no positions with a time; export it as a timed track")
    timeline = _timeline(track, followed[0], with_listed_stamps(frames), options.clock_offset)
    moments, indices, _ = timeline
    nearest: dict[int, tuple[float, Fix]] = {}
    for stretch in followed:
        first, last = stretch[0].seconds, stretch[-1].seconds
        low = bisect.bisect_left(moments, first - track.reach)
        high = bisect.bisect_right(moments, last + track.reach)
        for moment, index in zip(moments[low:high], indices[low:high], strict=True):
            outside = max(first - moment, moment - last, 0)
            if index not in nearest or outside < nearest[index][0]:
                nearest[index] = outside, _fix_at(stretch, moment)
    if not nearest:
        raise _missed(track, followed, timeline, options)
    fixes = (nearest[index][1] if index in nearest else None for index in range(len(frames)))
    return [
        frame.placed(fix.position if fix else None, fix.heading if fix else None, track.path.name)
        for frame, fix in zip(frames, fixes, strict=True)
    ]


def _followed(track: Track, max_gap: float | None) -> list[list[Fix]]:
    """The stretches of all segments. The longest come first, since they are the most trusted."""
    found = [
        [segment[index] for index in stretch]
        for segment in track.segments
        for stretch in stretches(
            [fix.seconds for fix in segment], [fix.position for fix in segment], max_gap
        )
    ]
    return sorted(found, key=lambda stretch: (-len(stretch), not _is_dated(stretch)))


def _is_dated(stretch: list[Fix]) -> bool:
    return stretch[0].seconds >= FIRST_UNIX_STAMP


def _timeline(
    track: Track, longest: list[Fix], frames: list[Frame], clock_offset: float
) -> _Timeline:
    """Takes the kind of time that the longest stretch has: dates, or seconds from the start."""
    zone = None
    if _is_dated(longest) or not track.has_date:
        times = {
            index: parse_time(str(frame.time)) for index, frame in enumerate(frames) if frame.time
        }
        for index, time in times.items():
            if (time.tzinfo is not None) != track.has_zone:
                raise MroiError(
                    f"the time of {frames[index].name if track.has_zone else track.path} has no "
                    "zone; say where the clock was set with --time_zone, such as +02:00"
                )
        timed = [(unix_seconds(time), index) for index, time in times.items()]
        zone = times[min(timed)[1]].utcoffset() if timed else None
        cure = "give --start_time for a video; photos need EXIF, or time stamps as file names"
    else:
        require_one_route(frames, f"{track.path}, whose times count from the start,")
        stamps = enumerate(frame.seconds for frame in frames)
        timed = [(seconds, index) for index, seconds in stamps if seconds is not None]
        cure = "give the positions by name, by frame, or by date and time"
    if not timed:
        raise MroiError(f"{track.path} goes by time, but that of the frames is unknown; {cure}")
    timed.sort()
    moments = [seconds + clock_offset for seconds, _ in timed]
    if not track.has_date:
        moments = _on_day_of(track, longest, moments)
    return _Timeline(moments, [index for _, index in timed], zone)


def _on_day_of(track: Track, stretch: list[Fix], moments: list[float]) -> list[float]:
    """Moves the frames by whole days, to a track that knows only the time of day."""
    if moments[-1] - moments[0] >= DAY / 2:
        raise MroiError(
            f"{track.path} has no dates, and the frames span more than 12 hours; "
            "give those of one outing at a time"
        )
    days = round((moments[0] + moments[-1] - stretch[0].seconds - stretch[-1].seconds) / 2 / DAY)
    return [moment - days * DAY for moment in moments]


def _missed(
    track: Track, followed: list[list[Fix]], timeline: _Timeline, options: SourceOptions
) -> MroiError:
    moments = timeline.moments
    # A lone fix is the likeliest to be misdated, and would then mislead.
    telling = [stretch for stretch in followed if len(stretch) > 1] or followed
    spans = [(x[0].seconds - track.reach, x[-1].seconds + track.reach) for x in telling]
    start, end = min(x[0].seconds for x in telling), max(x[-1].seconds for x in telling)
    cure = cure_for_miss(spans, start, moments, options.clock_offset, timeline.zone)
    for segment in track.segments:
        near = [fix.seconds for fix in segment if abs(fix.seconds - moments[0]) < DAY]
        if near and min(near) < moments[0] < max(near):
            cure += ". If the clocks are right, they fall in a gap, which --max_gap can bridge"
            break
    return MroiError(
        f"the track in {track.path} ({describe_span(start, end)}) covers none of the frames "
        f"({describe_span(moments[0], moments[-1])}); {cure}"
    )


def _fix_at(stretch: list[Fix], moment: float) -> Fix:
    following = bisect.bisect_right(stretch, moment, key=operator.attrgetter("seconds"))
    if following in (0, len(stretch)):
        return stretch[max(following - 1, 0)]
    before, after = stretch[following - 1 : following + 1]
    share = (moment - before.seconds) / (after.seconds - before.seconds)
    if before.heading is None or after.heading is None:
        heading = before.heading if share < 0.5 else after.heading
    else:
        heading = _turned(before.heading, after.heading, share) % 360
    return Fix(moment, _between(before.position, after.position, share), heading)


def _turned(start: float, end: float, share: float) -> float:
    """An angle in degrees between two others, the short way round."""
    return start + share * math.remainder(end - start, 360)


def _between(first: Position, second: Position, share: float) -> Position:
    def mixed(start: float, end: float) -> float:
        return start + share * (end - start)

    match first, second:
        case Geographic(), Geographic():
            longitude = math.remainder(_turned(first.longitude, second.longitude, share), 360)
            return Geographic(mixed(first.latitude, second.latitude), longitude)
        case Utm(), Utm() if first.zone == second.zone:
            return Utm(mixed(first[0], second[0]), mixed(first[1], second[1]), first.zone)
        case Local(), Local():
            return Local(*map(mixed, first, second))
    return first if share < 0.5 else second  # Across two UTM zones there is no plane to mix in.
