"""Measures one piece of work at several sizes, and judges how its cost grows."""

import dataclasses
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from experiments import common
from mroi_jax import MroiError, programs
from mroi_jax.pretrained.downloads import cache_folder

_CONSTANT_SLACK = 1.5
_GROWTH_SLACK = 2  # For data that leaves the caches. One power too many would give about 10.
_NOISE = 0.1  # Of a cost: the least step that a measurement can be trusted to show.
_UNNOTICED_MEGABYTES = 1
_SHORT_SECONDS = 1.5
_TIMED_SECONDS = 0.2

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Cost(NamedTuple):
    milliseconds: float
    megabytes: float


@dataclasses.dataclass(frozen=True)
class Case:
    """Some work, and how it may grow.

    Attributes:
        measure: Does the work at one of `sizes`, which count `unit` and rise.
        time_power: The work is proportional to the size to this power: 0 if it is constant.
        memory_power: Likewise for memory: 0 if the work must stream.
    """

    name: str
    unit: str
    sizes: Sequence[int]
    measure: Callable[[int], Cost]
    time_power: int = 1
    memory_power: int = 1

    def is_in_proportion(self, costs: Sequence[Cost]) -> tuple[bool, bool]:
        """The verdicts on time and on memory."""
        times = [cost.milliseconds for cost in costs]
        memory = [cost.megabytes + _UNNOTICED_MEGABYTES for cost in costs]
        return (
            grows_within(self.sizes, times, self.time_power),
            grows_within(self.sizes, memory, self.memory_power),
        )


def grows_within(sizes: Sequence[int], costs: Sequence[float], power: int) -> bool:
    """Whether a unit of work costs about as little in the last step as in the step before.

    Comparing steps takes out the fixed cost, behind which quadratic growth could hide.
    """
    if power == 0:
        return costs[-1] <= _CONSTANT_SLACK * statistics.median(costs[:-1])
    small, usual, large = (size**power for size in sizes[-3:])
    before = (max(costs[-2] - costs[-3], 0) + _NOISE * costs[-2]) / (usual - small)
    return (costs[-1] - costs[-2]) / (large - usual) <= _GROWTH_SLACK * before


def command(words: Callable[[], Sequence[object]]) -> Cost:
    """Runs `mroi` as a new process, again if it compiled or was short. Memory is peak resident."""
    before = _compiled_programs()
    first = _run(words())
    is_enough = _compiled_programs() == before and first.milliseconds > 1000 * _SHORT_SECONDS
    return first if is_enough else min(first, _run(words()))


def function(call: Callable[[], object]) -> Cost:
    """A call from the host. Memory is the peak of what Python and NumPy allocate in it."""
    milliseconds = _median_milliseconds(call)
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Cost(milliseconds, peak / 1e6)


def program(call: Callable[..., object], *inputs: object) -> Cost:
    """A call under `jit`. Memory is what XLA allots to it, with its inputs."""
    return Cost(_median_milliseconds(common.ready(call, *inputs)), common.megabytes(call, *inputs))


def _compiled_programs() -> set[int]:
    """When each was written."""
    jaxs = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", cache_folder() / "xla"))
    files = [*jaxs.glob("*"), *cache_folder().glob(f"prepared/*{programs.SUFFIX}")]
    return {file.stat().st_mtime_ns for file in files}


def _run(words: Sequence[object]) -> Cost:
    line = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "mroi_jax", *map(str, words)]
    result = subprocess.run(line, capture_output=True, text=True)
    if result.returncode:
        raise MroiError(f"`mroi {words[0]}` failed: {result.stderr.strip().splitlines()[-1:]}")
    seconds, peak = map(float, result.stdout.split())
    return Cost(1000 * seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def _median_milliseconds(call: Callable[[], object]) -> float:
    """After one untimed call, which may compile."""
    jax.block_until_ready(call())
    times: list[float] = []
    while sum(times) < _TIMED_SECONDS:
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
