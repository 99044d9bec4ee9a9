"""Matches two images by windows of 3x3 hashed cells.

Places come on the last axis, so that every step runs across them in vector registers.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.hamming import distances_to_columns
from mroi_jax.kernels.hashing import WORD_BITS

WINDOW = 3


@functools.partial(jax.jit, static_argnames="widest")
def window_agreement(
    query: UInt32[Array, "cells words"],
    places: UInt32[Array, "places cells words"],
    query_grid: ArrayLike | tuple[int, int],
    place_grid: ArrayLike | tuple[int, int],
    *,
    widest: int,
) -> Int[Array, "cells cells places"]:
    """For the windows around any two cells: how many more bits agree than would by chance.

    Windows overlap, so the distances between cells are computed once and shared. What lies past
    an image's edge adds nothing.

    Cells come row by row, and spare ones may follow. The (rows, columns) of the grids are data, so
    images of every shape share one program; `widest` is the most columns that one may have.
    """
    cells, words = query.shape
    if places.shape[1:] != query.shape:
        raise MroiError(f"codes of {query.shape} cannot be matched with {places.shape}")
    dtype, count = _integer_for(WINDOW**2 * words * WORD_BITS // 2), len(places)
    margin = widest + 1  # Gives every cell all its neighbours.
    padding = ((margin, margin), (0, 0))
    grids = jnp.array([query_grid, place_grid], jnp.int32)
    index, columns = jnp.arange(-margin, cells + margin)[None], grids[:, 1:]
    exists = (index >= 0) & (index < grids[:, :1] * columns)

    # The places' cells share one axis, whose long rows vectorise where a short last axis does not.
    def factors(is_kept: jax.Array) -> tuple[jax.Array, jax.Array]:
        ours, theirs = is_kept.astype(dtype)
        return ours[:, None], theirs.repeat(count)[None]

    ours, theirs = jnp.pad(query, padding), jnp.pad(places, ((0, 0), *padding)).T.reshape(words, -1)
    both_exist = factors(exists)

    def of_cells() -> jax.Array:
        agreement = words * WORD_BITS // 2 - distances_to_columns(ours, theirs)
        return agreement.astype(dtype) * math.prod(both_exist)

    by_cell = jax.lax.optimization_barrier(unfused(of_cells))
    sides = {-1: index % columns > 0, 0: exists, 1: index % columns < columns - 1}
    has_side = {step: factors((exists & side)[:, margin:-margin]) for step, side in sides.items()}

    def neighbours(down: int, right: int) -> jax.Array:
        starts = (margin + down * columns[:, 0] + right) * np.array([1, count], np.int32)
        shape = (cells, cells * count)
        return jax.lax.dynamic_slice(by_cell, starts, shape, allow_negative_indices=False)

    def of_windows() -> jax.Array:
        strips = [
            (neighbours(-1, step) + neighbours(0, step) + neighbours(1, step)) * math.prod(has_it)
            for step, has_it in has_side.items()
        ]
        return functools.reduce(jnp.add, strips)

    return unfused(of_windows).reshape(cells, cells, count)


@functools.partial(jax.jit, static_argnames=("bits", "lag_penalty"))
def agreement_score(
    agreement: Int[Array, "cells cells places"],
    query_grid: ArrayLike | tuple[int, int],
    place_grid: ArrayLike | tuple[int, int],
    *,
    bits: int,
    lag_penalty: int,
) -> Float[Array, " places"]:
    """Sums what each window's best partner has beyond chance: 1 for equal images.

    These are soft mutual neighbours: a window pays `lag_penalty` times the amount by which another
    one suits its partner better.
    """
    chance = agreement_by_chance(bits)
    agreement = agreement.astype(_integer_for((2 * lag_penalty + 1) * WINDOW**2 * bits // 2))
    worth = (1 + lag_penalty) * agreement - lag_penalty * agreement.max(axis=0, keepdims=True)
    total = (jnp.maximum(worth.max(axis=1), chance) - chance).sum(axis=0, dtype=jnp.int32)
    grids = jnp.array([query_grid, place_grid], jnp.float32)
    with_itself = (WINDOW * grids - WINDOW + 1).prod(axis=1) * bits / 2 - chance * grids.prod(
        axis=1
    )
    return total / jnp.sqrt(with_itself.prod())


def agreement_by_chance(bits: int) -> int:
    """The best of some 200 unrelated windows lies about 2.5 standard deviations above 0."""
    return round(2.5 * WINDOW * bits**0.5 / 2)


def _integer_for(largest: int) -> type:
    return jnp.int16 if largest < 2**15 else jnp.int32
