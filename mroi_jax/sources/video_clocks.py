"""Chooses among the clocks of a video, to tell when each frame was taken."""

import dataclasses
import datetime
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import DAY, parse_zone, stamp_time, time_after, unix_seconds
from mroi_jax.sources.video_index import VideoFrame
from mroi_jax.sources.video_stamps import Header, read_header, stamped_start
from mroi_jax.sources.video_telemetry import Telemetry

Seconds = Float64[np.ndarray, " moments"]

_SAME_CLOCK = 180  # Seconds. A timecode that drops no frames loses 86 in a day.
_TIME_LAPSE_SPEED = 1.5  # Real seconds for each one played.
_MOST_CHANGE_OF_SPEED = 50  # GoPro's TimeWarp moves between 1 and 30 times the real speed.


@dataclasses.dataclass(frozen=True, eq=False)
class Pace:
    """Turns playing time into real time, by pairs of the two.

    Attributes:
        speed: The real seconds for each one played, before the first pair and after the last.
    """

    played: Seconds
    real: Seconds
    speed: float = 1.0

    def __call__(self, played: Sequence[float]) -> Seconds:
        inside = np.clip(played, self.played[0], self.played[-1])
        return np.interp(inside, self.played, self.real) + self.speed * (played - inside)


_AS_PLAYED = Pace(np.zeros(1), np.zeros(1))


def _even_pace(played: Seconds, real: Seconds) -> Pace:
    """A pace that goes on at its average speed."""
    return Pace(played, real, float(np.ptp(real) / np.ptp(played)) if np.ptp(played) else 1.0)


@dataclasses.dataclass(frozen=True)
class Clock:
    """The real time in a video.

    Attributes:
        start: When the first frame was taken, if that is known.
        elapsed: Gives the seconds after the first frame, which in a time-lapse outrun playing.
        after_start: The same for dates. It follows the small corrections of a GPS receiver too.
        may_be_utc: Whether the stamp claimed UTC, and is read as local time all the same.
    """

    start: datetime.datetime | None
    elapsed: Pace
    after_start: Pace
    may_be_utc: bool = False

    def times(self, played: Sequence[float]) -> list[str | None]:
        """In ISO 8601."""
        if self.start is None:
            return [None] * len(played)
        return [time_after(self.start, seconds) for seconds in self.after_start(played).tolist()]


def find_clock(frames: list[VideoFrame], telemetry: Telemetry, options: SourceOptions) -> Clock:
    """The GPS receiver's clock if the video has one, and else the camera's."""
    path = frames[0].video.path
    header, elapsed = read_header(path), _AS_PLAYED
    if capture_rate := header.capture_rate or options.capture_rate:
        played = np.array([frame.seconds for frame in frames])
        elapsed = _even_pace(played, np.arange(len(frames)) / capture_rate)
    start = stamped_start(path, header, options.capture_rate) or telemetry.local_start
    if gps := _gps_clock(telemetry.gps_times, elapsed):
        if not _is_corrected_by_hand(start, gps.start, options.clock_offset):
            return gps
        elapsed = gps.elapsed
    as_stamped = Clock(start, elapsed, elapsed)
    if start is None or (zone := parse_zone(options.time_zone)) is None:
        return as_stamped
    # A fixed offset keeps a change to summer time out of the sums.
    offset = start.replace(tzinfo=zone).utcoffset() or datetime.timedelta(0)
    as_local = Clock(start.replace(tzinfo=datetime.timezone(offset)), elapsed, elapsed)
    if start.tzinfo is None:
        return as_local
    if not header.may_be_local or _shows_true_utc(start, offset, header, telemetry):
        return as_stamped
    return dataclasses.replace(as_local, may_be_utc=bool(offset) and not options.start_time)


def _gps_clock(gps_times: Sequence[tuple[float, float]], elapsed: Pace) -> Clock | None:
    """`elapsed` stands in if the receiver's times are too few to show a pace."""
    played, unix = _sound_times(gps_times)
    if not len(played):
        return None
    if len(played) == 1:
        start = stamp_time(float(unix[0] - elapsed(played.tolist())[0]))
        return Clock(start, elapsed, elapsed) if start else None
    # One fast step is no time-lapse, since a receiver's first time may be a few seconds stale.
    is_fast = np.diff(unix) > _TIME_LAPSE_SPEED * np.diff(played)
    is_time_lapse = is_fast.sum() >= max(2, len(is_fast) / 10)
    dated = _even_pace(played, unix) if is_time_lapse else Pace(played, unix)
    first = float(dated([0.0])[0])
    pace, start = dataclasses.replace(dated, real=unix - first), stamp_time(first)
    return Clock(start, pace if is_time_lapse else _AS_PLAYED, pace) if start else None


def _sound_times(gps_times: Sequence[tuple[float, float]]) -> tuple[Seconds, Seconds]:
    """The playing times and the receiver's, without those that leap or run back."""
    played, unix = np.array(sorted(dict(gps_times).items())).reshape(-1, 2).T
    if len(played) < 2:
        return played, unix
    is_same_day = np.abs(unix - np.quantile(unix, 0.5, method="lower")) < DAY
    played, unix = played[is_same_day], unix[is_same_day]
    speeds = np.diff(unix) / np.diff(played)
    if not len(speeds) or (usual := np.median(speeds)) <= 0:
        return played[:1], unix[:1]
    # Either end of a bad step may be the wrong one.
    is_even = np.r_[True, (speeds >= 0) & (speeds <= _MOST_CHANGE_OF_SPEED * usual), True]
    is_sound = is_even[:-1] & is_even[1:]
    return played[is_sound], unix[is_sound]


def _is_corrected_by_hand(
    stamped: datetime.datetime | None, gps: datetime.datetime | None, clock_offset: float
) -> bool:
    """Whether `--clock_offset` makes up for the camera's error, so that GPS would do so twice."""
    if stamped is None or gps is None:
        return False
    error = unix_seconds(gps) - unix_seconds(stamped)
    return abs(error - clock_offset) < abs(clock_offset)


def _shows_true_utc(
    start: datetime.datetime, offset: datetime.timedelta, header: Header, telemetry: Telemetry
) -> bool:
    """Whether a local time in the file is the one that the stamp gives if it is real UTC."""
    local_times = list(header.local_times)
    if telemetry.local_start:
        local_times.append(round(unix_seconds(telemetry.local_start)))
    # A chapter's timecode or name may go with its own start, or with that of the recording.
    differences = [
        local - unix_seconds(utc) - offset.total_seconds()
        for local in local_times
        for utc in (start, header.stamp or start)
    ]
    return any(abs(math.remainder(x, DAY)) < _SAME_CLOCK for x in differences)
