"""The paper's published F1 figures, by the names of a pair's folders, and tables beside them."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np

import mroi_jax as mroi
from experiments import routes, runner

LAYERS = ("pool1", "pool2", "conv3", "conv4", "conv5", "fc6", "fc7")

Figures = Mapping[frozenset[str], Mapping[str, float]]


def _figures(columns: Sequence[str], rows: Mapping[str, Sequence[float]]) -> Figures:
    return {frozenset(pair.split()): dict(zip(columns, x, strict=True)) for pair, x in rows.items()}


TABLE_III = _figures(
    (*LAYERS, "seqslam"),
    {
        "spring winter": (0.54, 0.63, 0.75, 0.70, 0.50, 0.09, 0.06, 0.80),
        "summer winter": (0.49, 0.51, 0.61, 0.55, 0.34, 0.07, 0.04, 0.64),
        "fall winter": (0.52, 0.60, 0.66, 0.60, 0.38, 0.07, 0.05, 0.63),
        "spring summer": (0.75, 0.89, 0.93, 0.91, 0.83, 0.49, 0.32, 0.86),
        "spring fall": (0.78, 0.90, 0.93, 0.92, 0.84, 0.53, 0.35, 0.88),
        "day_left day_right": (0.61, 0.88, 0.89, 0.88, 0.91, 0.96, 0.96, 0.44),
        "day_right night_right": (0.66, 0.89, 0.94, 0.93, 0.92, 0.82, 0.73, 0.44),
        "day_left night_right": (0.32, 0.64, 0.68, 0.66, 0.65, 0.65, 0.56, 0.21),
    },
)
TABLE_VI = _figures(
    ("alexnet", "places205", "hybrid"),
    {
        "spring winter": (0.68, 0.71, 0.71),
        "day_left day_right": (0.85, 0.82, 0.84),
        "day_right night_right": (0.85, 0.84, 0.87),
        "day_left night_right": (0.48, 0.46, 0.44),
    },
)


def figure_for(figures: Figures, pair: routes.Pair, column: str) -> float | None:
    names = frozenset(PurePosixPath(name).stem for name in pair.name.split(" / "))
    return figures.get(names, {}).get(column)


def layers_of(weights: str, wanted: Sequence[str]) -> list[str]:
    """The layers given, or else those of the paper's that the weights have."""
    if wanted:
        return list(wanted)
    present = {layer.blob for layer in mroi.load_caffe_model(weights).graph}
    if missing := [layer for layer in LAYERS if layer not in present]:
        runner.say(f"These weights lack {', '.join(missing)}.")
    return [layer for layer in LAYERS if layer in present][: 2 if runner.QUICK.value else None]


def compare(
    pairs: Sequence[routes.Pair], curves: Mapping[str, Sequence[mroi.Curve]], figures: Figures
) -> None:
    """Tabulates each method's best F1 on each pair beside the paper's, and plots the curves."""
    drawn, plots = runner.figure(columns=len(pairs))
    rows = []
    for method, by_pair in curves.items():
        f1s = [curve.best_f1 for curve in by_pair]
        cells: list[object] = [method]
        for pair, curve, axes in zip(pairs, by_pair, plots, strict=True):
            cells += [curve.best_f1, figure_for(figures, pair, method)]
            routes.draw_curve(axes, curve, method, pair.name)
        rows.append([*cells, float(np.mean(f1s)), min(f1s)])
    header = [name for pair in pairs for name in (pair.name, "Paper")]
    title = f"Best F1 by the ratio test, with {pairs[0].rule_in_words}"
    runner.table(["", *header, "Mean", "Worst"], rows, title)
    runner.save(drawn)
