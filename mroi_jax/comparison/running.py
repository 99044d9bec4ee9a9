"""Runs one method: it maps the places, answers the queries, and is timed."""

import contextlib
import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mroi_jax.adding import commit_batches
from mroi_jax.answering import answer_batches
from mroi_jax.comparison.feature_cache import FeatureCache
from mroi_jax.comparison.loading import Contender
from mroi_jax.comparison.results import MethodResult
from mroi_jax.distributed import Job
from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.evaluation.judging import Judge
from mroi_jax.extraction.batching import full_batch
from mroi_jax.extraction.describing import UPRIGHT, Described, describe_frames, on_devices
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.given import takes_descriptors
from mroi_jax.frames.frame import Frame, by_traverse, require_one_route
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.places import Place
from mroi_jax.mapfile.schema import bytes_a_place
from mroi_jax.mapfile.store import Store
from mroi_jax.results.matches import Answer
from mroi_jax.search.areas import area_around, require_positions
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.index import Index
from mroi_jax.search.rotations import quarter_turns
from mroi_jax.sources.listing import Listing
from mroi_jax.sources.reading import OnUnreadable, raise_error, report_losses

_BATCHES_A_COMMIT = 8
_BATCHES_TIMED = 2
_SECONDS_OF_TIMING, _MOST_ROUNDS = 1, 25


class Search(NamedTuple):
    """How the queries are answered. The fields are keywords of `PlaceMap.query`."""

    sequence: bool
    rotations: int
    within: float | None

    @property
    def turns(self) -> tuple[int, ...]:
        return quarter_turns(self.rotations)

    def answers(self, index: Index, batches: Iterator[Described], top_k: int) -> Iterator[Answer]:
        return answer_batches(index, batches, top_k, FALSE_ACCEPTS, **self._asdict())


@dataclasses.dataclass
class Trial:
    """The frames and the rule that all methods of a comparison share.

    Attributes:
        rule: The keywords of `choose_ground_truth` that choose it.
        cache: The folder of kept features, or None.
        unreadable_places: The names of those that a method could not read. Later methods leave
            them out, so that all are judged on the same frames.
        unreadable_queries: Likewise.
    """

    places: Listing
    queries: Listing
    rule: dict[str, Any]
    search: Search
    cache: Path | None
    timed: bool
    on_unreadable: OnUnreadable | None
    progress: bool
    unreadable_places: set[str] = dataclasses.field(default_factory=set)
    unreadable_queries: set[str] = dataclasses.field(default_factory=set)
    _reported: set[str] = dataclasses.field(default_factory=set)

    def check(self) -> str:
        """Refuses frames or a ground truth that cannot serve, and returns the rule in words."""
        area_around(None, self.search.within)
        for side, flag in ((self.places, "--map_positions"), (self.queries, "--query_positions")):
            if self.search.within and not any(frame.position for frame in side.frames):
                raise MroiError(f"--within needs positions on both sides; give {flag}")
            for traverse in by_traverse(side.frames) if self.search.sequence else ():
                require_one_route(traverse, "--sequence")
        # A cut-off video must be reported even if all its frames come from the cache.
        report_losses([*self.places.frames, *self.queries.frames], self._report)
        places = (
            Place(x.name, b"", x.folder, x.number, position=x.position, heading=x.heading)
            for x in self.places.frames
        )
        return Judge(self.queries, places, **self.rule).truth.rule

    def run(self, contender: Contender, devices: Sequence[Any] | None) -> MethodResult:
        extractor, job = on_devices(contender.extractor, Job.on(devices))
        method, is_search_only = extractor.recipe.method, takes_descriptors(extractor.recipe)
        # A method with sequences of its own always uses those.
        search = self.search._replace(sequence=self.search.sequence and not method.ranks_sequences)
        cache = FeatureCache(extractor, None if is_search_only else self.cache)
        with contextlib.closing(Store.temporary(Header.of(extractor))) as store:
            batches = self._described(cache, contender.places, UPRIGHT, self.unreadable_places)
            while some := list(itertools.islice(batches, _BATCHES_A_COMMIT)):
                commit_batches(store, some)
            if not (count := store.count()):
                raise MroiError("none of the map's images could be read; check the source")
            with contextlib.closing(store.each_place(by_traverse=True)) as known:
                judge = Judge(self.queries, known, **self.rule)
            if search.within:
                require_positions(store, contender.queries)
            index = Index(store, job)
            index.expected_queries = 0 if search.sequence else len(contender.queries)
            top_k = judge.matches_to_fetch(method, count, sequence=search.sequence)
            batches = self._described(
                cache, contender.queries, search.turns, self.unreadable_queries
            )
            answers = search.answers(index, batches, top_k)
            evaluation = judge.evaluation(answers, top_k, count, within=search.within)
            readable = [x for x in contender.queries if x.name not in self.unreadable_queries]
            seconds = _seconds_a_query(extractor, index, readable, search) if self.timed else None
        cache.trim()
        costs = bytes_a_place(method), seconds, is_search_only
        return MethodResult(evaluation, *costs, cache.reused, contender.settings)

    def _described(
        self,
        cache: FeatureCache,
        frames: Sequence[Frame],
        turns: Sequence[int],
        unreadable: set[str],
    ) -> Iterator[Described]:
        """Passes over the `unreadable` frames, and adds those that turn out to be so."""
        frames = [frame for frame in frames if frame.name not in unreadable]
        unread = {frame.name for frame in frames}
        for batch in cache.describe(frames, turns, self._report, self.progress):
            unread -= {frame.name for frame in batch.frames}
            yield batch
        unreadable |= unread

    def _report(self, error: UnreadableImageError) -> None:
        if str(error) not in self._reported:
            self._reported.add(str(error))
            (self.on_unreadable or raise_error)(error)


def _seconds_a_query(
    extractor: Extractor, index: Index, queries: Sequence[Frame], search: Search
) -> float:
    """Times the first few queries, which are read and described anew."""
    length = full_batch(extractor)
    if takes_descriptors(extractor.recipe):  # Its batches are long, and it decodes nothing.
        queries = [*queries] * -(-length // len(queries))
    # Whole batches if there are any, since padding would count as the time of real queries.
    sample = queries[: min(max(len(queries) // length, 1), _BATCHES_TIMED) * length]

    def answer() -> object:
        batches = describe_frames(
            extractor, sample, turns=search.turns, on_unreadable=lambda _: None, needs_digests=False
        )
        return list(search.answers(index, batches, 1))

    return _median_seconds(answer) / len(sample)


def _median_seconds(call: Callable[[], object]) -> float:
    call()  # This one compiles.
    spent: list[float] = []
    while sum(spent) < _SECONDS_OF_TIMING and len(spent) < _MOST_ROUNDS:
        start = time.perf_counter()
        call()
        spent.append(time.perf_counter() - start)
    return statistics.median(spent)
