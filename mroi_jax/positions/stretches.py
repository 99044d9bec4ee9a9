"""Cuts a log of fixes into the stretches along which it can be followed."""

import statistics
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float64, Int

from mroi_jax.frames.coordinates import Local, Position, to_metres

_LONGEST_STEP = 1800.0  # Seconds. In that time anyone can go far and come back.
# A step of at most so many seconds and metres is followed, however dense the log is elsewhere.
# They stand for a few lost fixes, for slow going, and for a logger that pauses while it stands.
_SMALL_STEPS = ((10, np.inf), (60, 100), (_LONGEST_STEP, 25))
_LOCAL_SCALE = 0.1  # Local axes often measure a room, where 25 m is no standing still.
_UNUSUAL = 10  # Times the median of the steps around.
_STEPS_AROUND = 5  # On each side. A logger may change its rate on the way.
_FASTEST = 100.0  # Metres a second. A log that is faster throughout is believed.
_MOST_STRAYS = 5  # In a row. More fixes than that between two jumps are a stretch of their own.
_CLEARLY_NEARER = 1.5
_DETOUR = 2  # Times the direct way.

_Times = Float64[np.ndarray, " fixes"]
_Points = Float64[np.ndarray, "fixes 3"]
_Indices = Int[np.ndarray, " kept"]


def stretches(
    seconds: Sequence[float], positions: Sequence[Position], max_gap: float | None
) -> list[list[int]]:
    """The indices of the fixes in each stretch, by time. The fixes come in the order logged.

    A stretch ends at a long gap and at a jump. Misdated and stray fixes are in none.
    """
    if len(seconds) < 2:
        return [[0]] if seconds else []
    times, points = np.array(seconds, np.float64), to_metres(positions)
    kept = _rightly_dated(times, points)
    pieces = _cut(kept, _jumps(times[kept], points[kept]))
    longest = max(map(len, pieces))
    kept = np.concatenate([x for x in pieces if len(x) > _MOST_STRAYS or 2 * len(x) > longest])
    times, points = times[kept], points[kept]
    if max_gap is None:
        gaps = _long_gaps(times, points, _LOCAL_SCALE if isinstance(positions[0], Local) else 1)
    else:
        gaps = np.diff(times).round(3) > max_gap
    return [piece.tolist() for piece in _cut(kept, gaps | _jumps(times, points))]


def _rightly_dated(times: _Times, points: _Points) -> _Indices:
    """The fixes by time, without those that fit where the log has them but not at their time.

    So a table whose rows are merely out of order loses nothing.
    """
    order, pauses = np.argsort(times, kind="stable"), np.diff(times)
    # Rows that were sorted by some other column say nothing by their order.
    if min((pauses < 0).sum(), (pauses > 0).sum()) > max(2, len(pauses) / 3):
        return order
    is_misdated = _to_neighbour(points[order]) > _CLEARLY_NEARER * _to_neighbour(points)[order]
    # An end has one neighbour, which may be the misdated one.
    is_misdated[0] &= order[0] != 0
    is_misdated[-1] &= order[-1] != len(order) - 1
    return _without_detours(order if is_misdated.all() else order[~is_misdated], points)


def _without_detours(order: _Indices, points: _Points) -> _Indices:
    """Drops a fix that is logged out of turn, and lies far off the way between its neighbours."""
    steps, goes_back = _steps(points[order]), np.diff(order) < 0
    shortcuts = np.linalg.norm(points[order[2:]] - points[order[:-2]], axis=1)
    is_detour = (goes_back[:-1] != goes_back[1:]) & (steps[:-1] + steps[1:] > _DETOUR * shortcuts)
    return np.delete(order, np.flatnonzero(is_detour) + 1)


def _to_neighbour(points: _Points) -> Float64[np.ndarray, " fixes"]:
    """The distance from each point to the nearer of those before and after it."""
    steps = np.pad(_steps(points), 1, constant_values=np.inf)
    return np.minimum(steps[:-1], steps[1:])


def _jumps(times: _Times, points: _Points) -> Bool[np.ndarray, " steps"]:
    # Several fixes may share a time that is given in whole seconds.
    speeds = _steps(points) / np.diff(times).clip(min=1)
    return _unusual(speeds, among=speeds > _FASTEST)


def _long_gaps(times: _Times, points: _Points, scale: float) -> Bool[np.ndarray, " steps"]:
    pauses, lengths = np.diff(times), _steps(points)
    is_small = [(pauses <= pause) & (lengths <= scale * length) for pause, length in _SMALL_STEPS]
    is_long = pauses > _LONGEST_STEP
    advances = pauses > 0  # Fixes that share a time say nothing of the rate.
    is_long[advances] |= _unusual(pauses[advances], among=~np.any(is_small, axis=0)[advances])
    return is_long


def _unusual(
    values: Float64[np.ndarray, " steps"], among: Bool[np.ndarray, " steps"]
) -> Bool[np.ndarray, " steps"]:
    """Which of the chosen values are far above those around them."""
    found = np.zeros(len(values), bool)
    for index in np.flatnonzero(among).tolist():
        around = values[max(index - _STEPS_AROUND, 0) : index + _STEPS_AROUND + 1]
        found[index] = values[index] >= _UNUSUAL * statistics.median_low(around.tolist())
    return found


def _steps(points: _Points) -> Float64[np.ndarray, " steps"]:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def _cut(indices: _Indices, at_steps: Bool[np.ndarray, " steps"]) -> list[_Indices]:
    return np.split(indices, np.flatnonzero(at_steps) + 1)
