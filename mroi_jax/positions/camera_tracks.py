"""Makes a track of the fixes that a camera logged while it filmed."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mroi_jax.positions.stretches import stretches
from mroi_jax.positions.tracks import Fix, Track

_LONGEST_STRAY = 3  # Seconds.
_SHORTEST_REACH = 0.1  # Seconds.


def camera_track(path: Path, fixes: Sequence[Fix]) -> Track:
    """Leaves out brief leaps to another place, the only sign of damage in a log without checksums.

    They are judged by their duration, since a camera logs dozens of fixes a second.
    """
    seconds = [fix.seconds for fix in fixes]
    between_jumps = stretches(seconds, [fix.position for fix in fixes], max_gap=math.inf)
    longest = max(between_jumps, key=len, default=None)
    kept = [
        fixes[index]
        for stretch in between_jumps
        if stretch is longest or seconds[stretch[-1]] - seconds[stretch[0]] > _LONGEST_STRAY
        for index in stretch
    ]
    # The last fix stands for as long as each of the others did.
    interval = float(np.median(np.diff(seconds))) if len(seconds) > 1 else 1.0
    return Track(path, [kept], reach=max(interval, _SHORTEST_REACH))
