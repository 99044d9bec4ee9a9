"""Recall@N, and how often accepted answers are right."""

import dataclasses
from collections.abc import Iterable

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.ground_truth import FrameTolerance
from mroi_jax.formats.batches import OnUnreadable
from mroi_jax.formats.results import Match
from mroi_jax.formats.sources import Source, list_images
from mroi_jax.mapping.place_map import PlaceMap

RECALL_RANKS = (1, 5, 10, 20)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The outcome of a set of queries.

    Attributes:
        rule: What counted as right.
        queries: How many were answered.
        unmapped_queries: How many of them have no right place in the map. They count as misses.
        recall_percent: For each N, the share of all queries with a right place in the first N.
        accepted_right: The best matches that were accepted and right.
        accepted_wrong: The best matches that were accepted but wrong.
    """

    rule: str
    queries: int
    unmapped_queries: int
    recall_percent: dict[int, float]
    accepted_right: int
    accepted_wrong: int


def evaluate(answers: Iterable[tuple[str, list[Match]]], truth: FrameTolerance) -> Evaluation:
    """Scores answers as they stream in. Each needs its best `max(RECALL_RANKS)` matches."""
    queries = unmapped = accepted_right = accepted_wrong = 0
    found = dict.fromkeys(RECALL_RANKS, 0)
    for query, matches in answers:
        right = [truth.is_right(query, match.place) for match in matches]
        queries += 1
        unmapped += not truth.has_right_place(query)
        for rank in found:
            found[rank] += any(right[:rank])
        if matches and matches[0].accepted:
            accepted_right += right[0]
            accepted_wrong += not right[0]
    if not queries:
        raise MroiError("no query could be read, so there is nothing to evaluate; check the source")
    recall = {rank: 100 * count / queries for rank, count in found.items()}
    return Evaluation(truth.rule, queries, unmapped, recall, accepted_right, accepted_wrong)


def evaluate_by_frame(
    places: PlaceMap,
    source: Source,
    tolerance: int,
    *,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> Evaluation:
    """Localizes a source's images, and judges them by the frame numbers in the names."""
    queries = [image.name for image in list_images(source)]
    truth = FrameTolerance(queries, [place.name for place in places.places()], tolerance)
    top_k = max(RECALL_RANKS)
    answers = places.query(source, top_k, on_unreadable=on_unreadable, progress=progress)
    return evaluate(answers, truth)
