"""Keeps on the device what a search reads of every place, in step with the file.

A shelf holds the whole map, or the places of one class of scene. It takes in new places before
each search.
"""

import abc
import dataclasses
import functools
import threading
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh

from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.halves import HalvedIndex, Index
from mroi_jax.kernels.int8 import unit_levels
from mroi_jax.kernels.search import NO_PLACE, HammingIndex
from mroi_jax.kernels.sharding import device_count, from_shares, on_every_device
from mroi_jax.mapping.layout import PLACES_A_CHUNK, record_dtype
from mroi_jax.mapping.processes import least_of
from mroi_jax.mapping.ranking import score_all
from mroi_jax.mapping.shortlist import Shortlist, shortlist_by_code, shortlist_by_score
from mroi_jax.mapping.store import Store
from mroi_jax.networks.precision import multiplies_int8
from mroi_jax.programs import kept_jit

_SMALLEST_CAPACITY = 4 * PLACES_A_CHUNK
_BYTES_A_BLOCK = 2**23
_FEWEST_TO_ROUND = 400  # Among fewer, scoring the best again costs more than int8 saves.
_MOST_BYTES_TO_SCAN = 2**28  # About 5 ms on a CPU, and 390,000 places of the default recipe.

_shortlist_by_code = kept_jit(shortlist_by_code, static_argnames=("recipe", "length"))


