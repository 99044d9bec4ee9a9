"""Chooses the answers to show as pictures, the worst first, and draws them."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from mroi_jax.evaluation.pictures import draw_match
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.mapfile.places import Place
from mroi_jax.report.answers import Answer, Fate, by_fate
from mroi_jax.report.photos import place_photos, query_photos

# These keep the page to a few megabytes.
MOST_FAILURES = 10  # Of each kind.
MOST_SUCCESSES = 5


@dataclasses.dataclass(frozen=True)
class Group:
    """The answers that are shown under one heading, out of `total` that belong there."""

    title: str
    order: str
    shown: Sequence[Answer]
    total: int


@dataclasses.dataclass(frozen=True)
class Pair:
    """The RGB pictures of one answer. One that cannot be shown is None."""

    query: np.ndarray | None
    best: np.ndarray | None
    missed: np.ndarray | None


def choose_groups(answers: Sequence[Answer]) -> list[Group]:
    falling = sorted(answers, key=lambda answer: -answer.best.confidence)
    groups = _by_verdict(falling) if answers and answers[0].outcome else _by_confidence(falling)
    return [group for group in groups if group.shown]


def _by_verdict(falling: list[Answer]) -> list[Group]:
    fates = by_fate(falling)
    rejected = fates[Fate.WRONG_REJECTED]
    # To reject a query that has no right place is no failure, so those must not crowd out others.
    failures = {
        "Wrong, yet accepted": fates[Fate.WRONG_ACCEPTED],
        "Wrong, and rejected": [answer for answer in rejected if answer.missed_place],
    }
    right = [answer for answer in falling if not answer.is_wrong]
    unmapped = [answer for answer in rejected if not answer.missed_place]
    return [
        *(_first(title, answers, MOST_FAILURES) for title, answers in failures.items()),
        _first("Not in the map, and rejected", unmapped, MOST_SUCCESSES),
        Group("Right", "spread from the most confident to the least", _spread(right), len(right)),
    ]


def _first(title: str, falling: list[Answer], count: int) -> Group:
    return Group(title, "the most confident first", falling[:count], len(falling))


def _spread(answers: list[Answer]) -> list[Answer]:
    count = min(len(answers), MOST_SUCCESSES)
    return [answers[index] for index in np.linspace(0, len(answers) - 1, count, dtype=int)]


def _by_confidence(falling: list[Answer]) -> list[Group]:
    most = falling[: min(MOST_SUCCESSES, len(falling) // 2)]
    least = falling[len(most) :][::-1][:MOST_FAILURES]
    return [
        Group("Least confident", "the least first", least, len(falling)),
        Group("Most confident", "the most first", most, len(falling)),
    ]


def draw_pairs(
    extractor: Extractor, answers: Sequence[Answer], places: Mapping[str, Place]
) -> dict[int, Pair]:
    """By each answer's number. Landmarks are boxed wherever both images can be shown."""
    names = {name for answer in answers for name in (answer.best.place, answer.missed_place)}
    of_places = place_photos([places[name] for name in names if name and name in places])
    of_queries = query_photos([answer.query for answer in answers])
    pairs = {}
    for answer in answers:
        query, best = of_queries.get(answer.query), of_places.get(answer.best.place)
        if query is not None and best is not None:
            # Cut apart again, so that each has its own caption and a phone can stack them.
            both = draw_match(extractor, query, best, "")
            query, best = both[:, : query.shape[1]], both[:, -best.shape[1] :]
        pairs[answer.number] = Pair(query, best, of_places.get(answer.missed_place or ""))
    return pairs
