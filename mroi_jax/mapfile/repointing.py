"""Tells a map where the images of its traverses are now."""

import collections
import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import name_in_traverse
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.folders import record_folders
from mroi_jax.mapfile.store import Store
from mroi_jax.mapfile.traverses import Traverse
from mroi_jax.sources.listing import Sources, list_frames

_IMAGES_COMPARED = 16  # Of a folder's images that have the file names of a traverse's.


class Repointed(NamedTuple):
    """A traverse's label, a folder that it now points at, and how many of its images are there."""

    traverse: str
    folder: Path
    images: int
    places: int


def repoint_map(
    path: str | os.PathLike[str], sources: Sources, *, topic: str | None = None
) -> list[Repointed]:
    """Points each traverse at the folders or videos among `sources` that hold its images.

    Images are known by their file names and their content, so a folder may have been renamed.
    A traverse that is not found, or only in part, also keeps the paths that it had.
    `topic` names the camera of a bag that has several.
    """
    with contextlib.closing(Store(Path(path))) as store:
        store.require_finished()
        found = _find(
            store, list_frames(sources, options=SourceOptions(read_exif=False, topic=topic))
        )
        if not found:
            raise MroiError(
                f"these sources hold none of the images of {path}, so it was not changed; "
                "name the folders or videos that it was built from"
            )
        with store.transaction(write=True) as database:
            for traverse, folders in found.items():
                is_whole = len(set().union(*folders.values())) == traverse.places
                kept = () if is_whole else traverse.folders
                database.execute("DELETE FROM folders WHERE traverse = ?", (traverse.id,))
                record_folders(database, traverse.id, [*folders, *kept])
    return [
        Repointed(traverse.label, folder, len(file_names), traverse.places)
        for traverse, folders in found.items()
        for folder, file_names in folders.items()
    ]


def _find(store: Store, frames: Sequence[Frame]) -> dict[Traverse, dict[Path, set[str]]]:
    """For each traverse, the folders that hold images of it, and the file names of those."""
    listed: dict[Path, dict[str, Frame]] = collections.defaultdict(dict)
    for frame in frames:
        if frame.folder:
            listed[frame.folder][name_in_traverse(frame.name)] = frame
    mapped: dict[Traverse, dict[str, bytes]] = collections.defaultdict(dict)
    for place in store.each_place(with_positions=False):
        assert place.source is not None
        mapped[place.source][name_in_traverse(place.name)] = place.digest

    @functools.cache  # Many traverses may have the same file names.
    def digest_of(frame: Frame) -> bytes | None:
        with contextlib.suppress(UnreadableImageError):
            return frame.digest()
        return None

    found: dict[Traverse, dict[Path, set[str]]] = collections.defaultdict(dict)
    for traverse, digests in mapped.items():
        for folder, files in listed.items():
            if shared := digests.keys() & files.keys():
                sample = sorted(shared)[:: -(-len(shared) // _IMAGES_COMPARED)]
                if 2 * sum(digest_of(files[x]) == digests[x] for x in sample) > len(sample):
                    found[traverse][folder] = shared
    return found
