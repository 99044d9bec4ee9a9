"""Keeps on the device what a search reads of every place, in step with the file."""

import functools
import threading

import jax
import numpy as np

from mroi_jax.extraction.features import Features
from mroi_jax.kernels.search import NO_PLACE, HammingIndex
from mroi_jax.mapping.layout import PLACES_A_CHUNK
from mroi_jax.mapping.ranking import Ranking, rank_candidates, rank_scores, score_all
from mroi_jax.mapping.store import Store

_SMALLEST_CAPACITY = 4 * PLACES_A_CHUNK
_PLACES_A_BLOCK = 64


def capacity_for(places: int) -> int:
    """Rounds up to one of four sizes a doubling: few compilations, and at most a fifth unused."""
    step = max(_SMALLEST_CAPACITY, 1 << max(places.bit_length() - 3, 0))
    return max(-(-places // step), 1) * step


def load_index(store: Store) -> HammingIndex:
    """Reads all global codes in bulk, with spare rows up to the next capacity."""
    count = store.count()
    codes = store.global_codes(0, capacity_for(count))
    return HammingIndex(jax.device_put(codes), jax.device_put(np.int32(count)))


def load_landmarks(store: Store, rows: np.ndarray, count: int) -> Features:
    """The landmarks of some rows, on the device. Rows from `count` on are blank."""
    landmarks: Features = jax.device_put(store.landmarks(np.where(rows < count, rows, NO_PLACE)))
    return landmarks


class LinearSearch:
    """Holds all landmarks in blocks of one shape, and takes in new places before each search."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._blocks: list[Features] = []
        self._count = 0
        self._lock = threading.Lock()

    def rank(self, queries: Features, length: int) -> Ranking:
        with self._lock:
            count = self._store.count()
            if count > self._count:
                whole = self._count // _PLACES_A_BLOCK
                self._blocks = self._blocks[:whole] + [
                    load_landmarks(self._store, start + np.arange(_PLACES_A_BLOCK), count)
                    for start in range(whole * _PLACES_A_BLOCK, count, _PLACES_A_BLOCK)
                ]
                self._count = count
            blocks = self._blocks
        recipe = self._store.header.recipe
        scores = np.full((queries.images, capacity_for(count)), -np.inf, np.float32)
        if blocks:
            parts = jax.device_get([score_all(recipe, queries, block) for block in blocks])
            scores[:, :count] = np.concatenate(parts, axis=1)[:, :count]
        return rank_scores(recipe, scores, length)


class ShortlistSearch:
    """Holds the global codes, and takes in new places before each search.

    Landmarks are read from the file, for the shortlist only.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index: HammingIndex | None = None
        self._count = 0
        self._lock = threading.Lock()  # An update reuses the buffer that a search reads.

    def rank(self, queries: Features, length: int) -> Ranking:
        assert queries.global_code is not None
        distances, place_ids = self.nearest(queries.global_code, length)
        candidates = self._store.landmarks(np.asarray(place_ids))
        return rank_candidates(self._store.header.recipe, queries, candidates, distances, place_ids)

    def nearest(self, global_codes: jax.Array, length: int) -> tuple[jax.Array, jax.Array]:
        """The distances and ids of the `length` nearest places for each code."""
        with self._lock:
            return self._updated().search(global_codes, length)

    def _updated(self) -> HammingIndex:
        count = self._store.count()
        index, self._index = self._index, None  # If the update fails, the next one starts afresh.
        if index is None or count > len(index.codes):
            index = load_index(self._store)
        elif count > self._count:
            codes = index.codes
            for chunk in range(self._count // PLACES_A_CHUNK, -(-count // PLACES_A_CHUNK)):
                rows = self._store.global_codes(chunk, PLACES_A_CHUNK)
                codes = _write_rows(codes, rows, chunk * PLACES_A_CHUNK)
            index = HammingIndex(codes, jax.device_put(np.int32(count)))
        self._index, self._count = index, count
        return index


@functools.partial(jax.jit, donate_argnames="codes")
def _write_rows(codes: jax.Array, rows: np.ndarray, start: int) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(codes, rows, start, axis=0)
