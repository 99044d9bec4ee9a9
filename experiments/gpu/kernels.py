"""Where a call's time on the card goes."""

import collections
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax

from experiments import runner

_CALLS = 3


def profile(call: Callable[[], object]) -> list[str]:
    """A line for each kernel or copy, in the order of first use, after a line of totals."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for _ in range(_CALLS):
                call()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    events = [
        event
        for plane in trace.planes
        for line in plane.lines
        if plane.name.startswith("/device:GPU") and line.name.startswith("Stream")
        for event in line.events
    ]
    times: dict[str, list[float]] = collections.defaultdict(list)
    for event in sorted(events, key=lambda event: event.start_ns):
        times[event.name].append(event.duration_ns / 1000)
    times = {"All": [time for spent in times.values() for time in spent]} | times
    return [
        f"{sum(spent) / _CALLS:9.1f} µs {len(spent) / _CALLS:5.0f} times  {name[:100]}"
        for name, spent in times.items()
    ]


def save_profile(call: Callable[[], object], ending: str = "") -> None:
    runner.path(f"_kernels{ending}.txt").write_text("\n".join(profile(call)), encoding="utf-8")
