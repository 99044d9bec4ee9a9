"""Searches a map file: the shelves that a query needs, then the landmarks of what they found."""

import functools

import jax
import numpy as np
from jax.sharding import Mesh

from mroi_jax.extraction.batching import joined
from mroi_jax.extraction.features import Features
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapping.partitions import classes_to_search
from mroi_jax.mapping.processes import least_of
from mroi_jax.mapping.ranking import Ranking, decide, rank_candidates
from mroi_jax.mapping.shelves import CodeShelf, LandmarkShelf, Shelf, padded, scans_in_int8
from mroi_jax.mapping.shortlist import Shortlist, shortlist_length
from mroi_jax.mapping.store import Store
from mroi_jax.programs import kept_jit

_rank_candidates = kept_jit(rank_candidates, static_argnames=("recipe",))


class Search:
    """Loads each shelf when a query first needs it.

    Args:
        hidden: How many of the newest places are left out.
        mesh: The devices that share the global codes.

    Attributes:
        comparisons: How many times a query has been compared with a place on a shelf.
    """

    def __init__(self, store: Store, hidden: int = 0, mesh: Mesh | None = None) -> None:
        self.comparisons = 0
        self._store, self._mesh = store, mesh
        self._recipe = store.header.recipe
        kind = CodeShelf if self._recipe.shortlist else LandmarkShelf
        self._shelf = functools.cache(functools.partial(kind, store, hidden=hidden, mesh=mesh))

    def rank(self, queries: Features, top_k: int, least: float, real: int = 1) -> Ranking:
        """At least `top_k` places, on the host. Queries after the first `real` are padding."""
        count = least_of(self._mesh, self._store.count())
        length = shortlist_length(self._recipe, min(top_k, max(count, 1)))
        shortlist = self._nearest(queries, length, real)
        if self._recipe.shortlist or scans_in_int8(self._recipe, count):
            return self._rank(queries, shortlist, least)
        return jax.device_get(decide(self._recipe, shortlist, shortlist.closeness, least))

    def rank_with(self, query: Features, expected: np.ndarray) -> tuple[Ranking, np.ndarray]:
        """Ranks one query's shortlist, and as many again from the start of `expected`.

        It also says which ranks are from the shortlist.
        """
        length = shortlist_length(self._recipe)
        found = self._nearest(query, length, real=1)
        more = self._chosen(query, expected[~np.isin(expected, found.place_ids)][:length])
        both = Shortlist(*map(np.hstack, zip(found, more, strict=True)))
        ranking = self._rank(query, both, np.inf)
        return ranking, np.isin(ranking.place_ids[0], found.place_ids)

    def scores_of(self, query: Features, place_ids: np.ndarray) -> np.ndarray:
        """One query's scores for a few places, in falling order."""
        ranking = self._rank(query, self._chosen(query, place_ids), np.inf)
        return np.asarray(ranking.scores[0, : len(place_ids)])

    def scores(self, query: Features, places: int) -> np.ndarray:
        """For a recipe with no shortlist: one query's scores by id, -inf where not searched."""
        row = np.full(places, -np.inf, np.float32)
        for shelf in self._shelves_for(query):
            assert isinstance(shelf, LandmarkShelf)
            (scores,), place_ids = shelf.scores(query)
            row[place_ids[place_ids < places]] = scores[place_ids < places]
            self.comparisons += len(shelf)
        return row

    def _chosen(self, query: Features, place_ids: np.ndarray) -> Shortlist:
        """A shortlist of given places, which have no part in the background."""
        length, place_ids = shortlist_length(self._recipe), np.sort(place_ids).astype(np.int32)
        closeness = np.zeros((1, length), np.float32)
        if query.global_code is not None:
            codes = self._store.global_codes(place_ids, length)
            closeness -= np.bitwise_count(codes ^ np.asarray(query.global_code)).sum(axis=1)
        return Shortlist(padded(place_ids, length)[None], closeness, np.zeros((1, length), bool))

    def _rank(self, queries: Features, shortlist: Shortlist, least: float) -> Ranking:
        candidates = self._store.landmarks(np.asarray(shortlist.place_ids))
        return jax.device_get(_rank_candidates(self._recipe, queries, candidates, shortlist, least))

    def _nearest(self, queries: Features, length: int, real: int) -> Shortlist:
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
            wanted = classes_to_search(self._recipe, np.asarray(query.scenes))
            scenes = np.flatnonzero(wanted).tolist()
        filled = [shelf for shelf in map(self._shelf, scenes) if shelf.refreshed_size()]
        return filled or [self._shelf(None)]

    def _nearest_of_its_kind(self, query: Features, length: int) -> Shortlist:
        shelves = self._shelves_for(query)
        found = [shelf.nearest(query, length) for shelf in shelves]
        self.comparisons += sum(map(len, shelves))
        if len(found) == 1:
            return found[0]
        place_ids, closeness, is_distinct = (np.hstack(x)[0] for x in zip(*found, strict=True))
        order = np.lexsort((place_ids, -closeness))
        again = order[1:][np.diff(place_ids[order]) == 0]  # A place may be on several shelves.
        place_ids[again], closeness[again], is_distinct[again] = NO_PLACE, -np.inf, False
        best = np.lexsort((place_ids, -closeness))[None, :length]
        return Shortlist(place_ids[best], closeness[best], is_distinct[best])
