"""Matches two images by windows of 3x3 hashed cells.

Places come on the last axis, so that every step runs across them in vector registers.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.hamming import distances_to_columns
from mroi_jax.kernels.hashing import WORD_BITS

WINDOW = 3
HEAVIEST = 31  # The largest weight of a cell.

# As shares of the frame. It clears a caption, a bonnet, bars and the edge of a fisheye's circle.
_MIDDLE_ROWS, _MIDDLE_COLUMNS = (0.15, 0.75), (0.2, 0.8)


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


@functools.partial(jax.jit, static_argnames=("bits", "lag_penalty", "doubt_border"))
def agreement_score(
    agreement: Int[Array, "cells cells places"],
    query_grid: ArrayLike | tuple[int, int],
    place_grid: ArrayLike | tuple[int, int],
    *,
    bits: int,
    lag_penalty: int,
    weights: tuple[UInt8[Array, " cells"], UInt8[Array, "places cells"]] | None = None,
    doubt_border: bool = False,
) -> Float[Array, " places"]:
    """Sums what each window's best partner has beyond chance: 1 for equal images.

    These are soft mutual neighbours: a window pays `lag_penalty` times the amount by which another
    one suits its partner better. With `weights` from 0 to 31 for the query's cells and for the
    places', a pair counts by the product of its two.

    What travels with the camera lies at the border, and in the same cells of both images. With
    `doubt_border`, such matches count only as far as the middle of the images matches too.
    """
    cells, _, places = agreement.shape
    all_gains = _gains(agreement, bits, lag_penalty)
    if weights is None:
        ours, theirs = jnp.ones(cells), jnp.ones((places, cells))
        evidence = all_gains.max(axis=1).astype(jnp.float32)
    else:
        ours, theirs = (side.astype(jnp.float32) for side in weights)
        gains, of_partners = _best_with_tag(all_gains, bits, weights[1].T, HEAVIEST + 1)
        evidence = gains * ours[:, None] * of_partners

    def with_itself(weights: jax.Array, grid: jax.Array) -> jax.Array:
        gains = _window_sizes(cells, grid) * (bits // 2) - agreement_by_chance(bits)
        return jnp.square(weights) * jnp.broadcast_to(gains.clip(min=0), weights.shape)

    grids = jnp.array([query_grid, place_grid], jnp.int32)
    most, total = with_itself(ours, grids[0]), evidence.sum(axis=0)
    if doubt_border:
        in_middle = _is_middle(cells, grids[0]).astype(jnp.float32)
        in_place = jnp.diagonal(all_gains).T
        unmoved = ((1 - in_middle) * ours) @ (in_place * theirs.T) * (grids[0] == grids[1]).all()
        rate = in_middle @ evidence / (in_middle @ most).clip(min=1)
        # Half the middle's rate where that is low, rising to all of it for equal images.
        allowed = rate * (1 + rate) / 2 * ((1 - in_middle) @ most)
        total = (total - (unmoved - allowed).clip(min=0)).clip(min=0)
    return total / jnp.sqrt((most.sum() * with_itself(theirs, grids[1]).sum(axis=1)).clip(min=1))


@functools.partial(jax.jit, static_argnames=("bits", "lag_penalty"))
def best_partners(
    agreement: Int[Array, "cells cells places"], *, bits: int, lag_penalty: int
) -> tuple[Int[Array, "cells places"], Int[Array, "cells places"]]:
    """For each window of the query: what it adds to `agreement_score`, and its partner's cell."""
    cells = len(agreement)
    gains = _gains(agreement, bits, lag_penalty)
    found = _best_with_tag(gains, bits, jnp.arange(cells)[:, None], 1 << cells.bit_length())
    return found[0].astype(jnp.int32), found[1].astype(jnp.int16)


def _gains(
    agreement: Int[Array, "cells cells places"], bits: int, lag_penalty: int
) -> Int[Array, "cells cells places"]:
    """What each pair of windows has beyond chance, after the penalty, or 0."""
    chance = agreement_by_chance(bits)
    agreement = agreement.astype(_integer_for((2 * lag_penalty + 1) * WINDOW**2 * bits // 2))
    worth = (1 + lag_penalty) * agreement - lag_penalty * agreement.max(axis=0, keepdims=True)
    return jnp.maximum(worth, chance) - chance


def _best_with_tag(
    gains: Int[Array, "cells cells places"], bits: int, tags: jax.Array, tag_count: int
) -> tuple[Int[Array, "cells places"], Int[Array, "cells places"]]:
    """Each row's largest gain, and the tag of the column that has it.

    The tag rides in the low bits through one maximum, where an argmax and a lookup would be slow.
    """
    dtype = _integer_for((WINDOW**2 * bits // 2 + 1) * tag_count)
    best = (gains.astype(dtype) * tag_count + tags.astype(dtype)[None]).max(axis=1)
    return best // tag_count, best % tag_count


def _window_sizes(cells: int, grid: jax.Array) -> Int[Array, " cells"]:
    """How many cells of each window lie inside the image. Spare cells have none."""
    row, column = jnp.divmod(jnp.arange(cells), grid[1].clip(min=1))

    def inside(index: jax.Array, length: jax.Array) -> jax.Array:
        return 1 + (index > 0).astype(jnp.int32) + (index < length - 1)

    return jnp.where(row < grid[0], inside(row, grid[0]) * inside(column, grid[1]), 0)


def _is_middle(cells: int, grid: jax.Array) -> Bool[Array, " cells"]:
    row, column = jnp.divmod(jnp.arange(cells), grid[1].clip(min=1))

    def within(index: jax.Array, length: jax.Array, span: tuple[float, float]) -> jax.Array:
        return (index + 0.5 > span[0] * length) & (index + 0.5 < span[1] * length)

    return within(row, grid[0], _MIDDLE_ROWS) & within(column, grid[1], _MIDDLE_COLUMNS)


def agreement_by_chance(bits: int) -> int:
    """The best of some 200 unrelated windows lies about 2.5 standard deviations above 0."""
    return round(2.5 * WINDOW * bits**0.5 / 2)


def _integer_for(largest: int) -> type:
    return jnp.int16 if largest < 2**15 else jnp.int32
