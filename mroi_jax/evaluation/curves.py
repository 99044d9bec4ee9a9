"""Sweeps a threshold over decisions, and sums up the precision-recall curve that results."""

import dataclasses

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.intervals import Estimate, block_bootstrap

FIGURES = (
    "auc",
    "average_precision",
    "best_f1",
    "recall_at_full_precision",
    "precision_at_full_recall",
)


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """A point for each threshold, from the highest down, after the start (recall 0, precision 1).

    Attributes:
        definition: What was swept and what recall divides by, in words.
        thresholds: A decision is accepted at a score of at least this.
    """

    definition: str
    thresholds: np.ndarray = dataclasses.field(repr=False)
    precision: np.ndarray = dataclasses.field(repr=False)
    recall: np.ndarray = dataclasses.field(repr=False)
    _sweep: "Sweep" = dataclasses.field(repr=False)

    @property
    def auc(self) -> float:
        """The area under the curve, by trapezoids."""
        return float(np.trapezoid(self.precision, self.recall))

    @property
    def average_precision(self) -> float:
        """The area under the curve, by steps."""
        return float((self.precision[1:] * np.diff(self.recall)).sum())

    @property
    def best_f1(self) -> float:
        return float(_share(2 * self.precision * self.recall, self.precision + self.recall).max())

    @property
    def recall_at_full_precision(self) -> float:
        """The highest recall before the first wrong decision."""
        return float(self.recall[self.precision == 1].max())

    @property
    def precision_at_full_recall(self) -> float:
        """With every decision accepted, as in Hou et al. 2017."""
        return float(self.precision[-1]) if self.recall[-1] else 0.0

    def estimates(self, *, seed: int = 0) -> dict[str, Estimate]:
        """The five figures by name, with intervals. The queries must be in the route's order."""

        def figures(counts: np.ndarray) -> list[float]:
            resampled = self._sweep.curve(counts)
            return [getattr(resampled, name) for name in FIGURES]

        estimates = block_bootstrap(figures, self._sweep.queries, seed=seed)
        return dict(zip(FIGURES, estimates, strict=True))


class Sweep:
    """Decisions in the order of their scores, from which any resample's curve is quick to draw.

    Args:
        definition: For the curve to carry.
        scores: A row of decisions for each query. Those at -inf are never accepted.
        is_right: Of the same shape.
        to_find: What each query adds to recall's denominator. None makes that the right decisions
            accepted plus all decisions rejected.
        steps: That many evenly spaced thresholds, in place of every distinct score.
    """

    def __init__(
        self,
        definition: str,
        scores: np.ndarray,
        is_right: np.ndarray,
        to_find: np.ndarray | None,
        steps: int | None = None,
    ) -> None:
        if steps is not None and steps < 2:
            raise MroiError(f"steps is {steps}; pass 2 or more, or None for every distinct score")
        if np.isposinf(scores).any():
            raise MroiError("a score is +inf; pass finite scores, or -inf for no answer")
        self.queries, decisions_each = scores.shape
        self._definition = definition
        self._to_find = to_find
        order = np.argsort(-scores, axis=None)[: np.isfinite(scores).sum()]
        self._owners = order // decisions_each
        self._is_right = is_right.ravel()[order]
        falling = scores.ravel()[order].astype(float)
        levels = np.unique(falling)[::-1]
        if steps and len(levels):
            levels = np.linspace(levels[0], levels[-1], steps)
        self._thresholds = np.append(np.inf, levels)
        self._accepted = np.searchsorted(-falling, -self._thresholds, side="right")

    def curve(self, counts: np.ndarray | None = None) -> Curve:
        """The curve with each query counted `counts` times, or once."""
        counts = np.ones(self.queries, int) if counts is None else counts
        weights = counts[self._owners]
        accepted = np.append(0, weights.cumsum())[self._accepted]
        right = np.append(0, (weights * self._is_right).cumsum())[self._accepted]
        rejected = counts.sum() - accepted
        to_find = right + rejected if self._to_find is None else counts @ self._to_find
        precision = np.where(accepted > 0, _share(right, accepted), 1.0)
        return Curve(self._definition, self._thresholds, precision, _share(right, to_find), self)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)
