"""The first step of a shortlist: the few hundred places whose global codes are nearest."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int32, Real, UInt32

from mroi_jax.kernels.halves import CodeIndex
from mroi_jax.kernels.search import NO_DISTANCE, NO_PLACE


class Pool(NamedTuple):
    """Each query's nearest codes, with ties to the lower id. Past the last, the id is -1."""

    distances: Int32[Array | np.ndarray, "batch size"]
    place_ids: Int32[Array | np.ndarray, "batch size"]
    codes: UInt32[Array | np.ndarray, "batch size words"]


@functools.partial(jax.jit, static_argnames="size")
def pool_in(index: CodeIndex, queries: UInt32[Array, "batch words"], size: int) -> Pool:
    distances, place_ids = index.search(queries, size)
    return Pool(distances, place_ids, index.codes_at(place_ids))


def merged_pool(pools: Sequence[Pool]) -> Pool:
    """The nearest of several pools of one size, whose ids rise from each pool to the next."""
    if len(pools) == 1:
        return pools[0]
    merged = Pool(*map(np.hstack, zip(*jax.device_get(pools), strict=True)))
    _, columns = smallest(np.asarray(merged.distances), pools[0].place_ids.shape[1], NO_DISTANCE)
    return Pool(*(field[np.arange(len(columns))[:, None], columns] for field in merged))


def smallest(
    values: Real[np.ndarray, "batch length"], count: int, padding: float
) -> tuple[Real[np.ndarray, "batch count"], Int32[np.ndarray, "batch count"]]:
    """Each row's lowest values and their columns, with ties to the lower column, then padding.

    It runs on the host, where a length that changes with every frame compiles nothing.
    """
    lowest = np.full((len(values), count), padding, values.dtype)
    columns = np.full((len(values), count), NO_PLACE, np.int32)
    if found := min(count, values.shape[1]):
        limits = np.partition(values, found - 1, axis=1)[:, found - 1]
        for number, (row, limit) in enumerate(zip(values, limits, strict=True)):
            low = np.flatnonzero(~(row > limit))
            low = low[row[low].argsort(kind="stable")[:found]]
            lowest[number, :found], columns[number, :found] = row[low], low
    return lowest, columns
