"""Follows a camera along a map, frame by frame."""

from typing import NamedTuple

import numpy as np

from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapfile.route import Route
from mroi_jax.methods.features import Features
from mroi_jax.results.matches import Match
from mroi_jax.search.acceptance import Ranked
from mroi_jax.search.areas import Area
from mroi_jax.search.index import Index
from mroi_jax.search.shortlist import shortlist_length
from mroi_jax.sequences.novelty import Novelty
from mroi_jax.sequences.route_filter import RouteFilter

# Added to the log10 of the odds, this gives evidence: few new places reach odds of 20 to 1.
_ODDS_TO_EVIDENCE = 0.7
_TIE = 0.1  # Evidence closer than this does not choose between two places,
_LAG = 6  # if those are further apart than the filter may lag.


class Observation(NamedTuple):
    """A frame's candidates, by falling score.

    Attributes:
        alone: Each one's evidence from this frame.
        doubt: Why it would be refused.
        belief: The log10 of its probability, given the frames before too.
        together: The evidence that follows from all of them.
        own_best: The index of the answer that the frame would get by itself.
    """

    place_ids: np.ndarray
    scores: np.ndarray
    alone: np.ndarray
    doubt: np.ndarray
    belief: np.ndarray
    together: np.ndarray
    own_best: int

    def ranked(self, key: np.ndarray, evidence: np.ndarray) -> Ranked:
        order = np.argsort(-key, kind="stable")[None]
        return Ranked(*(x[order] for x in (self.place_ids, self.scores, evidence, self.doubt)))


class Follower:
    """Scores each frame against its shortlist and the places where the camera is expected."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._start()

    def answer(
        self, query: Features, top_k: int, false_accepts: float, area: Area | None = None
    ) -> list[Match]:
        """Takes the camera's next frame. A removal from the map makes it start afresh."""
        index = self._index
        shortlist_length(index.recipe.method, top_k)  # Refuses a top_k under 1.

        def follow() -> list[Match]:
            if self._removals != index.removals:
                self._start()
            route = index.route()
            if not index.job.minimum(len(route)):
                return []
            seen = self.observe(route, query, self.novelty(query), area)
            return index.matches(_ranked(route, seen), top_k, false_accepts)[0] if seen else []

        return index.retry_on_removal(follow)

    def observe(
        self, route: Route, query: Features, novelty: float, area: Area | None = None
    ) -> Observation | None:
        """None if the area holds no place."""
        ranking, is_shortlisted = self._index.rank_with(query, self._filter.expected(route), area)
        found = np.asarray(ranking.place_ids[0])
        kept = (found != NO_PLACE) & (found < len(route))  # Another program may have added places.
        if not kept.any():
            return None
        place_ids, scores, alone, doubt = (np.asarray(field[0])[kept] for field in ranking)
        is_blank = scores.max() <= 0
        belief, odds = self._filter.update(route, place_ids, None if is_blank else alone, novelty)
        own_best = int(is_shortlisted[kept].argmax())
        together = odds + _ODDS_TO_EVIDENCE
        return Observation(place_ids, scores, alone, doubt, belief, together, own_best)

    def _start(self) -> None:
        self._removals, self._filter = self._index.removals, RouteFilter()
        self.novelty = Novelty(self._index.recipe.method)


def _ranked(route: Route, seen: Observation) -> Ranked:
    """The frame's own best place stands, unless the sequence is much the surer.

    Where the pace is uneven, the filter's lag would else spoil more answers than it mends.
    """
    best, stops = seen.alone[seen.own_best], route.stops[seen.place_ids]
    gaps = abs(stops - stops[seen.own_best])
    is_favoured = (gaps == 0) | ((seen.alone > best - _TIE) & (gaps > _LAG))
    key = seen.belief + is_favoured * 0.75 * max(best + 1.5, 0)
    return seen.ranked(key, np.maximum(seen.alone, seen.together))
