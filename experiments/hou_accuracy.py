"""Hou 2017's Figures 1 and 3 and Tables 2 to 4: curves, and pictures of matched landmarks.

python -m experiments.hou_accuracy [--map FOLDER --queries FOLDER ...]
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

import mroi_jax as mroi
from experiments import common, routes, runner
from mroi_jax.evaluation.pictures import draw_match

_METHODS = flags.DEFINE_list("methods", "mroi,fast-rcnn,crops", "Recipes, less the network.")
flags.set_default(routes.TOLERANCE, 2)

PAIRS_SHOWN = 3


def hous_curve(outcomes: Sequence[mroi.Outcome]) -> mroi.Curve:
    """The paper sweeps the score, where `mroi eval` sweeps the confidence."""
    scores = [x.best.score if x.best else -np.inf for x in outcomes]
    is_right = [x.verdict is mroi.Verdict.RIGHT for x in outcomes]
    return mroi.precision_recall(scores, is_right, definition="right_matches")


def draw_landmarks(
    extractor: mroi.Extractor, pair: routes.Pair, outcomes: Sequence[mroi.Outcome], path: Path
) -> None:
    """Right matches from evenly spaced parts of the route, not the best ones."""
    queries, places = ({file.name: file for file in side} for side in (pair.queries, pair.places))
    right = [(x.query, x.best.place) for x in outcomes if x.best and x.first_right_rank == 1]
    rows = []
    for query, place in right[:: max(len(right) // PAIRS_SHOWN, 1)][:PAIRS_SHOWN]:
        frames = common.read_frames([queries[query], places[place]], extractor.recipe.image_size)
        rows.append(draw_match(extractor, frames[0], frames[1], f"{query} | {place}"))
    if rows:
        Image.fromarray(np.vstack(rows)).save(path)


def measures(curve: mroi.Curve) -> np.ndarray:
    figures = curve.precision_at_full_recall, curve.recall_at_full_precision
    return 100 * np.array([*figures, curve.average_precision])


def recipes() -> list[str]:
    return [f"{x}-{network}" for network in common.NETWORKS.value for x in _METHODS.value]


def main() -> None:
    pairs, extractors = routes.pairs(), {name: common.load(name) for name in recipes()}
    drawn, plots = runner.figure(columns=len(pairs))
    for number, (pair, axes) in enumerate(zip(pairs, plots, strict=True), start=1):
        measured = {}
        for name, result in pair.compare(extractors).items():
            picture = runner.path(f"_{number}_{name}.png")
            draw_landmarks(extractors[name], pair, result.outcomes, picture)
            curve = hous_curve(result.outcomes)
            routes.draw_curve(axes, curve, name, pair.name)
            measured[name] = measures(curve)
        rows = []
        for network in common.NETWORKS.value:
            own = {x: measured[f"{x}-{network}"] for x in _METHODS.value}
            rows += [[f"{method}-{network}", *figures] for method, figures in own.items()]
            for first, second in itertools.combinations(own, 2):
                rows.append([f"{first} minus {second}", *(own[first] - own[second])])
        header = ["Recipe", "Precision at 100% recall", "Recall at 100% precision", "AP"]
        runner.table(header, rows, f"{pair.name}, with {pair.rule_in_words}")
    runner.save(drawn)


if __name__ == "__main__":
    runner.run(
        main, obeys=lambda: [*routes.obeyed(), common.NETWORKS, *common.flags_for(*recipes())]
    )
