"""Finds which way up a query is, for a camera that looks down or is mounted on its side."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.describing import Described
from mroi_jax.results.matches import Answer
from mroi_jax.search.areas import Area
from mroi_jax.search.index import Index

ROTATIONS = (1, 2, 4)


def quarter_turns(rotations: int) -> tuple[int, ...]:
    """The turns to try: upright alone, also upside down, or all four."""
    if rotations not in ROTATIONS:
        raise MroiError(f"rotations is {rotations}; give 1, 2 for a half turn, or 4")
    return tuple(range(0, 4, 4 // rotations))


def best_turned(index: Index, batch: Described, area: Area | None = None) -> Described:
    """Of each frame's features at several turns, on their second axis, those that match best."""
    features = jax.device_get(batch.features)
    turns = jax.tree.leaves(features)[0].shape[1]

    def best_scores() -> list[np.ndarray]:
        real = len(batch.frames)
        rankings = (index.rank(features[:, turn], 1, real, area) for turn in range(turns))
        return [np.asarray(ranked.scores[:, 0]) for ranked in rankings]

    best = np.argmax(index.retry_on_removal(best_scores), axis=0)
    return batch._replace(features=features[np.arange(len(best)), best])


def with_fewer_odds(answers: Iterable[Answer], rotations: int) -> Iterator[Answer]:
    """With so many tries, a new place is that many times as likely to match by chance."""
    for name, matches in answers:
        yield (
            name,
            [
                dataclasses.replace(x, confidence=max(x.confidence - math.log10(rotations), 0))
                for x in matches
            ],
        )
