"""The one index behind every query of a map file: a shortlist, its candidates, and their scores."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np

from mroi_jax.distributed import Job
from mroi_jax.extraction.batching import joined
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.kernels.sharding import device_count, on_every_device
from mroi_jax.mapfile.route import Route
from mroi_jax.mapfile.store import Store
from mroi_jax.methods.features import Features
from mroi_jax.networks.scenes import classes_to_search
from mroi_jax.programs import kept_jit
from mroi_jax.results.matches import Match
from mroi_jax.search.acceptance import REFUSALS, Ranked, decide, order_by_score
from mroi_jax.search.areas import Area, Points, only_among
from mroi_jax.search.chance import FEWEST_PLACES, Chance, chance_in_map, places_to_measure
from mroi_jax.search.device_map import DeviceMap
from mroi_jax.search.ranking import rank_candidates
from mroi_jax.search.shortlist import Shortlist, merged_shortlist, shortlist_length
from mroi_jax.search.table import Layout, Table, capacity_for, load_block, padded

Result = TypeVar("Result")

_ALONE = Job()
_rank_candidates = kept_jit(rank_candidates, static_argnames=("recipe", "mesh"))


@dataclasses.dataclass
class _Loaded:
    """All that is kept by place id. It takes in new places, but a removal gives ids to others."""

    removals: int
    tables: dict[int | None, Table] = dataclasses.field(default_factory=dict)  # By class of scene.
    route: Route = dataclasses.field(default_factory=functools.partial(Route.of_one_walk, 0))
    points: Points | None = None
    chance: tuple[int, Chance] | None = None  # With the number of places that it was measured on.


class Index:
    """Searches a map while other programs may edit it. It loads what it needs on first use.

    Args:
        hidden: How many of the newest places are left out.
        is_one_walk: The places are one camera's frames, so none counts as isolated.

    Attributes:
        comparisons: How many times a query has been compared with a place in the first stage.
        expected_queries: How many have come or been announced, which decides what is worth loading.
    """

    def __init__(
        self, store: Store, job: Job = _ALONE, hidden: int = 0, *, is_one_walk: bool = False
    ) -> None:
        self.store, self.job, self.recipe = store, job, store.header.recipe
        self.comparisons = 0
        self.expected_queries = 0.0
        self._method, self._hidden, self._is_one_walk = store.method, hidden, is_one_walk
        self._loaded = _Loaded(store.removals())

    @property
    def removals(self) -> int:
        """The map's count of removals when the index last looked."""
        return self._loaded.removals

    def answer(
        self,
        queries: Features,
        top_k: int,
        false_accepts: float,
        real: int = 1,
        area: Area | None = None,
    ) -> list[list[Match]]:
        """The matches of the first `real` queries. The others are padding."""

        def search() -> list[list[Match]]:
            ranked = self.rank(queries, top_k, real, area)
            return self.matches(ranked, top_k, false_accepts, real)

        return self.retry_on_removal(search)

    def rank(
        self, queries: Features, top_k: int, real: int = 1, area: Area | None = None
    ) -> Ranked:
        """At least `top_k` places for each query, on the host. An `area` is for a single query."""
        count = self.job.minimum(self.store.count())
        length = shortlist_length(self._method, min(top_k, max(count, 1)))
        queries = self.job.shareable(queries)
        near, chance = self.places_in(area), self.chance(count)
        shortlist = self.shortlist(queries, length, real, near)
        if self._method.shortlist or any(x.is_rough for x in [*self._loaded.tables.values()]):
            candidates = self._table(None).landmarks(np.asarray(shortlist.place_ids))
            ranked = _rank_candidates(
                self.recipe, chance, queries, candidates, shortlist, self.job.mesh
            )
        else:  # A linear search has found the final scores already.
            scores = shortlist.closeness
            ranked = order_by_score(self._method, chance, shortlist, scores, queries.is_featureless)
        return only_among(jax.device_get(ranked), near)

    def places_in(self, area: Area | None) -> np.ndarray | None:
        """The rising ids of the places in an area, or None for the whole map."""
        if area is None:
            return None
        loaded = self._loaded
        loaded.points = loaded.points or Points(self.store)
        return loaded.points.inside(area)

    def chance(self, count: int) -> Chance:
        """How well new places match, in the map as it is with `count` places."""
        loaded, measured = self._loaded, places_to_measure(max(count - self._hidden, 0))
        known = loaded.chance
        if known is None or known[0] != measured:
            chance = jax.device_get(chance_in_map(self.recipe, measured, self.store.features))
            known = loaded.chance = measured, chance
        return known[1]

    def shortlist(
        self, queries: Features, length: int, real: int = 1, near: np.ndarray | None = None
    ) -> Shortlist:
        """Each query's nearest places, among those of its own classes if the map has classes.

        With `near`, the rivals of a single query come first, and then the nearest of those ids.
        """
        if near is not None:
            return self._shortlist_near(queries, length, near)
        if queries.scenes is None:
            return self._shortlist_together(queries, length, real)
        on_host = jax.device_get(queries)
        each = [self._shortlist_together(on_host[row : row + 1], length, 1) for row in range(real)]
        return joined(each + each[-1:] * (queries.images - real))

    def rank_with(
        self, query: Features, expected: np.ndarray, area: Area | None = None
    ) -> tuple[Ranked, np.ndarray]:
        """Ranks one query's shortlist, and as many places again from the start of `expected`.

        It also says which ranks are from the shortlist.
        """
        length, near = self._method.candidate_count, self.places_in(area)
        found = self.shortlist(self.job.shareable(query), length, near=near)
        more = self._chosen(query, expected[~np.isin(expected, found.place_ids)][:length])
        ranked = only_among(self._rank_here(query, _side_by_side(found, more)), near)
        return ranked, np.isin(ranked.place_ids[0], found.place_ids)

    def scores_of(self, query: Features, place_ids: np.ndarray) -> np.ndarray:
        """One query's scores for a few different places, by rising id."""
        ranked = self._rank_here(query, self._chosen(query, place_ids))
        found, scores = (np.asarray(field[0, : len(place_ids)]) for field in ranked[:2])
        return scores[np.argsort(found)]

    def all_scores(self, query: Features, places: int) -> np.ndarray:
        """For a method with no shortlist: one query's scores by id, or -inf where not searched."""
        row = np.full(places, -np.inf, np.float32)
        for table in self._tables_for(query):
            (scores,), place_ids = table.scores(self.job.shareable(query))
            row[place_ids[place_ids < places]] = scores[place_ids < places]
            self.comparisons += len(table)
        return row

    def matches(
        self, ranked: Ranked, top_k: int, false_accepts: float, real: int = 1
    ) -> list[list[Match]]:
        """Decides, and looks up the names of the first `top_k` places of each real query."""
        fields = (*decide(ranked, false_accepts), ranked.doubt)
        rows = zip(*(field[:real, :top_k].tolist() for field in fields), strict=True)
        answers = []
        for place_ids, scores, confidences, accepted, doubts in rows:
            labels = self.store.labels(x for x in place_ids if x != NO_PLACE)
            refusals = ["" if accepted[0] else REFUSALS[doubts[0]], *[""] * len(labels)]
            answers.append(
                [
                    Match(x.name, score, confidence, is_accepted, x.position, x.traverse, refusal)
                    for x, score, confidence, is_accepted, refusal in zip(
                        labels, scores, confidences, accepted, refusals, strict=False
                    )
                ]
            )
        return answers

    def prepare_for_walk(self, query: Features) -> None:
        """Compiles what following a camera takes, so that no later frame waits for it."""
        self.expected_queries, compared = math.inf, self.comparisons
        self.rank_with(query, np.empty(0, np.int32))
        self.scores_of(query, np.empty(0, np.int32))
        chance_in_map(self.recipe, FEWEST_PLACES, self.store.features)
        self.comparisons = compared

    def route(self) -> Route:
        """The order of the places along their traverses."""
        loaded = self._loaded
        if len(loaded.route) < self.store.count():
            loaded.route = loaded.route.grown(self.store)
        return loaded.route

    def to_device(self) -> DeviceMap:
        """A copy of the whole map. A linear search gets no spare rows, which it would score."""

        def load() -> DeviceMap:
            count, mesh = self.job.minimum(self.store.count()), self.job.mesh
            spare = -count % device_count(mesh)
            rows = capacity_for(count, mesh) if self._method.shortlist else count + spare
            block = load_block(self.store, np.arange(count), Layout(rows), mesh)
            return dataclasses.replace(block, chance=on_every_device(mesh, self.chance(count)))

        return self.retry_on_removal(load)

    def retry_on_removal(self, work: Callable[[], Result]) -> Result:
        """Repeats `work` until no place was removed before it ended, so that its ids were right.

        A lock would hold writers up for a whole search, and could leave the processes of a job
        waiting for each other.
        """
        while True:
            removals = self.removals
            try:
                result = work()
            except (IndexError, ValueError):  # Outdated ids may lie outside a route.
                if self.store.removals() == removals:
                    raise
            if self.ids_still_hold(removals):
                return result

    def ids_still_hold(self, removals: int) -> bool:
        """Whether every process finds no removal since then. If not, all drop what they loaded."""
        now = self.store.removals()
        if self.job.minimum(now == removals):
            return True
        if self.removals == removals:  # Or another thread has been here.
            self._loaded = _Loaded(now)
        return False

    def _table(self, scene: int | None) -> Table:
        tables = self._loaded.tables
        if scene not in tables:
            tables.setdefault(scene, Table(self.store, self.job, scene, self._hidden))
        return tables[scene]

    def _tables_for(self, queries: Features) -> list[Table]:
        """The refreshed tables to search: those of the query's classes, or else the whole map's."""
        scenes = []
        if queries.scenes is not None:
            threshold, only_top = self.recipe.scene_threshold, self.recipe.scene_search == "top"
            wanted = classes_to_search(np.asarray(queries.scenes), threshold, only_top=only_top)
            scenes = np.flatnonzero(wanted).tolist()
        tables = [self._table(scene) for scene in scenes]
        for table in tables:
            table.refresh()
        if filled := [table for table in tables if len(table)]:
            return filled
        whole = self._table(None)
        whole.refresh(self.expected_queries)
        return [whole]

    def _shortlist_together(self, queries: Features, length: int, real: int) -> Shortlist:
        """The shortlists of queries that all search the same tables."""
        tables = self._tables_for(queries)
        self.comparisons += real * sum(map(len, tables))
        found = [table.shortlist(queries, length) for table in tables]
        nearest = found[0] if len(found) == 1 else merged_shortlist(found, length)
        return nearest._replace(isolation=nearest.isolation * 0) if self._is_one_walk else nearest

    def _shortlist_near(self, query: Features, length: int, near: np.ndarray) -> Shortlist:
        whole = self._table(None)
        whole.refresh(self.expected_queries)
        rivals, inside, compared = whole.nearby(query, length, near)
        self.comparisons += compared
        is_new = ~np.isin(inside.place_ids, rivals.place_ids)
        inside = inside._replace(
            place_ids=np.where(is_new, inside.place_ids, NO_PLACE),
            closeness=np.where(is_new, inside.closeness, -np.inf),
        )
        return _side_by_side(rivals, inside)

    def _chosen(self, query: Features, place_ids: np.ndarray) -> Shortlist:
        """A shortlist of given places, which have no part in the background."""
        length, place_ids = self._method.candidate_count, np.sort(place_ids).astype(np.int32)
        closeness = np.zeros((1, length), np.float32)
        if query.global_code is not None:
            codes = self.store.global_codes(place_ids, length)
            differences = np.bitwise_count(codes ^ np.asarray(query.global_code))
            closeness -= differences[:, : self._method.code_parts[0]].sum(axis=1)
        is_distinct, isolation = np.zeros((1, length), bool), np.zeros((1, length), np.float32)
        return Shortlist(padded(place_ids, length)[None], closeness, is_distinct, isolation)

    def _rank_here(self, query: Features, shortlist: Shortlist) -> Ranked:
        """Ranks a shortlist in this process alone, since another may have chosen other places."""
        candidates = self.store.landmarks(np.asarray(shortlist.place_ids))
        chance = self.chance(self.store.count())
        ranked = _rank_candidates(self.recipe, chance, query, candidates, shortlist, None)
        return jax.device_get(ranked)


def _side_by_side(first: Shortlist, second: Shortlist) -> Shortlist:
    return Shortlist(*map(np.hstack, zip(first, second, strict=True)))
