"""Recall@1 of a recipe over several projections.

python -m experiments.recall [--recipe NAME] [--map FOLDER --queries FOLDER ...]
"""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner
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
    name, pairs = common.RECIPE.value, routes.pairs()
    extractors = {
        f"seed {seed}": common.load(name, precision=_PRECISION.value, seed=seed)
        for seed in range(runner.unless_quick(_SEEDS, 1))
    }
    targets = dict(zip(map(" / ".join, common.GARDENS_PAIRS), TARGETS.get(name, ()), strict=False))
    rows = []
    for pair in pairs:
        recalls = np.array(
            [round(x.recall_percent[1], 1) for x in pair.compare(extractors).values()]
        )
        spread = f"{recalls.std(ddof=1):.1f}" if len(recalls) > 1 else ""
        target = None if routes.are_given() else targets.get(pair.name)
        verdict = f"{target}: {runner.verdict(recalls.mean() >= target)}" if target else ""
        rows.append(
            [pair.name, f"{recalls.mean():.1f}", spread, ", ".join(map(str, recalls)), verdict]
        )
    header = ["Map / queries", "Mean", "Standard deviation", "By seed, from 0", "Target"]
    runner.table(header, rows, f"Recall@1 of {name}, with {pairs[0].rule_in_words}")


if __name__ == "__main__":
    flags.set_default(routes.TOLERANCE, TOLERANCE)
    runner.run(main, obeys=lambda: [*routes.obeyed(), *common.recipe_flags()])
