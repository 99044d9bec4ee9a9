"""Hou 2017's Figures 1 and 3 and Tables 2 to 4, on any two traverses with numbered frames.

python -m experiments.hou_accuracy --map day_right --queries night_right --tolerance 2

It writes the precision-recall curves, and pictures of matched landmarks, to --output.
"""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import flags
from matplotlib.figure import Figure
from PIL import Image

import mroi_jax as mroi
from experiments import common
from mroi_jax.evaluation.pictures import draw_match
from mroi_jax.formats.images import read_picture
from mroi_jax.formats.sources import list_images

_MAP = flags.DEFINE_string("map", None, "The folder of known places.", required=True)
_QUERIES = flags.DEFINE_string("queries", None, "The folder of queries.", required=True)
_TOLERANCE = flags.DEFINE_integer("tolerance", 2, "In frame numbers.")
_METHODS = flags.DEFINE_list("methods", "mroi,fast-rcnn,crops", "Recipes, less the network.")
_OUTPUT = flags.DEFINE_string("output", "results", "The folder for the figures.")

PAIRS_SHOWN = 3


def localize(extractor: mroi.Extractor) -> Sequence[mroi.Outcome]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mroi.PlaceMap.create(Path(folder, "map.mroi"), extractor) as places,
    ):
        places.add(_MAP.value, progress=True)
        result = mroi.evaluate(places, _QUERIES.value, tolerance=_TOLERANCE.value, progress=True)
    return result.outcomes


def hous_curve(outcomes: Sequence[mroi.Outcome]) -> mroi.Curve:
    """The paper sweeps the score, where `mroi eval` sweeps the confidence."""
    scores = [x.best.score if x.best else -np.inf for x in outcomes]
    is_right = [x.verdict is mroi.Verdict.RIGHT for x in outcomes]
    return mroi.precision_recall(scores, is_right, definition="right_matches")


def draw_landmarks(extractor: mroi.Extractor, outcomes: Sequence[mroi.Outcome], path: Path) -> None:
    """Right matches from evenly spaced parts of the route, not the best ones."""
    paths = [
        {file.name: file.path for file in list_images(flag.value)} for flag in (_QUERIES, _MAP)
    ]
    right = [(x.query, x.best.place) for x in outcomes if x.best and x.first_right_rank == 1]
    rows = []
    for query_name, place_name in right[:: max(len(right) // PAIRS_SHOWN, 1)][:PAIRS_SHOWN]:
        files = (paths[0][query_name], paths[1][place_name])
        query, place = (
            read_picture(file, extractor.recipe.image_size).pixels_rgb for file in files
        )
        rows.append(draw_match(extractor, query, place, f"{query_name} | {place_name}"))
    if rows:
        Image.fromarray(np.vstack(rows)).save(path)


def draw_curves(curves: dict[str, mroi.Curve], path: Path) -> None:
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(curve.recall, curve.precision, "--" if name.endswith("vggm") else "-", label=name)
    title = f"{Path(_MAP.value).name} / {Path(_QUERIES.value).name}, ±{_TOLERANCE.value} frames"
    axes.set(xlabel="Recall (of the right best matches)", ylabel="Precision", xlim=(0, 1))
    axes.set_title(title, parse_math=False)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=150)


def measures(curve: mroi.Curve) -> np.ndarray:
    figures = curve.precision_at_full_recall, curve.recall_at_full_precision
    return 100 * np.array([*figures, curve.average_precision])


def main() -> None:
    output = Path(_OUTPUT.value)
    output.mkdir(parents=True, exist_ok=True)
    curves = {}
    rows = []
    for network in common.NETWORKS.value:
        for method in _METHODS.value:
            name = f"{method}-{network}"
            extractor = common.load(name)
            outcomes = localize(extractor)
            curves[name] = hous_curve(outcomes)
            draw_landmarks(extractor, outcomes, output / f"landmarks_{name}.png")
            rows.append([name, *(f"{x:.1f}" for x in measures(curves[name]))])
        for first, second in itertools.combinations(_METHODS.value, 2):
            gap = measures(curves[f"{first}-{network}"]) - measures(curves[f"{second}-{network}"])
            rows.append([f"{first} minus {second}", *(f"{x:+.1f}" for x in gap)])
    draw_curves(curves, output / "precision_recall.png")
    header = ["Recipe", "Precision at 100% recall", "Recall at 100% precision", "AP"]
    common.print_table(header, rows)


if __name__ == "__main__":
    common.run(main)
