"""Follows a camera along a map, frame by frame."""

from typing import NamedTuple

import numpy as np

from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapping.novelty import Novelty
from mroi_jax.mapping.ranking import Ranking, accept_best
from mroi_jax.mapping.route import Route
from mroi_jax.mapping.route_filter import RouteFilter
from mroi_jax.mapping.search import Search

# Added to the log10 of the odds, this gives a confidence: few new places reach odds of 20 to 1.
_ODDS_TO_CONFIDENCE = 0.7
_TIE = 0.1  # Confidences closer than this do not choose between two places,
_LAG = 6  # if those are further apart than the filter may lag.


class Evidence(NamedTuple):
    """A frame's candidates, by falling score.

    Attributes:
        alone: Each one's confidence from this frame.
        belief: The log10 of its probability, given the frames before too.
        together: The confidence that follows from all of them.
        own_best: The index of the answer that the frame would get by itself.
    """

    place_ids: np.ndarray
    scores: np.ndarray
    alone: np.ndarray
    belief: np.ndarray
    together: np.ndarray
    own_best: int

    def ranked(self, key: np.ndarray, confidence: np.ndarray, least: float) -> Ranking:
        order = np.argsort(-key, kind="stable")[None]
        # A blank frame shows nothing, however well it is placed.
        confidence = np.where(self.scores > 0, confidence, self.alone)
        accepted = accept_best(self.scores[order], confidence[order], least)
        return Ranking(self.place_ids[order], self.scores[order], confidence[order], accepted)


class Follower:
    """Scores each frame against its shortlist and the places where the camera is expected."""

    def __init__(self, recipe: Recipe, search: Search) -> None:
        self._search = search
        self._filter = RouteFilter()
        self.novelty = Novelty(recipe)

    def observe(self, route: Route, query: Features, novelty: float) -> Evidence:
        ranking, is_shortlisted = self._search.rank_with(query, self._filter.expected(route))
        found = np.asarray(ranking.place_ids[0])
        kept = (found != NO_PLACE) & (found < len(route))  # Another program may have added places.
        place_ids, scores, alone = (np.asarray(field[0])[kept] for field in ranking[:3])
        is_blank = scores.max() <= 0
        belief, odds = self._filter.update(route, place_ids, None if is_blank else alone, novelty)
        own_best = int(is_shortlisted[kept].argmax())
        return Evidence(place_ids, scores, alone, belief, odds + _ODDS_TO_CONFIDENCE, own_best)

    def rank(self, route: Route, query: Features, least: float) -> Ranking:
        """The frame's own best place stands, unless the sequence is much the surer.

        Where the pace is uneven, the filter's lag would else spoil more answers than it mends.
        """
        evidence = self.observe(route, query, self.novelty(query))
        best, stops = evidence.alone[evidence.own_best], route.stops[evidence.place_ids]
        gaps = abs(stops - stops[evidence.own_best])
        is_favoured = (gaps == 0) | ((evidence.alone > best - _TIE) & (gaps > _LAG))
        key = evidence.belief + is_favoured * 0.75 * max(best + 1.5, 0)
        return evidence.ranked(key, np.maximum(evidence.alone, evidence.together), least)
