"""The precision-recall curve of each query's best match, and Hou's three measures of it."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike


@dataclasses.dataclass(frozen=True)
class Curve:
    """A point for each distinct score, from the highest down.

    Recall is the share of the right best matches that reach the score, so it ends at 1, as in
    Hou et al. 2017.
    """

    precision: np.ndarray
    recall: np.ndarray

    @property
    def precision_at_full_recall(self) -> float:
        """With every query answered."""
        return float(self.precision[-1])

    @property
    def recall_at_full_precision(self) -> float:
        return float(self.recall[self.precision == 1].max(initial=0))

    @property
    def average_precision(self) -> float:
        return float(self.precision @ np.diff(self.recall, prepend=0))


def precision_recall(scores: ArrayLike, is_right: ArrayLike) -> Curve:
    """Sweeps a threshold over the best matches' scores. Equal scores enter together."""
    _, group = np.unique(-np.asarray(scores, float), return_inverse=True)
    answered = np.bincount(group).cumsum()
    right = np.bincount(group, weights=np.asarray(is_right, float)).cumsum()
    return Curve(precision=right / answered, recall=right / max(right[-1], 1))
