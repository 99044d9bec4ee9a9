"""Turns the features of queries into matches."""

import itertools
from collections.abc import Iterable, Iterator

import jax

from mroi_jax.extraction.features import Features
from mroi_jax.formats.results import Match
from mroi_jax.formats.sources import ImageFile
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapping.describing import Described
from mroi_jax.mapping.ranking import Ranking, ranking_length
from mroi_jax.mapping.route import Route
from mroi_jax.mapping.search import Search
from mroi_jax.mapping.seqslam import seqslam_rankings
from mroi_jax.mapping.store import Store

Answer = tuple[str, list[Match]]


class Answerer:
    """Answers each query on its own, or as part of its traverse if the recipe is SeqSLAM."""

    def __init__(self, store: Store, search: Search) -> None:
        self._store, self._search, self._recipe = store, search, store.header.recipe

    def one(self, query: Features, top_k: int) -> list[Match]:
        if self._recipe.seqslam_frames:
            return next(self._seqslam(Route.of(self._store), [query], top_k))
        return self._matches(self._search.rank(query, self._length(top_k)), 0, top_k)

    def files(self, batches: Iterable[Described], top_k: int) -> Iterator[Answer]:
        if self._recipe.seqslam_frames:
            route = Route.of(self._store)
            for _, run in itertools.groupby(_one_by_one(batches), lambda x: _traverse(x[0])):
                named, described = itertools.tee(run)
                answers = self._seqslam(route, (query for _, query in described), top_k)
                yield from zip((file.name for file, _ in named), answers, strict=True)
            return
        for batch, features in batches:
            ranking = self._search.rank(features, self._length(top_k), len(batch))
            for row, (file, _) in enumerate(batch):
                yield file.name, self._matches(ranking, row, top_k)

    def _seqslam(
        self, route: Route, queries: Iterable[Features], top_k: int
    ) -> Iterator[list[Match]]:
        rows = (self._search.scores(query, len(route)) for query in queries)
        for ranking in seqslam_rankings(self._recipe, route, rows, self._length(top_k)):
            yield self._matches(ranking, 0, top_k)

    def _length(self, top_k: int) -> int:
        return ranking_length(self._recipe, min(top_k, max(self._store.count(), 1)))

    def _matches(self, ranking: Ranking, row: int, top_k: int) -> list[Match]:
        place_ids, scores, confidence, accepted = (x[row, :top_k].tolist() for x in ranking)
        labels = self._store.labels(place_id for place_id in place_ids if place_id != NO_PLACE)
        return [
            Match(name, scores[rank], confidence[rank], accepted[rank], position)
            for rank, (name, position) in enumerate(labels)
        ]


def _one_by_one(batches: Iterable[Described]) -> Iterator[tuple[ImageFile, Features]]:
    for batch, features in batches:
        on_host = jax.device_get(features)
        yield from ((file, on_host[row : row + 1]) for row, (file, _) in enumerate(batch))


def _traverse(file: ImageFile) -> object:
    """Equal for the frames of one route. An image that has no order is a route by itself."""
    return file.name if file.frame is None else file.traverse
