"""Recall@1 of the default recipe on Gardens Point, over several projections.

python -m experiments.recall
"""

import tempfile
from pathlib import Path
from typing import Any, get_args

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common
from mroi_jax.networks.precision import Precision

_SEEDS = flags.DEFINE_integer("seeds", 5, "How many projections: seeds 0, 1, 2 and so on.")
_PRECISION: flags.FlagHolder[Any] = flags.DEFINE_enum(
    "precision", "auto", get_args(Precision), "Of products."
)

TOLERANCE = 2
TARGETS = (91, 97, 85)


def gardens_recall(extractor: mroi.Extractor) -> list[float]:
    """Recall@1 for each pair of traverses, from files to a map to answers, as users run it."""
    recalls = []
    for mapped, queries in common.GARDENS_PAIRS:
        with (
            tempfile.TemporaryDirectory() as folder,
            mroi.PlaceMap.create(Path(folder, "map.mroi"), extractor) as places,
        ):
            places.add(common.gardens(mapped))
            result = mroi.evaluate_by_frame(places, common.gardens(queries), TOLERANCE)
            recalls.append(result.recall_percent[1])
    return recalls


def main() -> None:
    by_seed = [
        gardens_recall(
            mroi.load_extractor(weights=common.WEIGHTS.value, precision=_PRECISION.value, seed=seed)
        )
        for seed in range(_SEEDS.value)
    ]
    common.print_table(
        ["Map / queries", "Mean", "Standard deviation", "By seed, from 0", "Target"],
        (
            [
                " / ".join(pair),
                f"{recalls.mean():.1f}",
                f"{recalls.std(ddof=1):.1f}" if len(recalls) > 1 else "",
                ", ".join(map(str, recalls)),
                f"{target}: {common.verdict(recalls.mean() >= target)}",
            ]
            for pair, recalls, target in zip(
                common.GARDENS_PAIRS, np.transpose(by_seed), TARGETS, strict=True
            )
        ),
    )


if __name__ == "__main__":
    common.run(main)
