"""Finds the queries that are themselves in the map, and so flatter every figure."""

import collections
import contextlib
from collections.abc import Iterable

from mroi_jax.errors import UnreadableImageError
from mroi_jax.frames.frame import Frame


def names_by_digest(queries: Iterable[Frame]) -> dict[bytes, list[str]]:
    """A place with one of these digests is a copy of those queries."""
    names = collections.defaultdict(list)
    for query in queries:
        with contextlib.suppress(UnreadableImageError):  # It is reported when it is decoded.
            names[query.digest()].append(query.name)
    return dict(names)
