"""From a table's codes or scores to shortlists on the host: of all its rows, or of an area's."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.methods.method import Method
from mroi_jax.programs import kept_jit
from mroi_jax.search.areas import is_among
from mroi_jax.search.chance import spread_over
from mroi_jax.search.codes import Codes, Queries
from mroi_jax.search.pool import Pool, smallest
from mroi_jax.search.shortlist import Shortlist, pool_size, scored, shortlist_of_pool

_RIVALS_FROM_ELSEWHERE = 256
# Picking out more of the codes than both of these takes longer than scanning them all.
_SHARE_TO_PICK, _ROWS_TO_PICK = 1 / 8, 1024

_shortlist_of_pool = kept_jit(shortlist_of_pool, static_argnames=("method", "length"))


class Nearby(NamedTuple):
    """What a search of an area finds for one query.

    Attributes:
        rivals: They come from outside the area too. A small area may show one place alone, which
            could not stand out from itself.
    """

    rivals: Shortlist
    inside: Shortlist
    comparisons: int


def by_code(
    method: Method, codes: Codes, queries: Queries, length: int, rows: np.ndarray | None = None
) -> Shortlist:
    return _of_pool(method, codes.pool(queries, pool_size(method, length), rows), queries, length)


def by_score(scores: Float[np.ndarray, "batch rows"], length: int) -> Shortlist:
    negated, rows = smallest(-scores, length, np.inf)
    return scored(rows, -negated)


def nearby_by_code(
    method: Method, codes: Codes, query: Queries, length: int, near: np.ndarray
) -> Nearby:
    own, size = method.candidate_count, pool_size(method, length)
    if len(near) > max(_SHARE_TO_PICK * len(codes), _ROWS_TO_PICK):
        found = _rows_in(codes.pool(query, size))
        if len(inside := found[is_among(found, near)]) >= length:
            rivals = by_code(method, codes, query, own, found)
            return Nearby(rivals, by_code(method, codes, query, length, inside), len(codes))
    pool, others = codes.pool(query, size, near), spread_over(len(codes), _RIVALS_FROM_ELSEWHERE)
    rivals = by_code(method, codes, query, own, np.union1d(_rows_in(pool), others))
    comparisons = len(near) + int(np.sum(~is_among(others, near)))
    return Nearby(rivals, _of_pool(method, pool, query, length), comparisons)


def nearby_by_score(
    method: Method, scores: Float[np.ndarray, "1 rows"], length: int, near: np.ndarray
) -> Nearby:
    inside = np.full_like(scores, -np.inf)
    inside[:, near] = scores[:, near]
    return Nearby(by_score(scores, method.candidate_count), by_score(inside, length), scores.size)


def _of_pool(method: Method, pool: Pool, queries: Queries, length: int) -> Shortlist:
    return jax.device_get(_shortlist_of_pool(method, pool, queries, length))


def _rows_in(pool: Pool) -> np.ndarray:
    """Those of one query, rising."""
    rows = np.asarray(pool.place_ids)
    return np.sort(rows[rows != NO_PLACE])
