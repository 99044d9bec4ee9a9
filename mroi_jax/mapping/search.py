"""Searches a map file: the shelves that a query needs, then the landmarks of what they found."""

import functools

import jax
import numpy as np

from mroi_jax.extraction.batching import joined
from mroi_jax.extraction.features import Features
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapping.partitions import classes_to_search
from mroi_jax.mapping.ranking import Ranking, rank_candidates, rank_scored
from mroi_jax.mapping.shelves import CodeShelf, LandmarkShelf, Shelf
from mroi_jax.mapping.store import Store


class Search:
    """Loads each shelf when a query first needs it.

    Attributes:
        comparisons: How many times a query has been compared with a place on a shelf.
    """

    def __init__(self, store: Store) -> None:
        self.comparisons = 0
        self._store = store
        self._recipe = store.header.recipe
        kind = CodeShelf if self._recipe.shortlist else LandmarkShelf
        self._shelf = functools.cache(functools.partial(kind, store))

    def rank(self, queries: Features, length: int, real: int = 1) -> Ranking:
        """The best `length` places, on the host. Queries after the first `real` are padding."""
        closeness, place_ids = self._nearest(queries, length, real)
        if not self._recipe.shortlist:
            return jax.device_get(rank_scored(self._recipe, closeness, place_ids))
        candidates = self._store.landmarks(place_ids)
        return jax.device_get(
            rank_candidates(self._recipe, queries, candidates, -closeness, place_ids)
        )

    def scores(self, query: Features, places: int) -> np.ndarray:
        """For a recipe with no shortlist: one query's scores by id, -inf where not searched."""
        row = np.full(places, -np.inf, np.float32)
        for shelf in self._shelves_for(query):
            assert isinstance(shelf, LandmarkShelf)
            (scores,), place_ids = shelf.scores(query)
            row[place_ids[place_ids < places]] = scores[place_ids < places]
            self.comparisons += len(shelf)
        return row

    def _nearest(self, queries: Features, length: int, real: int) -> tuple[np.ndarray, np.ndarray]:
        if queries.scenes is None:
            found = self._shelf(None).nearest(queries, length)
            self.comparisons += real * len(self._shelf(None))
            return found
        on_host = jax.device_get(queries)
        each = [self._nearest_of_its_kind(on_host[row : row + 1], length) for row in range(real)]
        return joined(each + each[-1:] * (queries.images - real))

    def _shelves_for(self, query: Features) -> list[Shelf]:
        scenes = []
        if query.scenes is not None:
            wanted = np.flatnonzero(classes_to_search(self._recipe, np.asarray(query.scenes)))
            scenes = [scene for scene in wanted.tolist() if self._store.has_scene(scene)]
        return [self._shelf(scene) for scene in scenes] or [self._shelf(None)]

    def _nearest_of_its_kind(self, query: Features, length: int) -> tuple[np.ndarray, np.ndarray]:
        shelves = self._shelves_for(query)
        found = [shelf.nearest(query, length) for shelf in shelves]
        self.comparisons += sum(map(len, shelves))
        closeness, place_ids = (
            np.concatenate(part, axis=None) for part in zip(*found, strict=True)
        )
        place_ids, first = np.unique(place_ids, return_index=True)  # A place may be on several.
        best = np.argsort(-closeness[first], kind="stable")[:length]
        spare = (0, length - len(best))
        return (
            np.pad(closeness[first][best], spare, constant_values=-np.inf)[None],
            np.pad(place_ids[best], spare, constant_values=NO_PLACE)[None],
        )
