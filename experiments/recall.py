"""Recall@1 of a recipe on Gardens Point, over several projections.

python -m experiments.recall [--recipe NAME]
"""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.traverses import Traverses, best_places, percent_within
from mroi_jax.networks.precision import Precision

_SEEDS = flags.DEFINE_integer("seeds", 5, "How many projections: seeds 0, 1, 2 and so on.")
_PRECISION: flags.FlagHolder[Any] = flags.DEFINE_enum(
    "precision", "auto", get_args(Precision), "Of products."
)

TOLERANCE = 2
TARGETS = {
    "default": (95, 98, 90),
    "accurate": (97, 99, 93),
    "mroi-alexnet": (89, 90, 59),
    "mroi-lsh-alexnet": (93, 93, 68),
}


def gardens_recall(extractor: mroi.Extractor) -> list[float]:
    """Recall@1 for each pair of traverses. Each traverse is described once."""
    return recall_of_codes(extractor.recipe, Traverses(extractor).__getitem__)


def recall_of_codes(recipe: mroi.Recipe, codes: Callable[[str], mroi.Features]) -> list[float]:
    recalls = []
    for mapped, queries in common.GARDENS_PAIRS:
        best = best_places(recipe, codes(mapped), codes(queries)).place_ids
        recalls.append(percent_within(np.asarray(best), TOLERANCE))
    return recalls


def main() -> None:
    by_seed = [
        gardens_recall(common.load(common.RECIPE.value, precision=_PRECISION.value, seed=seed))
        for seed in range(_SEEDS.value)
    ]
    targets = TARGETS.get(common.RECIPE.value, (None,) * 3)
    runner.table(
        ["Map / queries", "Mean", "Standard deviation", "By seed, from 0", "Target"],
        (
            [
                " / ".join(pair),
                f"{recalls.mean():.1f}",
                f"{recalls.std(ddof=1):.1f}" if len(recalls) > 1 else "",
                ", ".join(map(str, recalls)),
                f"{target}: {runner.verdict(recalls.mean() >= target)}" if target else "",
            ]
            for pair, recalls, target in zip(
                common.GARDENS_PAIRS, np.transpose(by_seed), targets, strict=True
            )
        ),
    )


if __name__ == "__main__":
    runner.run(main)
