"""Turns the features of queries into matches: one at a time, or along their traverses."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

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
from mroi_jax.mapping.processes import spans_processes
from mroi_jax.mapping.ranking import Ranking, accept_best, localize_frames, rank_places
from mroi_jax.mapping.resident import Resident
from mroi_jax.mapping.route import Route
from mroi_jax.mapping.search import Search
from mroi_jax.mapping.seqslam import seqslam_rankings
from mroi_jax.mapping.shortlist import shortlist_length
from mroi_jax.mapping.store import Store

Answer = tuple[str, list[Match]]


class Answerer:
    """`least` is the confidence from which a best match is accepted."""

    def __init__(self, store: Store, mesh: Mesh | None = None) -> None:
        self.search = Search(store, mesh=mesh)
        self._resident, self._mesh = Resident(store, mesh), mesh
        self._store, self._recipe = store, store.header.recipe
        self._route = Route.of_one_walk(0)

    def alone(
        self, extractor: Extractor, frame: np.ndarray, top_k: int, least: float
    ) -> list[Match]:
        """A resized frame goes through one program, if the map is on the extractor's devices."""
        self._resident.expect(math.inf)  # More frames will follow.
        ranking = None
        if not spans_processes(self._mesh):
            localize = functools.partial(localize_frames, extractor, images_rgb=frame[None])
            ranking = self._on_devices(localize, top_k, least, real=1)
        if ranking is None:
            query = encode(extractor, [frame], alone=True)
            if self._recipe.seqslam_frames:
                return next(self.in_sequence([query], top_k, least))
            ranking = self._rank(query, top_k, least, real=1)
        return matches_of(self._store, ranking, 0, top_k)

    def each_alone(
        self, batches: Iterable[Described], top_k: int, least: float, queries: int
    ) -> Iterator[Answer]:
        if self._recipe.seqslam_frames:  # It has no answer for a frame alone.
            yield from self.by_traverse(batches, top_k, least)
            return
        self._resident.expect(queries)
        for batch, features in batches:
            ranking = self._rank(features, top_k, least, real=len(batch))
            for row, (file, _) in enumerate(batch):
                yield file.name, matches_of(self._store, ranking, row, top_k)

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
        route = self.route()
        if len(route) < 2 or route.traverses[-1] == len(route):
            raise MroiError(
                "a sequence needs a map of frames in order; build it from a video or a folder "
                "without @utm@ names, or leave out --sequence"
            )

    def follow(self, follower: Follower, query: Features, top_k: int, least: float) -> list[Match]:
        shortlist_length(self._recipe, top_k)  # Refuses a top_k under 1.
        return matches_of(
            self._store, follower.rank(self.route(), self._for_the_mesh(query), least), 0, top_k
        )

    def route(self) -> Route:
        if len(self._route) != self._store.count():
            self._route = self._route.grown(self._store)
        return self._route

    def in_sequence(
        self, queries: Iterable[Features], top_k: int, least: float
    ) -> Iterator[list[Match]]:
        if not self._recipe.seqslam_frames:
            follower = Follower(self._recipe, self.search)
            return (self.follow(follower, query, top_k, least) for query in queries)
        route = self.route()
        length = shortlist_length(self._recipe, min(top_k, max(len(route), 1)))
        rows = (self.search.scores(query, len(route)) for query in queries)
        rankings = seqslam_rankings(self._recipe, route, rows, length, least)
        return (matches_of(self._store, ranking, 0, top_k) for ranking in rankings)

    def _rank(self, queries: Features, top_k: int, least: float, real: int) -> Ranking:
        queries = self._for_the_mesh(queries)
        rank = functools.partial(rank_places, self._recipe, queries=queries)
        ranking = self._on_devices(rank, top_k, least, real)
        return self.search.rank(queries, top_k, least, real) if ranking is None else ranking

    def _for_the_mesh(self, queries: Features) -> Features:
        """A program that spans processes cannot take arrays that are tied to the devices of one."""
        return jax.device_get(queries) if spans_processes(self._mesh) else queries

    def _on_devices(
        self, rank: Callable[..., Ranking], top_k: int, least: float, real: int
    ) -> Ranking | None:
        """What `rank` makes of the whole map, or None if it is not kept on the devices."""
        with self._resident.current() as places:
            if places is None:
                return None
            ranking = jax.device_get(rank(places=places, top_k=min(top_k, places.landmarks.images)))
        self.search.comparisons += real * len(self._resident)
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
