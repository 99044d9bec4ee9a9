"""The precision-recall curves of each query's best match, under the field's three definitions."""

import dataclasses
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.checks import checked_flags, checked_numbers
from mroi_jax.evaluation.curves import Curve, Sweep

Definition = Literal["positives", "right_matches", "rejections"]

# What recall divides the right accepted matches by.
_DENOMINATORS: dict[Definition, str] = {
    "positives": "the queries with a right place in the map (VPR_Tutorial, RTAB-Map)",
    "right_matches": "the queries whose best match is right (VPR-Bench, Hou 2017)",
    "rejections": "the right accepted matches plus all rejected queries (Sünderhauf 2015)",
}
_HIGHEST_SCORE = 1.01  # In bfloat16, a cosine can round to above 1.


def precision_recall(
    scores: ArrayLike,
    is_right: ArrayLike,
    *,
    definition: Definition = "positives",
    has_positive: ArrayLike | None = None,
    steps: int | None = None,
) -> Curve:
    """Sweeps a threshold over each query's best match. Equal scores enter together.

    Args:
        scores: Higher is surer, and -inf means that the query got no answer.
        is_right: Whether each best match is right.
        definition: What recall divides by: the queries that have "positives", the
            "right_matches", or the right accepted matches plus all "rejections".
        has_positive: Whether the map holds a right place for each query. By default it does.
        steps: That many evenly spaced thresholds, in place of every distinct score.
    """
    if definition not in _DENOMINATORS:
        raise MroiError(f"unknown definition {definition!r}; use one of {', '.join(_DENOMINATORS)}")
    best = checked_numbers("scores", scores)
    right = checked_flags("is_right", is_right, best.shape)
    positive = np.ones_like(right)
    if has_positive is not None:
        positive = checked_flags("has_positive", has_positive, best.shape)
    if (right & ~positive).any():
        raise MroiError("a query without a positive has a right match; check has_positive")
    to_find = {"positives": positive, "right_matches": right, "rejections": None}[definition]
    words = f"recall divides by {_DENOMINATORS[definition]}"
    return Sweep(words, best[:, None], right[:, None], to_find, steps).curve()


def ratio_test(*, best_scores: ArrayLike, second_scores: ArrayLike, is_right: ArrayLike) -> Curve:
    """Sünderhauf 2015's curve. It sweeps best distance / second-best distance, lowest first.

    A distance is 1 - score, and the curve's thresholds are 1 - ratio. A score of -inf means no such
    place. A best match that has no second, or ties with it at distance 0, has the ratio 1.
    """
    best = checked_numbers("best_scores", best_scores).astype(float)
    second = checked_numbers("second_scores", second_scores, shape=best.shape).astype(float)
    if best.max() > _HIGHEST_SCORE:
        raise MroiError(f"a score of {best.max():g} has no distance; pass scores of 1 - distance")
    if (second > best).any():
        raise MroiError("a second score is above its best score; check their order")
    nearest, next_nearest = np.maximum(1 - best, 0), 1 - second
    has_rival = np.isfinite(second) & (next_nearest > 0)
    ratios = np.divide(nearest, next_nearest, out=np.ones_like(best), where=has_rival)
    sureness = np.where(np.isfinite(best), 1 - ratios, -np.inf)
    curve = precision_recall(sureness, is_right, definition="rejections")
    swept = "sweeps best / second-best distance, where distance = 1 - score"
    return dataclasses.replace(curve, definition=f"{swept}; {curve.definition}")
