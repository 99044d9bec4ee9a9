"""Explains why a track covers none of the frames, and what would mend that."""

import bisect
import datetime
from collections.abc import Sequence

from mroi_jax.frames.times import stamp_time

Span = tuple[float, float]

# In hours from UTC. Of those that fit equally well, the hint names the first.
_ZONES = (
    *sorted(range(-12, 15), key=abs),
    *(-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5, 12.75, 13.75),
)


def describe_span(start: float, end: float) -> str:
    times = [(stamp_time(seconds), seconds) for seconds in (start, end)]
    return " to ".join(
        f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else f"{seconds:.2f} s" for time, seconds in times
    )


def cure_for_miss(
    spans: Sequence[Span],
    start: float,
    moments: Sequence[float],
    clock_offset: float,
    zone: datetime.timedelta | None,
) -> str:
    """Tries each time zone first, and only then an offset that starts track and frames at once.

    Args:
        spans: When each stretch of the track starts and ends.
        start: The time of its first fix.
        moments: The times of the frames, rising, with `clock_offset` added.
        clock_offset: The offset that was given.
        zone: How far ahead of UTC the frames' clock was taken to be, if they have dates.
    """
    if zone is not None and (cure := _other_zone(spans, moments, clock_offset, zone)):
        return cure
    offset = clock_offset + start - moments[0]
    return (
        "check that they belong together, and the clocks: "
        f"--clock_offset={round(offset, 3):.15g} would start both at once"
    )


def _other_zone(
    spans: Sequence[Span], moments: Sequence[float], clock_offset: float, zone: datetime.timedelta
) -> str | None:
    shifts = {hours: zone.total_seconds() - 3600 * hours for hours in _ZONES}
    counts = {hours: _covered(spans, moments, shift) for hours, shift in shifts.items()}
    most = max(counts.values())
    if not most:
        return None
    hours, *others = (hours for hours, count in counts.items() if count == most)
    name = f"{'-' if hours < 0 else '+'}{int(abs(hours)):02}:{round(abs(hours) % 1 * 60):02}"
    doubt = f" (or in one of {len(others)} other zones that fit)" if others else ""
    return (
        f"it covers {most:,} of {len(moments):,} if the camera's clock was set in {name}{doubt}: "
        f"pass --clock_offset={clock_offset + shifts[hours]:.15g} or, if the files name no zone, "
        f"--time_zone={name}"
    )


def _covered(spans: Sequence[Span], moments: Sequence[float], shift: float) -> int:
    count = sum(
        bisect.bisect_right(moments, end - shift) - bisect.bisect_left(moments, start - shift)
        for start, end in spans
    )
    return min(count, len(moments))  # Stretches may overlap.
