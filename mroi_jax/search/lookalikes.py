"""Finds the places of a map that look most like another place in it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mroi_jax.frames.coordinates import to_metres
from mroi_jax.mapfile.store import Label
from mroi_jax.search.chance import NEIGHBOURS, spread_over
from mroi_jax.search.index import Index

MOST_ASKED = 200

_METRES_APART = 25
_OVERLAP = 0.8  # Of a place's score. If all frames up to it score so well, they show one view.


class Lookalike(NamedTuple):
    place: str
    other: str
    score: float


def find_lookalikes(index: Index) -> list[Lookalike]:
    """For places from all over the map, each one's best match elsewhere. The closest come first.

    Without positions, a second visit to a place counts as elsewhere.
    """

    def find() -> list[Lookalike]:
        asked = spread_over(len(index.route()), MOST_ASKED).tolist()
        found = (next(_matches_elsewhere(index, place_id), None) for place_id in asked)
        return sorted(filter(None, found), key=lambda lookalike: -lookalike.score)

    return index.retry_on_removal(find)


def _matches_elsewhere(index: Index, place_id: int) -> Iterator[Lookalike]:
    route, ranked = index.route(), index.rank(index.store.features(np.array([place_id])), 1)
    place_ids, scores = np.asarray(ranked.place_ids[0]), np.asarray(ranked.scores[0])
    is_kept = (scores > 0) & (place_ids < len(route))  # Another program may have added places.
    place_ids, scores, start = place_ids[is_kept], scores[is_kept], route.stops[place_id]
    stops = route.stops[place_ids]
    for other_id, stop, score in zip(place_ids.tolist(), stops, scores.tolist(), strict=True):
        overlaps = ((stops - start) * (stops - stop) < 0) & (scores >= _OVERLAP * score)
        is_beside = abs(stop - start) <= max(NEIGHBOURS, overlaps.sum() + 1)
        if is_beside and route.traverses[stop] == route.traverses[start]:
            continue
        here, there = index.store.labels([place_id, other_id])
        if not _are_near(here, there):
            yield Lookalike(here.name, there.name, score)


def _are_near(here: Label, there: Label) -> bool:
    if here.position is None or there.position is None:
        return False
    ours, theirs = to_metres([here.position, there.position])
    return bool(np.linalg.norm(ours - theirs) < _METRES_APART)
