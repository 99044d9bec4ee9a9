"""Judges any method by its scores for every pair of a query and a place."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.checks import checked_flags, checked_numbers
from mroi_jax.evaluation.curves import Curve, Sweep
from mroi_jax.evaluation.intervals import Estimate
from mroi_jax.evaluation.precision_recall import Definition, precision_recall, ratio_test
from mroi_jax.evaluation.recall import recall_at


class ScoreMatrix:
    """Scores with their ground truth, all of one shape. Ties go to the place of lower index.

    Args:
        rows: What a row is. VPR_Tutorial's `S`, `GThard` and `GTsoft` have "places".
        scores: Higher is more alike. A place at -inf is never retrieved.
        right: The pairs that show the same place.
        ignored: Pairs that count neither way and take no rank, unless they are right.

    Attributes:
        first_right_ranks: For each query, from 1, or `inf` if it has none.
        has_positive: Whether each query has a right place.
    """

    def __init__(
        self,
        *,
        rows: Literal["queries", "places"],
        scores: ArrayLike,
        right: ArrayLike,
        ignored: ArrayLike | None = None,
    ) -> None:
        if rows not in ("queries", "places"):
            raise MroiError(f"rows is {rows!r}; say whether they are 'queries' or 'places'")
        given = checked_numbers("scores", scores, axes=2)
        is_right = checked_flags("right", right, given.shape)
        is_ignored = np.zeros_like(is_right)
        if ignored is not None:
            is_ignored = checked_flags("ignored", ignored, given.shape) & ~is_right
        if rows == "places":
            given, is_right, is_ignored = given.T, is_right.T, is_ignored.T
        self._scores, self._right, self._ignored = given, is_right, is_ignored
        self.has_positive = is_right.any(axis=1)
        # A row at a time, so that a large matrix is never copied.
        summaries = np.array(list(map(_summary, given, is_right, is_ignored)))
        self.first_right_ranks, self._best, self._second = summaries.T

    def recall_at(self, n: int, *, only_with_positive: bool = False, seed: int = 0) -> Estimate:
        """Recall@N. Queries without a positive are misses, unless they are left out."""
        if only_with_positive and not self.has_positive.any():
            raise MroiError("no query has a right place; check the ground truth")
        ranks = self.first_right_ranks
        return recall_at(ranks[self.has_positive] if only_with_positive else ranks, n, seed=seed)

    def precision_recall(
        self, definition: Definition = "positives", *, steps: int | None = None
    ) -> Curve:
        """The curve of each query's best match."""
        is_right = self.first_right_ranks == 1
        return precision_recall(
            self._best, is_right, definition=definition, has_positive=self.has_positive, steps=steps
        )

    def ratio_test(self) -> Curve:
        """The curve of best over second-best distance, where a distance is 1 - score."""
        is_right = self.first_right_ranks == 1
        return ratio_test(best_scores=self._best, second_scores=self._second, is_right=is_right)

    def multi_match(self, *, steps: int | None = None) -> Curve:
        """VPR_Tutorial's curve, on which every pair is a decision. It uses `steps=100`.

        As there, ignored pairs get the lowest score, so they are wrong at the last threshold only.
        """
        is_scored = self._scores > -np.inf
        lowest = self._scores.min(where=is_scored, initial=self._scores.max())
        scores = np.where(self._ignored & is_scored, lowest, self._scores)
        words = "every pair is a decision; recall divides by the right pairs (VPR_Tutorial)"
        return Sweep(words, scores, self._right, self._right.sum(axis=1), steps).curve()


def _summary(scores: np.ndarray, right: np.ndarray, ignored: np.ndarray) -> tuple[float, ...]:
    """One query's rank of its first right place, best score and second-best score."""
    scores = np.where(ignored, -np.inf, scores)
    second, best = np.partition(np.append(scores, -np.inf), -2)[-2:]
    first = np.where(right, scores, -np.inf).argmax()
    if not right[first] or scores[first] == -np.inf:
        return np.inf, best, second
    ahead = (scores > scores[first]).sum() + (scores[:first] == scores[first]).sum()
    return ahead + 1, best, second
