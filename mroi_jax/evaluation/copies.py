"""Finds the queries that are themselves in the map, and so flatter every figure."""

import contextlib
from collections.abc import Sequence

from mroi_jax.errors import UnreadableImageError
from mroi_jax.formats.image_file import ImageFile, digest_of
from mroi_jax.mapping.store import Place


def copies_in_map(queries: Sequence[ImageFile], places: Sequence[Place]) -> dict[str, str]:
    """For each such query, the place with its digest."""
    by_digest = {place.digest: place.name for place in places}
    copies = {}
    for query in queries:
        with contextlib.suppress(UnreadableImageError):  # It is reported when it is decoded.
            if (digest := digest_of(query)) in by_digest:
                copies[query.name] = by_digest[digest]
    return copies
