"""Whether two methods differ on the same queries by more than chance would make them."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from mroi_jax.evaluation.intervals import Estimate, block_bootstrap, block_length


@dataclasses.dataclass(frozen=True)
class PairedTest:
    """One method against a baseline.

    Attributes:
        difference: Its share of right answers less the baseline's, from -1 to 1.
        wins: How many queries only it gets right.
        losses: How many only the baseline gets right.
        p_value: How often two equally good methods would differ this much, in either direction.
    """

    difference: Estimate
    wins: int
    losses: int
    p_value: float


def paired_test(is_right: ArrayLike, baseline_is_right: ArrayLike) -> PairedTest:
    """Compares two methods' verdicts on the same queries, which are in the order of the route."""
    gains = np.asarray(is_right, int) - np.asarray(baseline_is_right, int)
    queries = len(gains)
    (difference,) = block_bootstrap(lambda counts: [counts @ gains / queries], queries)
    runs = np.add.reduceat(gains, np.arange(0, queries, block_length(queries)))
    return PairedTest(difference, int((gains > 0).sum()), int((gains < 0).sum()), _p_value(runs))


def describe_test(queries: int) -> str:
    """The test, in words."""
    return (
        "two-sided, from an exact permutation test that swaps the two methods' verdicts in runs "
        f"of {block_length(queries)} queries"
    )


def _p_value(gains_of_runs: np.ndarray) -> float:
    """If the methods are equally good, each run's gain is as likely to have the other sign."""
    sizes = abs(gains_of_runs)
    chances = np.ones(1)  # By the sum of the sizes of those runs that get a plus.
    for size in sizes:
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    totals = 2 * np.arange(len(chances)) - sizes.sum()
    return min(float(chances[abs(totals) >= abs(gains_of_runs.sum())].sum()), 1.0)
