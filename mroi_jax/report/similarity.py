"""A picture of the queries-by-places scores, whose size is bounded however many there are."""

from collections.abc import Sequence

import numpy as np

from mroi_jax.results.matches import Match

MATCHES_SHOWN = 20  # Within every preset's shortlist, so asking for them changes no answer.
MOST_BINS = 250  # A side. Finer ones would be thinner than a pixel of the plot.


class Similarity:
    """The best score in each bin of queries and places, among each query's top matches.

    Attributes:
        scores: By bin of queries, then of places. NaN where no match fell.
        most_matches: The most that any query has added.
    """

    def __init__(self, queries: int, places_in_order: Sequence[str]) -> None:
        self.queries, self.places = queries, len(places_in_order)
        self.scores = np.full((min(queries, MOST_BINS), min(self.places, MOST_BINS)), np.nan)
        self.most_matches = 0
        self._columns = {
            place: stop * self.scores.shape[1] // self.places
            for stop, place in enumerate(places_in_order)
        }

    @property
    def is_binned(self) -> bool:
        return max(self.queries, self.places) > MOST_BINS

    def add(self, query_number: int, matches: Sequence[Match]) -> None:
        row = self.scores[query_number * len(self.scores) // self.queries]
        shown = matches[:MATCHES_SHOWN]
        self.most_matches = max(self.most_matches, len(shown))
        for match in shown:
            # Another program may have added the place since the run began.
            if (column := self._columns.get(match.place)) is not None:
                row[column] = np.fmax(row[column], match.score)
