"""Chooses between a message's two times: the stamp that its sensor gave, and the recorder's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mroi_jax.frames.times import FIRST_UNIX_STAMP
from mroi_jax.sources.bag_files import Message

# Seconds. No message is this long on its way, whereas GPS time is 18 s ahead of UTC.
_LONGEST_DELAY = 10
_STEADY_SPREAD = 1  # Seconds between the quartiles of the delays of a live recording.


class Clock(NamedTuple):
    """When each message of a topic was measured.

    Attributes:
        lag: How far this clock is behind the recorder's. It is None if the two do not keep pace,
            as in a bag that was written afterwards from files.
    """

    seconds: np.ndarray
    lag: float | None


def times_of(message: Message) -> tuple[float, float]:
    """Its stamp and the recorder's time, in seconds."""
    stamp = message.fields.header.stamp
    return stamp.sec + stamp.nanosec / 1e9, message.logged / 1e9


def clock_of(times: Sequence[tuple[float, float]]) -> Clock:
    """The stamps, unless they are unset, are stuck, or lack the date that the recorder has."""
    stamps, logged = np.array(times).T
    is_set = stamps != 0
    if not is_set.any() or (len(stamps) > 1 and not np.ptp(stamps)):
        return Clock(logged, 0)
    low, lag, high = np.percentile((logged - stamps)[is_set], [25, 50, 75]).tolist()
    if high - low > _STEADY_SPREAD:
        return Clock(stamps, None)
    stamps = np.where(is_set, stamps, logged - lag)
    if stamps.max() < FIRST_UNIX_STAMP <= logged.min():  # They count from when the sensor started.
        return Clock(stamps + lag, 0)
    return Clock(stamps, lag)


def seconds_on(camera: Clock, other: Clock) -> np.ndarray:
    """The times of another topic on the camera's clock. The recorder shows if the two differ."""
    if camera.lag is None or other.lag is None or abs(other.lag - camera.lag) < _LONGEST_DELAY:
        return other.seconds
    return other.seconds + (other.lag - camera.lag)
