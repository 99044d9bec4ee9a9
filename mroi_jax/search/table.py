"""Keeps on the device what a search reads of every place, in step with the map file.

This is the one file that decides where a map's codes and landmarks are kept.
"""

import dataclasses
import functools
import math
import threading
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from mroi_jax.distributed import Job
from mroi_jax.kernels.halves import CodeIndex, HalvedIndex
from mroi_jax.kernels.search import NO_PLACE, HammingIndex
from mroi_jax.kernels.sharding import device_count, from_shares, on_every_device
from mroi_jax.mapfile.schema import code_bytes, record_dtype
from mroi_jax.mapfile.store import Store
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Method
from mroi_jax.search import first_stage
from mroi_jax.search.codes import Codes
from mroi_jax.search.device_map import DeviceMap
from mroi_jax.search.shortlist import Shortlist

_SMALLEST_CAPACITY = 1024
_PLACES_A_WRITE = 64
_PLACES_A_READ = 1024
_MOST_BYTES_TO_SCAN = 2**28  # About 5 ms on a CPU, and 230,000 places of the default recipe.
_BYTES_A_CPU_BLOCK = 2**23  # It stays in the caches.
_BYTES_A_GPU_BLOCK = 2**28  # It keeps the GPU busy.
_SHARE_OF_MEMORY = 0.5  # Of what is free. The rest is for the network and the caller.
_BYTES_ON_A_CPU = 2**30  # It reports no limit.

_extended = jax.jit(DeviceMap.with_landmarks, donate_argnums=0)


class Layout(NamedTuple):
    """How places are kept: in blocks of equal size, so that one program serves them all.

    Attributes:
        rows: The places that a block has room for.
        has_landmarks: If not, it has only global codes, and landmarks are read from the file.
        is_rough: The landmarks are in the method's `rough` form.
        is_on_host: The blocks do not fit on the device, and go there one at a time.
    """

    rows: int
    has_landmarks: bool = True
    is_rough: bool = False
    is_on_host: bool = False


