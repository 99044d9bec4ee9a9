"""Figures 2 to 6 and 8, and Tables III and IV: every layer, and SeqSLAM, on each pair.

python -m experiments.sunderhauf.layers [--map FOLDER --queries FOLDER ...]
"""

from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner
from experiments.sunderhauf import paper

_LAYERS = flags.DEFINE_list("layers", [], "By default, all of the paper's that the weights have.")
_SEQUENCE = flags.DEFINE_integer("seqslam_frames", 10, "The paper took 5 on Nordland.")


def seqslam_curve(result: mroi.Evaluation) -> mroi.Curve:
    """Its confidence is its own ratio test, which bars the best match's neighbours."""
    outcomes = result.outcomes
    confidence = [outcome.best.confidence for outcome in outcomes if outcome.best]
    is_right = [outcome.first_right_rank == 1 for outcome in outcomes if outcome.best]
    return mroi.precision_recall(confidence, is_right, definition="rejections")


def main() -> None:
    pairs = routes.pairs()
    layers = paper.layers_of(common.weights_for("holistic") or "alexnet", _LAYERS.value)
    extractors = {layer: common.load("holistic", layers=(layer,)) for layer in layers}
    extractors["seqslam"] = common.load("seqslam", seqslam_frames=_SEQUENCE.value)
    results = [pair.compare(extractors) for pair in pairs]
    curves = {layer: [x[layer].curves["ratio_test"] for x in results] for layer in layers}
    best = [max(curves, key=lambda x: curves[x][row].best_f1) for row in range(len(pairs))]
    curves["seqslam"] = [seqslam_curve(x["seqslam"]) for x in results]
    paper.compare(pairs, curves, paper.TABLE_III)
    runner.table(["Pair", "Best layer"], zip((pair.name for pair in pairs), best, strict=True))


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [*routes.obeyed(), *common.flags_for("holistic")])
