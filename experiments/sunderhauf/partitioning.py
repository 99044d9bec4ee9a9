"""Figure 10: search with and without semantic partitioning.

python -m experiments.sunderhauf.partitioning [--recipe NAME] [--layer fc7]

The classifier is trained on every second photo of --scenes. The map holds the others and a route.
Queries are those photos shifted and darkened, and the route's second traverse.
"""

import contextlib
import dataclasses
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

import mroi_jax as mroi
from experiments import common, routes, runner
from experiments.synthetic import open_synthetic_map
from mroi_jax.evaluation.truth.base import Verdict
from mroi_jax.evaluation.truth.choosing import choose_ground_truth
from mroi_jax.mapfile.schema import record_dtype
from mroi_jax.search.index import Index
from mroi_jax.sources.listing import list_frames

_SCENES = flags.DEFINE_string("scenes", None, "Folders named by class; by default, --data's.")
_LAYER = flags.DEFINE_string(
    "layer", None, "The classifier's; by default pool5, or DINOv2's block8."
)
_THRESHOLDS = flags.DEFINE_list("thresholds", "0.03,0.1,0.3", "The values of θ to try.")
_PLACES = flags.DEFINE_integer("places", 100_000, "In the synthetic map that is timed.")
flags.set_default(common.RECIPE, "lsh-conv3")

SHIFT = 0.1  # Of the width.
BRIGHTNESS = 0.5
_MOST_BYTES = 2 * 10**9


def split_scenes(folder: Path) -> None:
    """Fills `train`, `scenes` for the map, and `views` of the latter under the same names."""
    files = list_frames(_SCENES.value or Path(common.DATA.value, "scenes"))
    for name, members in itertools.groupby(files, lambda file: file.name.split("/")[1]):
        for part in ("train", "scenes", "views"):
            (folder / part / name).mkdir(parents=True)
        for number, file in enumerate(list(members)[: 8 if runner.QUICK.value else None]):
            assert file.path is not None
            if number % 2:
                (folder / "train" / name / f"{number}.jpg").symlink_to(file.path)
                continue
            (folder / "scenes" / name / f"{number}.jpg").symlink_to(file.path)
            pixels = np.asarray(Image.open(file.path).convert("RGB"))
            view = pixels[:, round(SHIFT * pixels.shape[1]) :] * BRIGHTNESS
            Image.fromarray(view.astype(np.uint8)).save(folder / "views" / name / f"{number}.jpg")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """Recall@1 in percent and the mean comparisons a query, for the views and for the route."""

    scene_recall: float
    scene_comparisons: float
    route_recall: float
    route_comparisons: float
    route_curve: mroi.Curve


def measure(extractor: mroi.Extractor, folder: Path, pair: routes.Pair) -> Outcome:
    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(pair.places)
        truth = choose_ground_truth(queries=pair.queries, places=places.places(), **pair.rule)
        places.add(folder / "scenes")
        answers = list(places.query(folder / "views"))
        found = [best.place == name.replace("views", "scenes", 1) for name, (best,) in answers]
        compared = places.comparisons
        route = list(places.query(pair.queries, top_k=2))
        route_compared = places.comparisons - compared
    right = [
        not best.place.startswith("scenes/") and truth.judge(name, best.place) is Verdict.RIGHT
        for name, (best, *_) in route
    ]
    first, second = np.array([[x[0].score, x[-1].score] for _, x in route]).T
    return Outcome(
        100 * float(np.mean(found)),
        compared / len(answers),
        100 * float(np.mean(right)),
        route_compared / len(route),
        mroi.ratio_test(best_scores=first, second_scores=second, is_right=right),
    )


def time_search(extractor: mroi.Extractor, folder: Path) -> None:
    """Both maps hold the same codes: the scenes', repeated with some bits changed."""
    recipe = extractor.recipe
    features, queries = (common.describe_source(extractor, folder / x) for x in ("scenes", "views"))
    count = runner.unless_quick(_PLACES, 2000)
    count = min(count, _MOST_BYTES // record_dtype(recipe.method).itemsize)
    rows = np.linspace(0, queries.images - 1, 32).astype(int)

    def search_all(index: Index, queries: mroi.Features) -> None:
        for row in rows:
            index.rank(queries[row : row + 1], top_k=1)

    with contextlib.closing(
        open_synthetic_map(folder / "big", extractor, features, count)
    ) as store:
        whole = dataclasses.replace(queries, scenes=None)
        calls = {
            "Everything": functools.partial(search_all, Index(store), whole),
            "Partitioned": functools.partial(search_all, Index(store), queries),
        }
        times = common.time_in_turns(calls, turns=1 if runner.QUICK.value else 9, per=len(rows))
    runner.table(
        ["Search", "ms a query", "Times as fast"],
        [[name, time, times["Everything"].median / time.median] for name, time in times.items()],
        f"Wall time of the search among {count:,} synthetic places, at θ = 0.1",
    )


def main() -> None:
    name, (pair, *others) = common.RECIPE.value, routes.pairs(default=common.GARDENS_PAIRS[1:2])
    if others:
        raise mroi.MroiError("this experiment runs on one route; give one --map and one --queries")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        split_scenes(folder)
        trained = mroi.train_scene_classifier(
            folder / "classifier",
            folder / "train",
            name,
            layer=_LAYER.value,
            weights=common.weights_for(name),
        )
        runner.say(
            f"{name}, with a classifier on {trained.classifier.layer}: "
            f"{trained.accuracy:.1%} right in cross-validation."
        )
        load = functools.partial(common.load, name, scene_classifier=trained.classifier)
        extractors = {"Everything": common.load(name)}
        for threshold in runner.unless_quick(_THRESHOLDS, ["0.1"]):
            extractors[f"θ = {threshold}"] = load(scene_threshold=float(threshold))
        extractors["θ = 0.1, top class"] = load(scene_search="top")
        outcomes = {label: measure(x, folder, pair) for label, x in extractors.items()}
        report(outcomes, pair)
        time_search(load(), folder)


def report(outcomes: dict[str, Outcome], pair: routes.Pair) -> None:
    plain = outcomes["Everything"]
    rows = []
    drawn, (axes,) = runner.figure()
    for label, x in outcomes.items():
        fewer = plain.scene_comparisons / x.scene_comparisons
        is_met = fewer >= 4 and plain.scene_recall - x.scene_recall <= 2
        route = [x.route_recall, plain.route_comparisons / x.route_comparisons]
        target = None if x is plain else runner.verdict(is_met)
        rows.append([label, x.scene_recall, fewer, target, *route, x.route_curve.best_f1])
        routes.draw_curve(axes, x.route_curve, label, pair.name)
    header = ["Scenes: Recall@1", "Times fewer comparisons", "4 times, for at most 2 points"]
    runner.table(["Search", *header, "Route: Recall@1", "Times fewer", "Best F1"], rows, pair.name)
    runner.save(drawn)


if __name__ == "__main__":
    runner.run(
        main,
        obeys=lambda: [
            *routes.obeyed(),
            *common.recipe_flags(),
            *[common.DATA] * (not _SCENES.value),
        ],
    )