class Table:
    """All the places of a map, or those of one class of scene, for the first stage of a search.

    Args:
        hidden: How many of the newest places are left out.
    """

    def __init__(self, store: Store, job: Job, scene: int | None = None, hidden: int = 0) -> None:
        self._store, self._job, self._scene, self._hidden = store, job, scene, hidden
        self._method = store.method
        self._place_ids = np.empty(0, np.int32)
        self._codes = Codes(self._method.global_words)
        self._is_ready_to_grow = False
        self._places_seen = 0
        self._layout = Layout(0, has_landmarks=False)
        self._blocks: list[DeviceMap] = []
        self._has_room: dict[int, bool] = {}  # By the number of rows.
        self._lock = threading.Lock()  # An update reuses the buffers that a search reads.

    def __len__(self) -> int:
        return len(self._place_ids)

    @property
    def is_rough(self) -> bool:
        return self._layout.is_rough

    @property
    def _holds_landmarks(self) -> bool:
        """Whether a shortlist's landmarks are on the device, in the one block."""
        return bool(self._method.shortlist and self._blocks and self._layout.has_landmarks)

    def refresh(self, expected_queries: float = 0) -> None:
        """Takes in the places that were added. Many queries make it worth loading landmarks."""
        with self._lock:
            place_ids, count = (
                self._place_ids,
                self._job.minimum(self._store.count()) - self._hidden,
            )
            if count > self._places_seen:
                new = self._store.place_ids(self._places_seen, count, self._scene)
                # A removal may fall between the processes' reads, yet all must run one program.
                place_ids = np.concatenate([place_ids, new[: self._job.minimum(len(new))]])
            if self._can_extend(len(place_ids), expected_queries):
                self._extend(place_ids)
            else:
                layout = self._layout_for(len(place_ids), expected_queries)
                if len(place_ids) > len(self) or layout != self._layout:
                    self._load(place_ids, layout)
            self._places_seen = max(count, self._places_seen)
            is_live = math.isinf(expected_queries)
            if self._method.shortlist and is_live and not self._is_ready_to_grow:
                self._prepare_to_grow()

    def shortlist(self, queries: Features, length: int) -> Shortlist:
        """Each query's nearest places here, by global code or else by score, on the host."""
        with self._lock:
            if (codes := queries.global_code) is not None and self._method.shortlist:
                found = first_stage.by_code(self._method, self._codes, codes, length)
            else:
                found = first_stage.by_score(self._scores(queries), length)
            if self._scene is None:
                return found
            place_ids = np.append(self._place_ids, NO_PLACE).astype(np.int32)
            return found._replace(place_ids=place_ids[found.place_ids])

    def nearby(self, query: Features, length: int, near: np.ndarray) -> first_stage.Nearby:
        """For the table of the whole map: searches some rising ids for one query."""
        method = self._method
        with self._lock:
            near = near[: np.searchsorted(near, len(self))]
            if (code := query.global_code) is not None and method.shortlist:
                return first_stage.nearby_by_code(method, self._codes, code, length, near)
            return first_stage.nearby_by_score(method, self._scores(query), length, near)

    def scores(self, queries: Features) -> tuple[Float[np.ndarray, "batch places"], np.ndarray]:
        """For a method with no shortlist: each query's score for every place, and the ids."""
        with self._lock:
            return self._scores(queries), self._place_ids

    def landmarks(self, place_ids: np.ndarray) -> Features:
        """A shortlist's landmarks: from the device if they are all there, else from the file."""
        with self._lock:
            # A map may have outgrown its block, and a class's table may know of newer places.
            if self._holds_landmarks and place_ids.max() < min(len(self), self._layout.rows):
                return self._blocks[0].landmarks_at(place_ids)
        return self._store.landmarks(place_ids)

    def _scores(self, queries: Features) -> Float[np.ndarray, "batch places"]:
        parts = jax.device_get([block.scores(self._method, queries) for block in self._blocks])
        return np.hstack([np.empty((queries.images, 0), np.float32), *parts])[:, : len(self)]

    def _can_extend(self, places: int, expected_queries: float) -> bool:
        """Whether new codes can follow the loaded ones. A camera's few at a time always can."""
        loaded = self._codes.loaded
        is_few = places - len(self) <= _PLACES_A_WRITE or places - loaded <= loaded // 4
        is_same = self._method.shortlist and self._layout == self._layout_for(
            loaded, expected_queries
        )
        return bool(is_few and is_same)

    def _prepare_to_grow(self) -> None:
        """Compiles now what the first query after an addition would wait for."""
        self._codes.prepare_to_grow()
        if self._holds_landmarks:
            block, nowhere = self._blocks.pop(), np.array([NO_PLACE], np.int32)
            self._blocks.append(
                self._written(block, nowhere, self._layout.rows, len(self), self._layout)
            )
        self._is_ready_to_grow = True

    def _extend(self, place_ids: np.ndarray) -> None:
        if len(new := place_ids[len(self) :]):
            codes = self._store.global_codes(new, len(new))
            if self._holds_landmarks:
                fitting = place_ids[: self._layout.rows]
                self._blocks.append(
                    self._filled(self._blocks.pop(), fitting, len(self), self._layout)
                )
            self._codes.extend(codes)
            self._place_ids = place_ids

    def _layout_for(self, places: int, expected_queries: float) -> Layout:
        method, mesh = self._method, self._job.mesh
        capacity, is_cpu = capacity_for(places, mesh), jax.default_backend() == "cpu"
        # A lone CPU has the file's pages in its memory anyway.
        has_own_memory = mesh is not None or not is_cpu
        if method.shortlist:
            # A few queries read less from the file than it would take to load every place.
            repays = places <= max(expected_queries * method.shortlist, _PLACES_A_READ)
            is_wanted = has_own_memory and repays and self._scene is None
            return Layout(capacity, has_landmarks=is_wanted and self._has_room_for(capacity))
        fitting = (_BYTES_A_CPU_BLOCK if is_cpu else _BYTES_A_GPU_BLOCK) // record_dtype(
            method
        ).itemsize
        return Layout(
            max(fitting + 1, method.fewest_places_a_scan) * device_count(mesh),
            is_rough=method.scans_roughly(places),
            is_on_host=has_own_memory and not self._has_room_for(capacity),
        )

    def _has_room_for(self, rows: int) -> bool:
        """Measures once for each size, so that the layout does not follow the caller's memory."""
        if rows not in self._has_room:
            self._has_room[rows] = self._measure_room(rows)
        return self._has_room[rows]

    def _measure_room(self, rows: int) -> bool:
        mesh = self._job.mesh
        needed = rows * (record_dtype(self._method).itemsize + code_bytes(self._method))
        room: float = _BYTES_ON_A_CPU * device_count(mesh)
        if memory := (mesh.local_devices if mesh else jax.local_devices())[0].memory_stats():
            free = (memory["bytes_limit"] - memory["bytes_in_use"]) * device_count(mesh)
            held = sum(x.nbytes for x in jax.tree.leaves(self._blocks) if isinstance(x, jax.Array))
            room = _SHARE_OF_MEMORY * (free + held)
        return bool(self._job.minimum(needed <= room))

    def _load(self, place_ids: np.ndarray, layout: Layout) -> None:
        """A linear search fills up its last block and adds more. Else all places are read again."""
        is_kept = layout == self._layout and not self._method.shortlist
        blocks, held = (self._blocks, len(self)) if is_kept else ([], 0)
        # If a read fails, the next refresh starts afresh.
        self._blocks, self._place_ids, self._places_seen = [], place_ids[:0], 0
        self._codes = Codes(self._method.global_words)
        # Landmarks that come later need a block to go into, even if the map is still empty.
        stop = max(len(place_ids), bool(self._method.shortlist and layout.has_landmarks))
        for start in range(held - held % layout.rows, stop, layout.rows):
            own, block = place_ids[start : start + layout.rows], None
            if start < held:
                block = blocks.pop()
            if block is None or layout.is_on_host:
                mesh = None if layout.is_on_host else self._job.mesh
                block = load_block(self._store, own, layout, mesh)
            else:
                block = self._filled(block, own, held - start, layout)
            blocks.append(jax.device_get(block) if layout.is_on_host else block)
        self._blocks, self._place_ids, self._layout = blocks, place_ids, layout
        if self._method.shortlist and blocks:
            self._codes = Codes(self._method.global_words, blocks[0].index, len(place_ids))
            blocks[0] = dataclasses.replace(blocks[0], index=None)  # A write uses its buffers up.

    def _filled(
        self, block: DeviceMap, place_ids: np.ndarray, held: int, layout: Layout
    ) -> DeviceMap:
        """Writes the places after the first `held` into the block's own memory."""
        step = min(_PLACES_A_WRITE, layout.rows)
        for row in range(held, len(place_ids), step):
            block = self._written(block, place_ids[row : row + step], row, len(place_ids), layout)
        return block

    def _written(
        self, block: DeviceMap, place_ids: np.ndarray, row: int, count: int, layout: Layout
    ) -> DeviceMap:
        """One write, from `row` on. Rows past the block's last are ignored."""
        step = min(_PLACES_A_WRITE, layout.rows)
        new = self._store.landmarks(padded(place_ids, step))
        new = _rough(self._method, new) if layout.is_rough else new
        return _extended(block, np.arange(row, row + step, dtype=np.int32), new, np.int32(count))


