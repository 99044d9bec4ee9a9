"""What became of each query, and the figures that follow from it."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from mroi_jax.evaluation.curves import Curve
from mroi_jax.evaluation.distances import MedianError, median_errors
from mroi_jax.evaluation.intervals import Estimate
from mroi_jax.evaluation.precision_recall import precision_recall, ratio_test
from mroi_jax.evaluation.recall import recall_at
from mroi_jax.evaluation.truth.base import Verdict
from mroi_jax.results.matches import Match

RECALL_RANKS = (1, 5, 10, 20)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One query, judged. Ignored places are passed over, as if the map lacked them.

    Attributes:
        query: Its name.
        best: Its best match, or None if it got none that is not ignored.
        second_score: The score of the match after that, if there is one.
        first_right_rank: From 1, or None if no match is right.
        right_place: The first right match, or else any right place. None if the map has none.
        copy_in_map: The place that is this very image, if there is one.
        error_metres: How far its best match lies from where it was taken, if both have positions.
    """

    query: str
    best: Match | None
    second_score: float | None
    first_right_rank: int | None
    right_place: str | None
    copy_in_map: str | None = None
    error_metres: float | None = None

    @property
    def verdict(self) -> Verdict:
        """On the best match. Without one, the query makes no decision on a curve."""
        if self.best is None:
            return Verdict.IGNORED
        return Verdict.RIGHT if self.first_right_rank == 1 else Verdict.WRONG

    @property
    def accepted(self) -> bool:
        return self.best is not None and self.best.accepted


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The outcomes of a set of queries. Figures are shares from 0 to 1, unless named as percent.

    Attributes:
        rule: What counted as right.
        notes: What a reader of the figures should know.
        outcomes: One for each query, in order.
    """

    rule: str
    notes: Sequence[str]
    outcomes: Sequence[Outcome] = dataclasses.field(repr=False)

    @property
    def queries(self) -> int:
        return len(self.outcomes)

    @property
    def unmapped_queries(self) -> int:
        """The queries with no right place in the map."""
        return sum(outcome.right_place is None for outcome in self.outcomes)

    @property
    def queries_in_map(self) -> list[str]:
        """The queries that are the very images that the map was built from."""
        return [outcome.query for outcome in self.outcomes if outcome.copy_in_map]

    @property
    def accepted_right(self) -> int:
        return sum(x.accepted and x.verdict is Verdict.RIGHT for x in self.outcomes)

    @property
    def accepted_wrong(self) -> int:
        return sum(x.accepted and x.verdict is Verdict.WRONG for x in self.outcomes)

    @functools.cached_property
    def recall(self) -> dict[int, Estimate]:
        """Recall@N of all queries: one with no right place in the map is a miss."""
        return _recall(self.outcomes)

    @functools.cached_property
    def recall_with_positive(self) -> dict[int, Estimate]:
        """Recall@N of the queries with a right place in the map. Empty if there are none."""
        mapped = [outcome for outcome in self.outcomes if outcome.right_place is not None]
        return _recall(mapped) if self.unmapped_queries else self.recall

    @property
    def recall_percent(self) -> dict[int, float]:
        """`recall` as papers print it."""
        return {n: round(100 * recall.value, 10) for n, recall in self.recall.items()}

    @functools.cached_property
    def median_errors(self) -> dict[str, MedianError]:
        """Over "all" best matches, right or wrong, and over the "accepted" ones.

        A group is absent if none of its answers has an `error_metres`.
        """
        return median_errors(self.outcomes)

    @functools.cached_property
    def curves(self) -> dict[str, Curve]:
        """The curves "positives" and "right_matches", which sweep confidence, and "ratio_test"."""
        is_right = [x.verdict is Verdict.RIGHT for x in self.outcomes]
        has_positive = [x.right_place is not None for x in self.outcomes]
        confidence = [x.best.confidence if x.best else -np.inf for x in self.outcomes]
        curves: dict[str, Curve] = {}
        for name in ("positives", "right_matches"):
            curve = precision_recall(
                confidence, is_right, definition=name, has_positive=has_positive
            )
            words = f"sweeps confidence; {curve.definition}"
            curves[name] = dataclasses.replace(curve, definition=words)
        # The ratio test must not refuse a long run's answers over a score out of range or order.
        best = np.minimum([x.best.score if x.best else -np.inf for x in self.outcomes], 1)
        second = [-np.inf if x.second_score is None else x.second_score for x in self.outcomes]
        curves["ratio_test"] = ratio_test(
            best_scores=best, second_scores=np.minimum(second, best), is_right=is_right
        )
        return curves

    @functools.cached_property
    def figures(self) -> dict[str, dict[str, Estimate]]:
        """Each curve's five figures, with their intervals."""
        return {name: curve.estimates() for name, curve in self.curves.items()}


def _recall(outcomes: Sequence[Outcome]) -> dict[int, Estimate]:
    ranks = np.array([outcome.first_right_rank or np.inf for outcome in outcomes])
    return {n: recall_at(ranks, n) for n in RECALL_RANKS if outcomes}
