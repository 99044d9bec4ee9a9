"""Shares the reading and describing of files between the processes of a mesh."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from tqdm import tqdm

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.extraction.batching import batch_size, encode, joined
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.formats.batches import OnUnreadable, raise_error
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.images import Picture
from mroi_jax.kernels.sharding import mesh_of
from mroi_jax.mapping.describing import describe_files
from mroi_jax.mapping.layout import projection_digest
from mroi_jax.mapping.processes import (
    gather_arrays,
    gather_facts,
    leads,
    least_of,
    processes_of,
    spans_processes,
)
from mroi_jax.mapping.store import Store

_BATCHES_A_TURN = 8
_PLACES_SAMPLED = 64
_UNLIKE = (
    "the processes see different sources, maps, settings or weights; "
    "give each the same command and the same files"
)
_NO_PIXELS = np.empty((0, 0, 3), np.uint8)

Batches = Iterator[tuple[list[tuple[ImageFile, Picture]], Features]]


def check_alike(
    mesh: Mesh | None, extractor: Extractor, files: Sequence[ImageFile], more: object = None
) -> None:
    """Refuses a job whose processes were given different work. `more` is compared by its `repr`."""
    if spans_processes(mesh):
        settings = (extractor.recipe, extractor.network.digest, projection_digest(extractor))
        work = repr((settings, [file.name for file in files], more)).encode()
        if len(set(gather_facts(mesh, hashlib.sha256(work).hexdigest()))) > 1:
            raise MroiError(_UNLIKE)


def check_same_map(mesh: Mesh | None, store: Store) -> None:
    """Refuses a job in which a process has a stale copy of the map, or another map."""

    def sample() -> str:
        count = store.count()
        labels = store.labels(range(count - 1, -1, -max(count // _PLACES_SAMPLED, 1)))
        return hashlib.sha256(repr((count, labels)).encode()).hexdigest()

    while len(set(gather_facts(mesh, ours := sample()))) > 1:
        if least_of(mesh, ours == sample()):  # Else a write came between the processes' reads.
            raise MroiError(_UNLIKE)


def describe_together(
    mesh: Mesh | None,
    extractor: Extractor,
    files: Sequence[ImageFile],
    *,
    on_unreadable: OnUnreadable | None,
    progress: bool,
) -> Batches:
    """As `describe_files`, in every process. Shared pictures have no pixels."""
    if mesh is None or not spans_processes(mesh):
        return describe_files(extractor, files, on_unreadable=on_unreadable, progress=progress)
    return _in_turns(mesh, extractor, files, on_unreadable or raise_error, progress)


def _in_turns(
    mesh: Mesh,
    extractor: Extractor,
    files: Sequence[ImageFile],
    on_unreadable: OnUnreadable,
    progress: bool,
) -> Batches:
    size, processes = batch_size(extractor.recipe), processes_of(mesh)
    most = _BATCHES_A_TURN * size
    starts = range(0, len(files), most * len(processes))
    for start in tqdm(starts, unit=" turns", disable=not progress or not leads(mesh)):
        turn = files[start : start + most * len(processes)]
        share = -(-len(turn) // len(processes))
        first = share * processes.index(jax.process_index())
        facts, features = _describe_share(extractor, turn[first : first + share], most)
        everyones = gather_facts(mesh, facts)
        features = jax.tree.map(np.concatenate, gather_arrays(mesh, features))
        for message in dict.fromkeys(x for told in everyones for x in told["errors"]):
            on_unreadable(UnreadableImageError(message))
        seen, rows = [], []
        for process, told in enumerate(everyones):
            for row, (index, digest, source_size, time) in enumerate(told["pictures"]):
                picture = Picture(_NO_PIXELS, bytes.fromhex(digest), tuple(source_size), time)
                seen.append((turn[process * share + index], picture))
                rows.append(process * most + row)
        for at in range(0, len(seen), size):
            yield seen[at : at + size], features[np.resize(rows[at : at + size], size)]


def _describe_share(
    extractor: Extractor, files: Sequence[ImageFile], rows: int
) -> tuple[dict[str, Any], Features]:
    """What the others must be told, and the features padded to `rows`."""
    errors: list[UnreadableImageError] = []
    batches = list(describe_files(extractor, files, on_unreadable=errors.append, progress=False))
    indices = {id(file): index for index, file in enumerate(files)}
    pictures = [
        (indices[id(file)], picture.digest.hex(), picture.source_size, picture.time)
        for file, picture in itertools.chain.from_iterable(batch for batch, _ in batches)
    ]
    blank = np.zeros((*extractor.recipe.image_size, 3), np.uint8)
    features = joined([part for _, part in batches] or [encode(extractor, [blank])])
    facts = {"errors": list(map(str, errors)), "pictures": pictures}
    return facts, features[np.arange(rows) % features.images]


def spread(extractor: Extractor, devices: Sequence[Any] | None) -> tuple[Extractor, Mesh | None]:
    """The extractor on those of the devices that this process has, and the mesh of them all."""
    if devices is None:
        return extractor, extractor.mesh
    mesh = mesh_of(devices)
    return extractor.on(mesh.local_devices), mesh
