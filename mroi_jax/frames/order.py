"""The order of a folder's images along their route: by time where all have one, else by name."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Mapping, Sequence

from mroi_jax.errors import MroiError
from mroi_jax.frames.names import natural_key
from mroi_jax.frames.stamps import stamps_in
from mroi_jax.frames.times import DAY, Time, parse_time, unix_seconds

_RESET = 180 * DAY  # A flat battery sets a clock back by more than this.
_SUMMER_TIME = (3000, 3600)  # It ends with a fall of an hour, less the time between two photos.
_FRAMES_A_SETBACK = 10  # If the time falls more often, the names are simply not in its order.
_MOST_DELETED = 100  # Photos between two that still follow each other.
_COUNTER = re.compile(r"(.*?)([0-9]{1,9})([^0-9/]*)", re.DOTALL)


def route_order(times: Mapping[str, str | None]) -> list[str]:
    """Puts names in order, given the time of each."""
    names = sorted(times, key=natural_key)
    return [names[index] for index in time_order(names, [times[name] for name in names])]


def time_order(names: Sequence[str], times: Sequence[Time | None]) -> Sequence[int]:
    """The indices of names in natural order, rearranged by their times.

    They stay as they are unless all have a time, and also if a camera's counter runs on where the
    time falls as it does when a clock is reset or put back by an hour.
    """
    seconds = _seconds(names, times)
    falls = [n for n in range(1, len(seconds)) if seconds[n] < seconds[n - 1]]
    if not falls or _was_clock_set_back(names, seconds, falls):
        return range(len(names))
    # Among equal times, the run that began first comes first: a counter may wrap within a burst.
    runs = itertools.starmap(range, itertools.pairwise([0, *falls, len(names)]))
    joined = itertools.chain.from_iterable(sorted(runs, key=lambda run: seconds[run[0]]))
    return sorted(joined, key=seconds.__getitem__)


def _seconds(names: Sequence[str], times: Sequence[Time | None]) -> list[float]:
    """Empty unless all have a time, or all a stamp in their name."""
    with contextlib.suppress(MroiError):
        # The frames of a recording, such as "drive.mp4#17", have their order already.
        if not names or re.search(r"#[0-9]+$", names[0]):
            return []
        if all(times):
            return _comparable([parse_time(str(time)) for time in times])
        # Two names spare reading the rest. One alone may be a whole second, such as "0.png".
        if any(stamps_in([name.rpartition("/")[2]]) != [None] for name in names[:2]):
            stamps = stamps_in([name.rpartition("/")[2] for name in names])
            return [] if None in stamps else [stamp or 0 for stamp in stamps]
    return []


def _comparable(times: list[datetime.datetime]) -> list[float]:
    """If one camera records no zone, all count by their wall clocks, which show the same one."""
    if not all(time.tzinfo for time in times):
        times = [time.replace(tzinfo=None) for time in times]
    return list(map(unix_seconds, times))


def _was_clock_set_back(names: Sequence[str], seconds: list[float], falls: list[int]) -> bool:
    if len(falls) > 1 + len(names) // _FRAMES_A_SETBACK:
        return False
    sizes = [seconds[n - 1] - seconds[n] for n in falls]
    return all(size > _RESET or _SUMMER_TIME[0] < size < _SUMMER_TIME[1] for size in sizes) and all(
        _counts_on(names[n - 1], names[n]) for n in falls
    )


def _counts_on(name: str, following: str) -> bool:
    first, second = _COUNTER.fullmatch(name), _COUNTER.fullmatch(following)
    if not first or not second or first[1] != second[1]:
        return False
    # A short counter that wraps leaps by most of its range.
    return int(second[2]) - int(first[2]) <= min(_MOST_DELETED, 10 ** len(second[2]) // 2)
