"""Adds image files to a map."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Sequence

import jax
from jax.sharding import Mesh

from mroi_jax.errors import UnreadableImageError
from mroi_jax.extraction.batching import joined
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.formats.batches import OnUnreadable
from mroi_jax.formats.image_file import ImageFile, digest_of
from mroi_jax.formats.names import traverse_of
from mroi_jax.mapping.ordering import follow_folder
from mroi_jax.mapping.processes import gather_facts
from mroi_jax.mapping.rows import Place, find_traverse, name_clash
from mroi_jax.mapping.sharing import check_alike, describe_together
from mroi_jax.mapping.store import Store

_PLACES_A_COMMIT = 64  # Each commit waits for the disk.

Hashed = Callable[[ImageFile], bytes]  # `digest_of`, or one that remembers.


@dataclasses.dataclass(frozen=True)
class Added:
    """How many images became places, how many were there already, and how many of those moved."""

    added: int
    skipped: int
    moved: int = 0


def new_files(
    files: Sequence[ImageFile], known: dict[str, bytes], hashed: Hashed = digest_of
) -> tuple[list[ImageFile], int]:
    """Returns the files still to add, and the number that repeat a place or an earlier file.

    A name that stands for two different images raises here, before any long work.
    """
    digests = dict(known)
    uses = collections.Counter(file.name for file in files)
    new = []
    for file in files:
        digest = None
        if file.name in digests or uses[file.name] > 1:
            with contextlib.suppress(UnreadableImageError):  # It is reported when it is decoded.
                digest = hashed(file)
        if digest is None or file.name not in digests:
            new.append(file)
        if digest is not None and digests.setdefault(file.name, digest) != digest:
            raise name_clash(file.name)
    return new, len(files) - len(new)


def add_files(
    store: Store,
    extractor: Extractor,
    files: Sequence[ImageFile],
    *,
    move_known: bool,
    on_unreadable: OnUnreadable | None,
    progress: bool,
    hashed: Hashed = digest_of,
    mesh: Mesh | None = None,
) -> Added:
    """Commits as it goes, so the same call after an interruption does only the rest.

    With `move_known`, places that are in the map already take the files' positions. Of a mesh's
    processes, the first calls this and the others `help_to_add`.
    """
    check_alike(mesh, extractor, files)
    store.take_over()
    store.check_frame(file.position for file in files)
    known = store.digests(file.name for file in files)
    moves = {x.name: x.position for x in files if move_known and x.position and x.name in known}
    new, skipped = new_files(files, known, hashed)
    wanted = set(map(id, new))
    gather_facts(mesh, "".join("+" if id(file) in wanted else "-" for file in files))
    moved = store.move(moves) if moves else 0
    if known and new:
        _follow_folders(store, [file for file in files if file.name in known], new)
    batches = describe_together(
        mesh, extractor, new, on_unreadable=on_unreadable, progress=progress
    )
    added = 0
    places: list[Place] = []
    described: list[tuple[Features, int]] = []
    for batch, features in batches:
        described.append((features, len(batch)))
        jax.block_until_ready(described[-2:-1])  # One batch ahead keeps the progress bar honest.
        places += [
            Place(x.name, seen.digest, x.traverse, x.frame, x.time or seen.time, x.position)
            for x, seen in batch
        ]
        if len(places) >= _PLACES_A_COMMIT:
            added += store.append(places, _unpadded(described))
            places, described = [], []
    if places:
        added += store.append(places, _unpadded(described))
    gather_facts(mesh, (added, skipped, moved))
    return Added(added, skipped, moved)


def help_to_add(extractor: Extractor, files: Sequence[ImageFile], mesh: Mesh | None) -> Added:
    """Describes a share of what the first process adds. That one reports unreadable files."""
    check_alike(mesh, extractor, files)
    marks = gather_facts(mesh, None)[0]
    new = [file for file, mark in zip(files, marks, strict=True) if mark == "+"]
    for _ in describe_together(mesh, extractor, new, on_unreadable=lambda _: None, progress=False):
        pass
    return Added(*gather_facts(mesh, None)[0])


def _follow_folders(store: Store, known: Sequence[ImageFile], new: Sequence[ImageFile]) -> None:
    names = collections.defaultdict(list)
    for file in known:
        names[traverse_of(file.name), file.traverse].append(file.name)
    with store.transaction(write=True) as database:
        for traverse in names.keys() & {(traverse_of(x.name), x.traverse) for x in new}:
            if find_traverse(database, *traverse) is None:
                follow_folder(database, traverse[1], names[traverse])


def _unpadded(described: Sequence[tuple[Features, int]]) -> Features:
    return joined([features[:count] for features, count in jax.device_get(described)])
