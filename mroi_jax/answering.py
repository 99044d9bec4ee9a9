"""Answers a stream of described frames: each alone, or along their traverses."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from tqdm import tqdm

from mroi_jax.distributed import DIFFERENT_WORK, Job
from mroi_jax.errors import MroiError
from mroi_jax.extraction.describing import Described, one_by_one
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import traverse_of
from mroi_jax.mapfile.places import Place
from mroi_jax.mapfile.store import Store
from mroi_jax.methods.features import Features
from mroi_jax.results.matches import Answer
from mroi_jax.search.areas import Area, area_around
from mroi_jax.search.index import Index
from mroi_jax.search.rotations import best_turned, with_fewer_odds
from mroi_jax.search.table import padded
from mroi_jax.sequences.localizer import answer_in_sequence

_PLACES_SAMPLED = 64


def answer_batches(
    index: Index,
    batches: Iterable[Described],
    top_k: int,
    false_accepts: float,
    *,
    sequence: bool = False,
    rotations: int = 1,
    within: float | None = None,
) -> Iterator[Answer]:
    """With several `rotations`, each frame has features for each, and is answered at its best."""
    if within is not None:  # Each frame has an area of its own.
        batches = (Described([frame], query) for frame, query in one_by_one(batches))
    if rotations == 1:
        return _answers(index, batches, top_k, false_accepts, sequence, within)
    upright = (best_turned(index, batch, _area_of(batch, within)) for batch in batches)
    found = _answers(index, upright, top_k, false_accepts / rotations, sequence, within)
    return with_fewer_odds(found, rotations)


def _area_of(batch: Described, within: float | None) -> Area | None:
    return area_around(batch.frames[0].position, within)


def _answers(
    index: Index,
    batches: Iterable[Described],
    top_k: int,
    false_accepts: float,
    sequence: bool,
    within: float | None,
) -> Iterator[Answer]:
    if sequence or index.recipe.method.ranks_sequences:
        for _, run in itertools.groupby(one_by_one(batches), lambda pair: _route_of(pair[0])):
            named, described = itertools.tee(run)
            areas = None
            if within is not None:
                named, placed = itertools.tee(named)
                areas = (area_around(frame.position, within) for frame, _ in placed)
            queries = (query for _, query in described)
            answers = answer_in_sequence(index, queries, top_k, false_accepts, areas)
            yield from zip((frame.name for frame, _ in named), answers, strict=True)
    else:
        for batch in batches:
            real, area = len(batch.frames), _area_of(batch, within)
            found = index.answer(batch.features, top_k, false_accepts, real, area)
            yield from zip((frame.name for frame in batch.frames), found, strict=True)


def answer_at_once(
    answer: Callable[[Iterable[Described]], Iterator[Answer]],
    described: Iterable[tuple[Frame, Features | None]],
    *,
    sequence: bool,
) -> Iterator[Answer]:
    """Answers each frame before it takes the next. One without features gets no matches."""
    waiting: list[Described] = []
    # A sequence remembers its frames, so one run answers them all. It takes one for each answer.
    along_route = answer(iter(waiting.pop, None))
    for frame, features in described:
        if features is None:
            yield frame.name, []
        elif sequence:
            waiting.append(Described([frame], features))
            yield next(along_route)
        else:
            yield from answer([Described([frame], features)])


def describe_places(store: Store, *, progress: bool) -> Iterator[Described]:
    """A map's own places as queries, from their stored codes."""
    length, removals = store.method.batch_size(), store.removals()
    frames = list(map(_as_frame, store.each_place(with_positions=False)))
    starts = range(0, len(frames), length)
    for start in tqdm(
        starts, unit=" batches", disable=None if progress and len(starts) > 1 else True
    ):
        batch = frames[start : start + length]
        features = store.features(padded(start + np.arange(len(batch)), length))
        if store.removals() != removals:
            raise MroiError(f"{store.path} lost places while they were the queries; ask again")
        yield Described(batch, features)


def require_same_map(job: Job, store: Store) -> None:
    """Refuses a job in which a process has a stale copy of the map, or another map."""

    def sample() -> str:
        count = store.count()
        labels = store.labels(range(count - 1, -1, -max(count // _PLACES_SAMPLED, 1)))
        facts = count, [(label.name, label.position) for label in labels]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    while job.has_several_processes and not job.all_agree(ours := sample()):
        if job.minimum(ours == sample()):  # Else a write came between the processes' reads.
            raise MroiError(DIFFERENT_WORK)


def _as_frame(place: Place) -> Frame:
    """A frame without pixels. It names its traverse's first folder, so that a route stays whole."""
    folders = place.source.folders if place.source else ()
    return Frame(place.name, "", number=place.frame, folder=folders[0] if folders else None)


def _route_of(frame: Frame) -> object:
    """Equal for the frames of one route. An image that has no order is a route by itself."""
    return frame.name if frame.number is None else (frame.folder, traverse_of(frame.name))
