"""Searches global codes in a way that compiles nothing as they grow, or as an area moves.

The codes that were loaded together lie in one index. Later ones fill pieces of a fixed size, and
chosen rows are read in such pieces too, so the number of either is never a shape.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int32, UInt32

from mroi_jax.kernels.halves import CodeIndex
from mroi_jax.kernels.hamming import distances_by_code
from mroi_jax.kernels.search import NO_DISTANCE, NO_PLACE
from mroi_jax.programs import kept_jit
from mroi_jax.search.pool import Pool, merged_pool, pool_in, smallest

_ROWS_A_PIECE = 1024

Queries = UInt32[Array, "batch words"]


def _distances_at(index: CodeIndex, rows: Any, queries: Queries) -> jax.Array:
    return index.distances_at(rows, queries)


def _codes_at(index: CodeIndex, rows: Any) -> jax.Array:
    return index.codes_at(rows)


_pool_in = kept_jit(pool_in, static_argnames=["size"])
_distances: Callable[[Any, Any], jax.Array] = kept_jit(distances_by_code)
_distances_in_index, _codes_in_index = kept_jit(_distances_at), kept_jit(_codes_at)


class Codes:
    """A table's global codes by row: the first `loaded` in `index`, and then the recent ones."""

    def __init__(self, words: int, index: CodeIndex | None = None, loaded: int = 0) -> None:
        self._words, self._index, self.loaded = words, index, loaded
        self.recent = 0
        self._on_host: list[np.ndarray] = []
        self._full_on_device: list[jax.Array] = []

    def __len__(self) -> int:
        return self.loaded + self.recent

    def extend(self, codes: UInt32[np.ndarray, "new words"]) -> None:
        while len(codes):
            if not (held := self.recent % _ROWS_A_PIECE):
                self._on_host.append(self._empty_piece())
            taken, codes = np.split(codes, [_ROWS_A_PIECE - held])
            self._on_host[-1][held : held + len(taken)] = taken
            self.recent += len(taken)
            if not self.recent % _ROWS_A_PIECE:
                self._full_on_device.append(jax.device_put(self._on_host[-1]))

    def prepare_to_grow(self) -> None:
        """Compiles now what the first query after an addition would wait for."""
        _distances(self._empty_piece(), self._empty_piece()[:1])

    def pool(self, queries: Queries, size: int, rows: np.ndarray | None = None) -> Pool:
        """The nearest of all rows, or of some that rise. Its ids are rows."""
        recent = np.arange(self.recent) if rows is None else rows[rows >= self.loaded] - self.loaded
        pools = []
        if self._index is not None:
            pools.append(
                _pool_in(self._index, queries, size)
                if rows is None
                else _pool_among(self._index, rows[rows < self.loaded], queries, size)
            )
        if len(recent) or not pools:
            pools.append(self._recent_pool(recent, np.asarray(queries), size))
        return merged_pool(pools)

    def _recent_pool(self, rows: np.ndarray, queries: np.ndarray, size: int) -> Pool:
        pieces = self._full_on_device + self._on_host[len(self._full_on_device) :]
        table = _table_of([_distances(piece, queries) for piece in pieces], len(queries))
        distances, rows = _nearest(table[:, rows], rows, size)
        codes = np.zeros((*rows.shape, self._words), np.uint32)
        numbers, within = np.divmod(rows, _ROWS_A_PIECE)
        for number in np.unique(numbers[rows != NO_PLACE]):
            codes[numbers == number] = self._on_host[number][within[numbers == number]]
        return Pool(distances, np.where(rows == NO_PLACE, NO_PLACE, rows + self.loaded), codes)

    def _empty_piece(self) -> np.ndarray:
        return np.zeros((_ROWS_A_PIECE, self._words), np.uint32)


def _pool_among(index: CodeIndex, rows: np.ndarray, queries: Queries, size: int) -> Pool:
    pieces = np.pad(rows, (0, -len(rows) % _ROWS_A_PIECE)).reshape(-1, _ROWS_A_PIECE)
    table = _table_of([_distances_in_index(index, x, queries) for x in pieces], len(queries))
    distances, rows = _nearest(table[:, : len(rows)], rows, size)
    return Pool(distances, rows, _codes_in_index(index, rows))


def _table_of(pieces: list[jax.Array], queries: int) -> Int32[np.ndarray, "queries rows"]:
    return np.concatenate([np.empty((0, queries), np.int32), *map(np.asarray, pieces)]).T


def _nearest(table: np.ndarray, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """From the distances to some rows: the lowest, and those rows."""
    distances, columns = smallest(table, size, NO_DISTANCE)
    return distances, np.append(rows, NO_PLACE).astype(np.int32)[columns]