def capacity_for(places: int, mesh: Mesh | None = None) -> int:
    """Rounds up to one of four sizes a doubling: few compilations, and at most a fifth unused."""
    devices = device_count(mesh)
    share = -(-places // devices)
    step = max(_SMALLEST_CAPACITY if devices == 1 else 8, 1 << max(share.bit_length() - 3, 0))
    return max(-(-share // step), 1) * step * devices


def padded(place_ids: np.ndarray, length: int) -> np.ndarray:
    return np.pad(place_ids, (0, length - len(place_ids)), constant_values=NO_PLACE)


def load_block(store: Store, place_ids: np.ndarray, layout: Layout, mesh: Mesh | None) -> DeviceMap:
    """Loads places onto the devices. Each process reads only the rows that its own will hold."""
    index = load_codes(store, place_ids, mesh) if store.method.shortlist else None
    landmarks, rows = Features(), padded(place_ids, layout.rows)
    if layout.has_landmarks:
        landmarks = from_shares(mesh, len(rows), lambda span: _read_landmarks(store, rows[span]))
    if layout.is_rough:
        landmarks = _rough(store.method, landmarks)
    return DeviceMap(index, landmarks, on_every_device(mesh, np.int32(len(place_ids))), mesh)


def load_codes(
    store: Store, place_ids: np.ndarray, mesh: Mesh | None = None, *, exact: bool = False
) -> CodeIndex:
    """Reads global codes in bulk, with spare rows up to the next capacity."""
    rows, words = capacity_for(len(place_ids), mesh), store.method.global_words
    count = on_every_device(mesh, np.int32(len(place_ids)))
    is_long_scan = jax.default_backend() == "cpu" and 4 * rows * words > _MOST_BYTES_TO_SCAN
    if is_long_scan and words % 2 == 0 and mesh is None and not exact:
        even, odd = jax.device_put(store.dealt_codes(place_ids, rows, parts=2))
        return HalvedIndex(even, odd, count)

    def read(span: slice) -> np.ndarray:
        return store.global_codes(place_ids[span], rows=len(range(rows)[span]))

    return HammingIndex(from_shares(mesh, rows, read), count, mesh)


def _read_landmarks(store: Store, place_ids: np.ndarray) -> Features:
    """Reads landmarks in slices, which keeps one copy on the host and lets writers in between."""
    if len(place_ids) <= _PLACES_A_READ:
        return store.landmarks(place_ids)
    whole = jax.tree.map(
        lambda field: np.empty((len(place_ids), *field.shape[1:]), field.dtype),
        store.landmarks(place_ids[:0]),
    )
    for start in range(0, len(place_ids), _PLACES_A_READ):
        span = slice(start, start + _PLACES_A_READ)
        jax.tree.map(np.copyto, whole[span], store.landmarks(place_ids[span]))
    return whole


@functools.partial(jax.jit, static_argnames="method")
def _rough(method: Method, landmarks: Features) -> Features:
    return method.rough(landmarks)
