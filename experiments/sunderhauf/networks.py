"""Figure 11 and Table VI: hashed conv3 of networks trained on objects, on scenes, and on both.

python -m experiments.sunderhauf.networks [--compare alexnet,places205,hybrid]
"""

from pathlib import Path

from absl import flags

from experiments import common, routes, runner
from experiments.sunderhauf import paper

_COMPARE = flags.DEFINE_list(
    "compare", "alexnet,places205,hybrid", "Names in the catalogue, or paths of weights."
)


def main() -> None:
    pairs = routes.pairs()
    extractors = {}
    for name in _COMPARE.value:
        weights = common.weights_for("lsh-conv3") if name == "alexnet" else name
        extractors[Path(name).name] = common.load("lsh-conv3", weights=weights)
    results = [pair.compare(extractors) for pair in pairs]
    curves = {name: [x[name].curves["ratio_test"] for x in results] for name in extractors}
    paper.compare(pairs, curves, paper.TABLE_VI)


if __name__ == "__main__":
    runner.run(
        main,
        obeys=lambda: [
            *routes.obeyed(),
            *common.flags_for("lsh-conv3") * ("alexnet" in _COMPARE.value),
        ],
    )
