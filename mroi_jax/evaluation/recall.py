"""Recall@N, from the rank of each query's first right place."""

import numpy as np
from numpy.typing import ArrayLike

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.checks import checked_numbers
from mroi_jax.evaluation.intervals import Estimate, block_bootstrap, widened_to_wilson


def recall_at(first_right_ranks: ArrayLike, n: int, *, seed: int = 0) -> Estimate:
    """The share of queries with a right place among their first `n`, from 0 to 1.

    Ranks start at 1, and are `inf` where no right place was found. Give the queries in the order
    of the route, which the interval relies on.
    """
    ranks = checked_numbers("first_right_ranks", first_right_ranks)
    if min(n, ranks.min()) < 1:
        raise MroiError("a rank or n is below 1; count ranks from 1, and give a miss the rank inf")
    is_found = (ranks <= n) & np.isfinite(ranks)
    (share,) = block_bootstrap(
        lambda counts: [counts[is_found].sum() / len(ranks)], len(ranks), seed=seed
    )
    return widened_to_wilson(share, len(ranks))
