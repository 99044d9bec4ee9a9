"""Picks the places whose landmarks are matched, by their global codes."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int32, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.halves import CodeIndex
from mroi_jax.kernels.hamming import hamming_distances
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.kernels.search import NO_DISTANCE, NO_PLACE
from mroi_jax.kernels.top_k import largest_by_column
from mroi_jax.methods.method import Method
from mroi_jax.search.pool import Pool, pool_in

_POOL = 8  # Times the shortlist: how far down a distinct place is looked for.
_NEARER = 0.1  # The log of the ratio of distances at which a place is no longer isolated.


class Shortlist(NamedTuple):
    """Each query's candidates. Past the last, the id is -1 and the closeness -inf.

    Attributes:
        closeness: Minus the Hamming distance, or the score for a method that searches linearly.
        is_distinct: False for a near copy of a closer candidate. The others show the background.
        isolation: 0 for a place whose neighbours in the map are nearer to it than the query is,
            as along a route, up to 1 for one that stands alone.
    """

    place_ids: Int32[Array | np.ndarray, "batch ranks"]
    closeness: Float[Array | np.ndarray, "batch ranks"]
    is_distinct: Bool[Array | np.ndarray, "batch ranks"]
    isolation: Float[Array | np.ndarray, "batch ranks"]


def shortlist_length(method: Method, top_k: int = 1) -> int:
    """The method's own, doubled until it holds the `top_k` nearest, so that few lengths compile."""
    if top_k < 1:
        raise MroiError(f"top_k must be at least 1, not {top_k}")
    own = method.candidate_count
    return own << (int(top_k - 1 + own // 3) // own).bit_length()


def pool_size(method: Method, length: int) -> int:
    """How many of the nearest codes a shortlist of this length is chosen from."""
    return max(_POOL * shortlist_length(method), length)


@functools.partial(jax.jit, static_argnames=("method", "length"))
def shortlist_by_code(
    method: Method, index: CodeIndex, codes: UInt32[Array, "batch words"], length: int
) -> Shortlist:
    pool = pool_in(index, codes, pool_size(method, length))
    return shortlist_of_pool(method, pool, codes, length)


def shortlist_of_pool(
    method: Method, pool: Pool, codes: UInt32[Array, "batch words"], length: int
) -> Shortlist:
    """The nearest places, except that the last third of the method's shortlist takes no repeats.

    A stop or a dense video would otherwise fill it with one place, which would hide both the other
    places and what a wrong one scores.
    """
    own = shortlist_length(method)
    own_pool, head = _POOL * own, own - own // 3
    if len(method.code_parts) > 1:
        # Only within the method's own pool, so that a larger `top_k` changes no earlier candidate.
        pool = _by_parts(method, pool, codes, own_pool)
    distances, place_ids, pool_codes = map(jnp.asarray, pool)
    exists = place_ids != NO_PLACE
    stride = max(codes.shape[1] // method.words_to_tell_repeats, 1)
    sampled = pool_codes[:, :own_pool, ::stride]
    is_distinct = jax.lax.map(
        functools.partial(_is_distinct, method), (sampled, exists[:, :own_pool].sum(axis=1))
    )
    is_distinct = jnp.pad(is_distinct, ((0, 0), (0, place_ids.shape[1] - own_pool))) & exists

    is_early = jnp.arange(place_ids.shape[1])[None] < head
    is_promoted = is_distinct & ((is_distinct & ~is_early).cumsum(axis=1) <= own - head)
    order = jnp.argsort(~(is_early | is_promoted), axis=1, stable=True)[:, :length]
    closeness = jnp.where(exists, -distances, -jnp.inf)
    place_ids, closeness, is_distinct = (
        jnp.take_along_axis(x, order, 1) for x in (place_ids, closeness, is_distinct)
    )
    isolation = _isolation(
        codes, _rows_of(pool_codes, order[:, :own]), place_ids[:, :own] != NO_PLACE
    )
    isolation = jnp.pad(isolation, ((0, 0), (0, length - own)))
    return Shortlist(place_ids, closeness, is_distinct, isolation)


@jax.vmap
def _isolation(
    query: UInt32[Array, " words"],
    codes: UInt32[Array, "ranks words"],
    exists: Bool[Array, " ranks"],
) -> Float[Array, " ranks"]:
    """Compares each candidate's distance from the query with that from its two nearest others."""
    differences = jax.lax.population_count(codes[:, None] ^ jnp.vstack([query, codes])[None])
    distances = differences.sum(axis=-1).astype(jnp.float32) + 1
    is_other = exists[None] & ~np.eye(len(codes), dtype=bool)
    closeness = jnp.where(is_other, -distances[:, 1:], -jnp.inf)
    nearest = -jax.lax.top_k(closeness, min(len(codes), 2))[0]
    return (1 - jnp.log(distances[:, 0] / nearest.mean(axis=1)) / _NEARER).clip(0, 1)


def _by_parts(method: Method, pool: Pool, codes: jax.Array, first: int) -> Pool:
    """Orders the `first` places so that the code's parts take turns. Distances are part one's.

    Each part is blind where the other is sharp, so their sum would serve neither well.
    """
    differences = jax.lax.population_count(pool.codes ^ codes[:, None])
    parts = jnp.split(differences.astype(jnp.int32), np.cumsum(method.code_parts)[:-1], axis=-1)
    exists = pool.place_ids != NO_PLACE
    distances = [jnp.where(exists, x.sum(axis=-1), NO_DISTANCE) for x in parts]
    order = jnp.argsort(best_rank_in_any([x[:, :first] for x in distances]), axis=1)
    beyond = jnp.arange(first, exists.shape[1])[None].repeat(len(order), axis=0)
    order = jnp.concatenate([order, beyond], axis=1)
    return Pool(*(_rows_of(field, order) for field in pool._replace(distances=distances[0])))


@jax.vmap
def _rows_of(table: Any, rows: jax.Array) -> jax.Array:
    return table[rows]


def best_rank_in_any(distances: Sequence[Any]) -> Any:
    """For each place, its best rank by any of the tables of distances. Earlier ones win ties."""
    ranks = [table.argsort(axis=1, stable=True).argsort(axis=1, stable=True) for table in distances]
    turns = [rank * len(ranks) + turn for turn, rank in enumerate(ranks)]
    return functools.reduce(lambda first, second: first.clip(max=second), turns)


def _is_distinct(method: Method, pool: tuple[jax.Array, jax.Array]) -> Bool[Array, " pool"]:
    """`pool` has the codes of one query's nearest places, and how many of those exist."""
    codes, count = pool
    distances, bits = hamming_distances(codes, codes), codes.shape[1] * WORD_BITS
    usual = hamming_distances(codes[:1], codes[None, count * 9 // 10])[0, 0] / bits
    is_near = distances < method.repeat_limit(usual) * bits
    return ~jnp.triu(is_near, 1).any(axis=0)


@functools.partial(jax.jit, static_argnames="length")
def shortlist_by_score(scores: Float[Array, "batch places"], length: int) -> Shortlist:
    """The best of a linear search. Spare columns must hold -inf."""
    best, place_ids = largest_by_column(scores.T, length)
    return scored(place_ids, best)


def scored(place_ids: Any, scores: Any) -> Shortlist:
    """Places with their final scores, or -inf where there is none, on the host or inside `jit`."""
    arrays, exists = scores.__array_namespace__(), scores > -np.inf
    return Shortlist(
        arrays.where(exists, place_ids, NO_PLACE), scores, exists, arrays.zeros_like(scores)
    )


def merged_shortlist(shortlists: Sequence[Shortlist], length: int) -> Shortlist:
    """The nearest of one query's shortlists from several tables, which may share places."""
    merged = Shortlist(*(np.hstack(x)[0] for x in zip(*shortlists, strict=True)))
    place_ids, closeness, is_distinct, _ = map(np.asarray, merged)
    order = np.lexsort((place_ids, -closeness))
    again = order[1:][np.diff(place_ids[order]) == 0]
    place_ids[again], closeness[again], is_distinct[again] = NO_PLACE, -np.inf, False
    best = np.lexsort((place_ids, -closeness))[None, :length]
    return Shortlist(*(field[best] for field in merged))
