"""Keeps a map's global codes on the device, in step with the file."""

import functools
import threading

import jax
import numpy as np

from mroi_jax.kernels.search import HammingIndex
from mroi_jax.mapping.layout import PLACES_A_CHUNK
from mroi_jax.mapping.store import Store

_SMALLEST_CAPACITY = 4 * PLACES_A_CHUNK


def capacity_for(places: int) -> int:
    """Rounds up to one of four sizes a doubling: few compilations, and at most a fifth unused."""
    step = max(_SMALLEST_CAPACITY, 1 << max(places.bit_length() - 3, 0))
    return max(-(-places // step), 1) * step


def load_index(store: Store) -> HammingIndex:
    """Reads all global codes in bulk, with spare rows up to the next capacity."""
    count = store.count()
    codes = store.global_codes(0, capacity_for(count))
    return HammingIndex(jax.device_put(codes), jax.device_put(np.int32(count)))


class LiveIndex:
    """An index that, before each search, takes in the places that any writer has added."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index: HammingIndex | None = None
        self._count = 0
        self._lock = threading.Lock()  # An update reuses the buffer that a search reads.

    def nearest(self, global_codes: jax.Array, length: int) -> jax.Array:
        """The ids of the `length` nearest places for each code."""
        with self._lock:
            return self._updated().search(global_codes, length)[1]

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
