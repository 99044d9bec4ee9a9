"""Keeps a whole map on the devices, in step with its file, for as long as it fits."""

import contextlib
import threading
from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import Mesh

from mroi_jax.extraction.features import Features
from mroi_jax.kernels.sharding import device_count, from_shares, on_every_device
from mroi_jax.mapping.device_map import DeviceMap
from mroi_jax.mapping.layout import WORD, record_dtype
from mroi_jax.mapping.processes import least_of
from mroi_jax.mapping.shelves import capacity_for, load_index, padded
from mroi_jax.mapping.store import Store

_PLACES_A_WRITE = 64
_PLACES_A_READ = 1024
_PLACES_LOADED_A_QUERY = 48  # Streaming reads as many from the file.
_SHARE_OF_MEMORY = 0.5  # Of what is free. The rest is for the network and the caller.
_BYTES_ON_A_CPU = 2**30  # It reports no limit.


def load_map(store: Store, count: int, mesh: Mesh | None, *, spare: bool = True) -> DeviceMap:
    """The first `count` places. Without `spare`, a linear search gets no rows to grow into."""
    place_ids, index = np.arange(count), None
    rows = capacity_for(count, mesh) if spare else count + -count % device_count(mesh)
    if store.header.recipe.shortlist:
        index = load_index(store, place_ids, mesh)
        rows = index.rows
    landmarks = from_shares(mesh, rows, lambda span: _read(store, padded(place_ids, rows)[span]))
    return DeviceMap(index, landmarks, on_every_device(mesh, np.int32(count)), mesh)


class Resident:
    """A CPU keeps no copy unless a mesh names it: the file's pages are in its memory anyway."""

    def __init__(self, store: Store, mesh: Mesh | None) -> None:
        self._store, self._mesh = store, mesh
        self._places: DeviceMap | None = None
        self._count = 0
        self._lock = threading.Lock()  # An update reuses the buffers that a search reads.
        header = store.header
        is_one_program = header.scene_classifier is None and not header.recipe.seqslam_frames
        self.expected = 0.0
        self._is_wanted = is_one_program and (mesh is not None or jax.default_backend() != "cpu")

    def __len__(self) -> int:
        return self._count

    def expect(self, queries: float) -> None:
        """A few queries are answered sooner from the file than a large map is loaded."""
        self.expected += queries

    @contextlib.contextmanager
    def current(self) -> Iterator[DeviceMap | None]:
        """The map as it is now, or None. Fetch the results of its use before the block ends."""
        with self._lock:
            if self._is_wanted:
                self._update(least_of(self._mesh, self._store.count()))
            yield self._places

    def _update(self, count: int) -> None:
        places, self._places = self._places, None  # If the update fails, the next starts afresh.
        if places is None or count > places.landmarks.images:
            del places
            repays = count <= max(self.expected * _PLACES_LOADED_A_QUERY, _PLACES_A_READ)
            if repays and least_of(self._mesh, self._fits(count)):
                self._places = load_map(self._store, count, self._mesh)
        else:
            for start in range(self._count, count, _PLACES_A_WRITE):
                ids = np.arange(start, start + _PLACES_A_WRITE, dtype=np.int32)
                new = self._store.features(padded(ids[: count - start], len(ids)))
                places = _extended(places, ids, new, np.int32(count))
            self._places = places
        self._count = count

    def _fits(self, count: int) -> bool:
        recipe, mesh = self._store.header.recipe, self._mesh
        code_bytes = WORD.itemsize * recipe.global_words if recipe.shortlist else 0
        needed = capacity_for(count, mesh) * (record_dtype(recipe).itemsize + code_bytes)
        memory = (mesh.local_devices if mesh else jax.local_devices())[0].memory_stats()
        room = _BYTES_ON_A_CPU
        if memory:
            room = _SHARE_OF_MEMORY * (memory["bytes_limit"] - memory["bytes_in_use"])
        return bool(needed <= room * device_count(mesh))


def _read(store: Store, place_ids: np.ndarray) -> Features:
    """In slices, which keeps one copy on the host and lets writers in between."""
    whole = jax.tree.map(
        lambda field: np.empty((len(place_ids), *field.shape[1:]), field.dtype),
        store.landmarks(place_ids[:0]),
    )
    for start in range(0, len(place_ids), _PLACES_A_READ):
        span = slice(start, start + _PLACES_A_READ)
        jax.tree.map(np.copyto, whole[span], store.landmarks(place_ids[span]))
    return whole


_extended = jax.jit(DeviceMap.with_places, donate_argnums=0)
