"""Finds the queries that are themselves in the map, and so flatter every figure."""

import contextlib
from collections.abc import Sequence

from mroi_jax.errors import UnreadableImageError
from mroi_jax.formats.image_file import ImageFile, digest_of
from mroi_jax.mapping.rows import Place


def copies_in_map(queries: Sequence[ImageFile], places: Sequence[Place]) -> dict[str, str]:
    """For each such query, the place with its digest."""
    digests = {}
    for query in queries:
        with contextlib.suppress(UnreadableImageError):  # It is reported when it is decoded.
            digests[query.name] = digest_of(query)
    wanted = set(digests.values())
    found = {place.digest: place.name for place in places if place.digest in wanted}
    return {name: found[digest] for name, digest in digests.items() if digest in found}