def capacity_for(places: int, mesh: Mesh | None = None) -> int:
    """Rounds up to one of four sizes a doubling: few compilations, and at most a fifth unused."""
    devices = device_count(mesh)
    share = -(-places // devices)
    step = max(_SMALLEST_CAPACITY if devices == 1 else 8, 1 << max(share.bit_length() - 3, 0))
    return max(-(-share // step), 1) * step * devices


def load_index(
    store: Store, place_ids: np.ndarray, mesh: Mesh | None = None, *, exact: bool = False
) -> Index:
    """Reads global codes in bulk, with spare rows up to the next capacity."""
    rows, words = capacity_for(len(place_ids), mesh), store.header.recipe.global_words
    count = on_every_device(mesh, np.int32(len(place_ids)))
    is_long_scan = jax.default_backend() == "cpu" and 4 * rows * words > _MOST_BYTES_TO_SCAN
    if is_long_scan and words % 2 == 0 and mesh is None and not exact:
        even, odd = jax.device_put(store.dealt_codes(place_ids, rows, parts=2))
        return HalvedIndex(even, odd, count)

    def read(span: slice) -> np.ndarray:
        return store.global_codes(place_ids[span], rows=len(range(rows)[span]))

    return HammingIndex(from_shares(mesh, rows, read), count, mesh)


def scans_in_int8(recipe: Recipe, places: int) -> bool:
    """Boxes' floats then take half the time and memory. The best places must be scored again."""
    return recipe.has_boxes and not recipe.bits and places >= _FEWEST_TO_ROUND and multiplies_int8()


def padded(place_ids: np.ndarray, length: int) -> np.ndarray:
    return np.pad(place_ids, (0, length - len(place_ids)), constant_values=NO_PLACE)


class Shelf(abc.ABC):
    """Some of a map's places, and the first stage of a search among them."""

    def __init__(
        self, store: Store, scene: int | None = None, *, hidden: int = 0, mesh: Mesh | None = None
    ) -> None:
        self._store, self._scene, self._hidden, self._mesh = store, scene, hidden, mesh
        self._place_ids = np.empty(0, np.int32)
        self._seen = 0
        self._lock = threading.Lock()  # An update reuses the buffer that a search reads.

    def __len__(self) -> int:
        return len(self._place_ids)

    def refreshed_size(self) -> int:
        with self._lock:
            self._update()
            return len(self)

    def nearest(self, queries: Features, length: int) -> Shortlist:
        """Each query's candidates among the places here, on the host."""
        with self._lock:
            self._update()
            if not len(self):
                return jax.device_get(shortlist_by_score(np.empty((queries.images, 0)), length))
            found: Shortlist = jax.device_get(self._nearest_rows(queries, length))
            rows = found.place_ids
            return found._replace(place_ids=np.where(rows == NO_PLACE, rows, self._place_ids[rows]))

    def _update(self) -> None:
        count = least_of(self._mesh, self._store.count()) - self._hidden
        if count > self._seen:
            new = self._store.place_ids(self._seen, count, self._scene)
            # A removal may fall between the processes' reads. All must still run the same programs.
            new = new[: least_of(self._mesh, len(new))]
            place_ids = np.concatenate([self._place_ids, new])
            self._load(place_ids, first_new=len(self))
            self._place_ids, self._seen = place_ids, count

    @abc.abstractmethod
    def _load(self, place_ids: np.ndarray, first_new: int) -> None: ...

    @abc.abstractmethod
    def _nearest_rows(self, queries: Features, length: int) -> Shortlist: ...


class CodeShelf(Shelf):
    """Holds global codes, split between the devices of any mesh."""

    _index: Index | None = None

    def _load(self, place_ids: np.ndarray, first_new: int) -> None:
        index, self._index = self._index, None  # If the update fails, the next one starts afresh.
        if index is None or len(place_ids) > index.rows:
            self._index = load_index(self._store, place_ids, self._mesh)
            return
        for start in range(first_new, len(place_ids), PLACES_A_CHUNK):
            new = place_ids[start : start + PLACES_A_CHUNK]
            index = _write_rows(index, self._store.global_codes(new, PLACES_A_CHUNK), start)
        count = on_every_device(self._mesh, np.int32(len(place_ids)))
        self._index = dataclasses.replace(index, count=count)

    def _nearest_rows(self, queries: Features, length: int) -> Shortlist:
        assert self._index is not None
        assert queries.global_code is not None
        return _shortlist_by_code(
            self._store.header.recipe, self._index, queries.global_code, length
        )


class LandmarkShelf(Shelf):
    """Holds all landmarks, in blocks of one shape. A GPU gets one block at a time."""

    _blocks: tuple[Features, ...] = ()

    def scores(self, queries: Features) -> tuple[np.ndarray, np.ndarray]:
        """Each query's score for every place here, and those places' ids."""
        with self._lock:
            self._update()
            return self._scores(queries)[:, : len(self)], self._place_ids

    def _load(self, place_ids: np.ndarray, first_new: int) -> None:
        recipe = self._store.header.recipe
        size = _BYTES_A_BLOCK // record_dtype(recipe).itemsize + 1
        if recipe.regions == "whole":  # A product with few places is mostly overhead.
            size = max(size, PLACES_A_CHUNK)
        whole = first_new // size
        keep: Callable[[Features], Features] = (
            jax.device_put if jax.default_backend() == "cpu" else jax.device_get
        )
        if scans_in_int8(recipe, len(place_ids)):
            keep = _in_int8
        self._blocks = self._blocks[:whole] + tuple(
            keep(self._store.landmarks(padded(place_ids[start : start + size], size)))
            for start in range(whole * size, len(place_ids), size)
        )

    def _nearest_rows(self, queries: Features, length: int) -> Shortlist:
        return shortlist_by_score(self._scores(queries), length)

    def _scores(self, queries: Features) -> np.ndarray:
        scores = np.full((queries.images, capacity_for(len(self))), -np.inf, np.float32)
        if self._blocks:
            recipe = self._store.header.recipe
            parts = jax.device_get([score_all(recipe, queries, block) for block in self._blocks])
            scores[:, : len(self)] = np.concatenate(parts, axis=1)[:, : len(self)]
        return scores


@jax.jit
def _in_int8(places: Features) -> Features:
    return dataclasses.replace(places, descriptors=unit_levels(places.descriptors))


@functools.partial(jax.jit, donate_argnames="index")
def _write_rows(index: Index, codes: jax.Array, start: jax.Array) -> Index:
    return index.with_codes(start + np.arange(len(codes)), codes)
