"""Figure 7: F1 of each layer as two crops of the same frames move apart.

python -m experiments.sunderhauf.overlap [--source FOLDER_OR_VIDEO]

The map is the left half of each frame. The queries are that crop moved to the right.
"""

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner
from experiments.sunderhauf import paper

_SOURCE = flags.DEFINE_string(
    "source", None, "The paper took Nordland's spring; default day_right."
)
_FRAMES = flags.DEFINE_integer("frames", 5000, "How many, from the start.")
_LAYERS = flags.DEFINE_list("layers", [], "By default, all of the paper's that the weights have.")
_OVERLAPS = flags.DEFINE_list("overlaps", "98,95,90,80,70,60,50,40,30,20", "In percent.")


def f1_by_overlap(
    extractor: mroi.Extractor, frames: np.ndarray, overlaps: list[int]
) -> list[float]:
    """`frames` are twice as wide as the network's input."""
    recipe, width = extractor.recipe, extractor.recipe.image_size[1]
    places = mroi.DeviceMap.from_features(recipe, common.describe(extractor, frames[:, :, :width]))
    f1s = []
    for overlap in overlaps:
        shift = round((1 - overlap / 100) * width)
        queries = common.describe(extractor, frames[:, :, shift : shift + width])
        ranking = mroi.rank_places(recipe, places, queries, top_k=2)
        best, second = np.asarray(ranking.scores).T
        error = np.asarray(ranking.place_ids[:, 0]) - np.arange(len(frames))
        is_right = abs(error) <= routes.TOLERANCE.value
        f1s.append(
            mroi.ratio_test(best_scores=best, second_scores=second, is_right=is_right).best_f1
        )
    return f1s


def main() -> None:
    files = routes.frames(_SOURCE.value or common.gardens("day_right"))[: _FRAMES.value]
    height, width = mroi.get_recipe("holistic").image_size
    frames = common.read_frames(files, (height, 2 * width))
    overlaps = [int(x) for x in runner.unless_quick(_OVERLAPS, ["98", "20"])]
    drawn, (axes,) = runner.figure()
    rows = []
    for layer in paper.layers_of(common.weights_for("holistic") or "alexnet", _LAYERS.value):
        f1s = f1_by_overlap(common.load("holistic", layers=(layer,)), frames, overlaps)
        rows.append([layer, *f1s])
        axes.plot(overlaps, f1s, ".-", label=layer)
    axes.set(xlabel="Overlap, %", ylabel="Best F1", xlim=(100, 0), ylim=(0, 1.02))
    axes.legend()
    title = f"Best F1 by overlap, on {len(frames)} frames, within {routes.TOLERANCE.value}"
    runner.table(["Layer", *(f"{overlap}%" for overlap in overlaps)], rows, title)
    runner.save(drawn)


if __name__ == "__main__":
    runner.run(
        main,
        obeys=lambda: [
            *common.flags_for("holistic"),
            *routes.THINNING,
            routes.TOLERANCE,
            *[common.DATA] * (not _SOURCE.value),
        ],
    )
