"""Turns the features of queries into matches: one at a time, or along their traverses."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from mroi_jax.errors import MroiError
from mroi_jax.extraction.batching import encode
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.names import traverse_of
from mroi_jax.formats.results import Match
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapping.describing import Described, one_by_one
from mroi_jax.mapping.following import Follower
from mroi_jax.mapping.processes import least_of, spans_processes
from mroi_jax.mapping.ranking import Ranking, accept_best, localize_frames, rank_places
from mroi_jax.mapping.resident import Resident
from mroi_jax.mapping.route import Route
from mroi_jax.mapping.search import Search
from mroi_jax.mapping.seqslam import seqslam_rankings
from mroi_jax.mapping.shortlist import shortlist_length
from mroi_jax.mapping.store import Store

Answer = tuple[str, list[Match]]
Result = TypeVar("Result")


class View:
    """All that is kept of a map by place id. It takes in new places, but a removal voids it."""

    def __init__(self, store: Store, mesh: Mesh | None) -> None:
        self.removals = store.removals()
        self.search, self.resident = Search(store, mesh=mesh), Resident(store, mesh)
        self._store, self._route = store, Route.of_one_walk(0)

    def route(self) -> Route:
        if len(self._route) < self._store.count():
            self._route = self._route.grown(self._store)
        return self._route


class Answerer:
    """`least` is the confidence from which a best match is accepted."""

    def __init__(self, store: Store, mesh: Mesh | None = None) -> None:
        self._store, self._recipe, self._mesh = store, store.header.recipe, mesh
        self._view = View(store, mesh)

    @property
    def comparisons(self) -> int:
        return self._view.search.comparisons

    def steadily(self, work: Callable[[View], Result]) -> Result:
        """Repeats `work` until no place was removed before it ended, so that its ids were right.

        A lock in its place would hold writers up for a whole search, and could leave the processes
        of a mesh waiting for each other.
        """
        while True:
            view = self._view
            try:
                result = work(view)
            except (IndexError, ValueError):  # Void ids may lie outside a route.
                if self._store.removals() == view.removals:
                    raise
            if self._holds(view):
                return result

    def alone(
        self, extractor: Extractor, frame: np.ndarray, top_k: int, least: float
    ) -> list[Match]:
        """A resized frame goes through one program, if the map is on the extractor's devices."""

        def query() -> Features:
            return encode(extractor, [frame], alone=True)

        def answer(view: View) -> list[Match]:
            ranking = None
            if not spans_processes(self._mesh):
                localize = functools.partial(localize_frames, extractor, images_rgb=frame[None])
                ranking = _on_devices(view, localize, top_k, least, real=1)
            if ranking is None:
                return self._answer(query(), top_k, least, 1, view)[0]
            return matches_of(self._store, ranking, 0, top_k)

        if self._recipe.seqslam_frames:
            return next(self.in_sequence([query()], top_k, least))
        self._view.resident.expect(math.inf)  # More frames will follow.
        return self.steadily(answer)

    def each_alone(
        self, batches: Iterable[Described], top_k: int, least: float, queries: int
    ) -> Iterator[Answer]:
        if self._recipe.seqslam_frames:  # It has no answer for a frame alone.
            yield from self.by_traverse(batches, top_k, least)
            return
        self._view.resident.expect(queries)
        for batch, features in batches:
            answer = functools.partial(self._answer, features, top_k, least, len(batch))
            yield from zip((file.name for file, _ in batch), self.steadily(answer), strict=True)

    def by_traverse(
        self, batches: Iterable[Described], top_k: int, least: float
    ) -> Iterator[Answer]:
        for _, run in itertools.groupby(one_by_one(batches), lambda pair: _traverse(pair[0])):
            named, described = itertools.tee(run)
            answers = self.in_sequence((query for _, query in described), top_k, least)
            yield from zip((file.name for file, _ in named), answers, strict=True)

    def check_route(self) -> None:
        """Refuses a map that has no route to follow."""
        if self._recipe.seqslam_frames:
            raise MroiError("seqslam has sequences of its own, in `query`; leave out --sequence")
        route = self.steadily(View.route)
        if len(route) < 2 or route.traverses[-1] == len(route):
            raise MroiError(
                "a sequence needs a map of frames in order; build it from a video or a folder "
                "without @utm@ names, or leave out --sequence"
            )

    def follower(self, least: float) -> Callable[[Features, int], list[Match]]:
        """Takes each next frame of one camera, and `top_k`. A removal makes it start afresh."""
        follower_in = functools.lru_cache(1)(lambda view: Follower(self._recipe, view.search))

        def follow(query: Features, top_k: int, view: View) -> list[Match]:
            shortlist_length(self._recipe, top_k)  # Refuses a top_k under 1.
            route = view.route()
            if not least_of(self._mesh, len(route)):
                return []
            ranking = follower_in(view).rank(route, self._for_the_mesh(query), least)
            return matches_of(self._store, ranking, 0, top_k)

        return lambda query, top_k: self.steadily(functools.partial(follow, query, top_k))

    def in_sequence(
        self, queries: Iterable[Features], top_k: int, least: float
    ) -> Iterator[list[Match]]:
        if self._recipe.seqslam_frames:
            return self._by_seqslam(queries, top_k, least)
        return map(self.follower(least), queries, itertools.repeat(top_k))

    def _by_seqslam(
        self, queries: Iterable[Features], top_k: int, least: float
    ) -> Iterator[list[Match]]:
        """After a removal, it starts again from the first frame that has no answer yet."""
        while True:
            view, route = self.steadily(lambda view: (view, view.route()))
            ahead, queries = itertools.tee(queries)
            length = shortlist_length(self._recipe, min(top_k, max(len(route), 1)))
            rows = map(view.search.scores, ahead, itertools.repeat(len(route)))
            for ranking in seqslam_rankings(self._recipe, route, rows, length, least):
                matches = matches_of(self._store, ranking, 0, top_k)
                if not self._holds(view):
                    break
                next(queries)
                yield matches
            else:
                return

    def _answer(
        self, queries: Features, top_k: int, least: float, real: int, view: View
    ) -> list[list[Match]]:
        queries = self._for_the_mesh(queries)
        rank = functools.partial(rank_places, self._recipe, queries=queries)
        ranking = _on_devices(view, rank, top_k, least, real)
        if ranking is None:
            ranking = view.search.rank(queries, top_k, least, real)
        return [matches_of(self._store, ranking, row, top_k) for row in range(real)]

    def _holds(self, view: View) -> bool:
        """Whether every process finds its view still valid. If not, all take a new one."""
        if least_of(self._mesh, self._store.removals() == view.removals):
            return True
        if self._view is view:  # Or another thread has been here.
            self._view = View(self._store, self._mesh)
            self._view.search.comparisons = view.search.comparisons
            self._view.resident.expect(view.resident.expected)
        return False

    def _for_the_mesh(self, queries: Features) -> Features:
        """A program that spans processes cannot take arrays that are tied to the devices of one."""
        return jax.device_get(queries) if spans_processes(self._mesh) else queries


def _on_devices(
    view: View, rank: Callable[..., Ranking], top_k: int, least: float, real: int
) -> Ranking | None:
    """What `rank` makes of the whole map, or None if it is not kept on the devices."""
    with view.resident.current() as places:
        if places is None:
            return None
        ranking = jax.device_get(rank(places=places, top_k=min(top_k, places.landmarks.images)))
    view.search.comparisons += real * len(view.resident)
    # Decided here, so that another rate of false accepts compiles nothing.
    return ranking._replace(accepted=accept_best(ranking.scores, ranking.confidence, least))


def matches_of(store: Store, ranking: Ranking, row: int, top_k: int) -> list[Match]:
    place_ids, scores, confidence, accepted = (field[row, :top_k].tolist() for field in ranking)
    labels = store.labels(place_id for place_id in place_ids if place_id != NO_PLACE)
    return [
        Match(name, scores[rank], confidence[rank], accepted[rank], position)
        for rank, (name, position) in enumerate(labels)
    ]


def _traverse(file: ImageFile) -> object:
    """Equal for the frames of one route. An image that has no order is a route by itself."""
    return file.name if file.frame is None else (file.traverse, traverse_of(file.name))
