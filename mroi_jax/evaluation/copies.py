"""Finds the queries that are themselves in the map, and so flatter every figure."""

import contextlib
from collections.abc import Sequence
from pathlib import PurePosixPath

from mroi_jax.errors import UnreadableImageError
from mroi_jax.formats.images import file_digest
from mroi_jax.formats.names import split_frame_name
from mroi_jax.formats.sources import ImageFile
from mroi_jax.mapping.store import Place


def copies_in_map(queries: Sequence[ImageFile], places: Sequence[Place]) -> dict[str, str]:
    """For each such query, the place with its digest. A video's frames are known by their path."""
    by_digest = {place.digest: place.name for place in places}
    by_path = {
        (place.folder, PurePosixPath(place.name).name): place.name
        for place in places
        if split_frame_name(place.name)
    }
    copies = {}
    for query in queries:
        if split_frame_name(query.name):  # Its digest would cost a second decoding of the video.
            copies[query.name] = by_path.get((query.path.parent, PurePosixPath(query.name).name))
        else:
            with contextlib.suppress(UnreadableImageError):  # It is reported when it is decoded.
                copies[query.name] = by_digest.get(file_digest(query.path))
    return {query: place for query, place in copies.items() if place}
