"""Tells a map where the images of its traverses are now."""

import collections
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import name_in_traverse
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.folders import record_folders
from mroi_jax.mapfile.places import Place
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


def repoint_map(path: str | os.PathLike[str], sources: Sources) -> list[Repointed]:
    """Points each traverse at the folders or videos among `sources` that hold its images.

    Images are known by their file names and their content, so a folder may have been renamed.
    The traverses that are not found keep their paths. It needs no weights.
    """
    with contextlib.closing(Store(Path(path))) as store:
        store.require_finished()
        by_file_name = collections.defaultdict(list)
        for frame in list_frames(sources, options=SourceOptions(read_exif=False)):
            by_file_name[name_in_traverse(frame.name)].append(frame)
        named_alike = collections.defaultdict(list)
        for place in store.each_place(with_positions=False):
            for frame in by_file_name.get(name_in_traverse(place.name), ()):
                named_alike[place.source, frame.folder].append((place, frame))
        found: list[tuple[Traverse, Path, int]] = [
            (traverse, folder, len(pairs))
            for (traverse, folder), pairs in named_alike.items()
            if traverse and folder and _are_mostly_equal(pairs)
        ]
        if not found:
            raise MroiError(
                f"these sources hold none of the images of {path}, so it was not changed; "
                "name the folders or videos that it was built from"
            )
        with store.transaction(write=True) as database:
            ids = [(traverse.id,) for traverse, _, _ in found]
            database.executemany("DELETE FROM folders WHERE traverse = ?", ids)
            for traverse, folder, _ in found:
                record_folders(database, traverse.id, [folder])
    return [Repointed(x.label, folder, images, x.places) for x, folder, images in found]


def _are_mostly_equal(pairs: Sequence[tuple[Place, Frame]]) -> bool:
    sample = pairs[:: -(-len(pairs) // _IMAGES_COMPARED)]
    equal = 0
    for place, frame in sample:
        with contextlib.suppress(UnreadableImageError):
            equal += frame.digest() == place.digest
    return 2 * equal > len(sample)
