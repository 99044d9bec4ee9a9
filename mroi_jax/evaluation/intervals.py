"""95% intervals that allow for neighbouring frames of a route failing together."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

_Z = 1.959964  # The normal distribution holds 95% within this many deviations.


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A figure and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def block_bootstrap(
    figures: Callable[[np.ndarray], Sequence[float] | np.ndarray], queries: int, *, seed: int = 0
) -> list[Estimate]:
    """Percentile intervals from a circular block bootstrap (Politis and Romano 1992).

    `figures` gets the number of times that each query was drawn, in the order of the route. With
    counts in place of a resample, a curve is sorted once and not once for each.
    """
    values = figures(np.ones(queries, int))
    resampled = np.array([figures(counts) for counts in _resamples(queries, seed)])
    lows, highs = np.percentile(resampled, [2.5, 97.5], axis=0)
    return [
        Estimate(float(value), float(min(low, value)), float(max(high, value)))
        for value, low, high in zip(values, lows, highs, strict=True)
    ]


def widened_to_wilson(share: Estimate, trials: int) -> Estimate:
    """Every resample of ten right answers is all right too, yet ten prove little."""
    weight = _Z**2 / trials
    centre = (share.value + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share.value * (1 - share.value) + weight**2 / 4) / (1 + weight)
    low, high = max(centre - reach, 0.0), min(centre + reach, 1.0)
    return Estimate(share.value, min(share.low, low), max(share.high, high))


def describe_intervals(queries: int) -> str:
    """The method, in words."""
    return (
        f"95%, from {_resample_count(queries):,} seeded resamples of the queries in runs of "
        f"{block_length(queries)} (circular block bootstrap); for Recall@N, at least Wilson's"
    )


def block_length(queries: int) -> int:
    """How many neighbouring queries are taken to fail together."""
    return math.isqrt(queries)


def _resample_count(queries: int) -> int:
    """Fewer for a large set, whose intervals are narrow and costly."""
    return min(max(10**7 // queries, 200), 1000)


def _resamples(queries: int, seed: int) -> Iterator[np.ndarray]:
    random = np.random.RandomState(seed)
    length = block_length(queries)
    for _ in range(_resample_count(queries)):
        starts = random.randint(queries, size=math.ceil(queries / length))
        drawn = np.add.outer(starts, np.arange(length)).ravel()[:queries]
        yield np.bincount(drawn % queries, minlength=queries)
