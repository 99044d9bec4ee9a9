"""Figure 9: conv3 hashed to each length, beside the whole layer. Also tests the angle law.

python -m experiments.sunderhauf.hash_length [--map FOLDER --queries FOLDER ...]

Each traverse goes through the network once, and its vectors are hashed in every way.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner
from experiments.sunderhauf import paper
from mroi_jax.kernels.projection import row_blocks

_BITS = flags.DEFINE_list("bits", "256,512,1024,2048,4096,8192", "The lengths.")
_SEEDS = flags.DEFINE_integer("seeds", 5, "How many projections of each kind.")
_KINDS = flags.DEFINE_list("hyperplanes", "structured,dense", "Which kinds.")


class Judged:
    """A pair's conv3 vectors, and the verdict on every query and place."""

    def __init__(self, extractor: mroi.Extractor, pair: routes.Pair) -> None:
        size = extractor.recipe.image_size
        self.queries, self.places = (
            np.asarray(common.describe(extractor, common.read_frames(x, size)).descriptors)[:, 0]
            for x in (pair.queries, pair.places)
        )
        verdicts = pair.verdicts()
        self._right, self._ignored = (
            verdicts == x for x in (mroi.Verdict.RIGHT, mroi.Verdict.IGNORED)
        )
        self.cosines = np.asarray(mroi.project(self.queries, self.places.T))

    def curve(self, scores: np.ndarray) -> mroi.Curve:
        matrix = mroi.ScoreMatrix(
            rows="queries", scores=scores, right=self._right, ignored=self._ignored
        )
        return matrix.ratio_test()

    def hashed(self, project: Callable[[np.ndarray], jnp.ndarray], bits: int) -> np.ndarray:
        """The share of differing bits of every query and place."""
        codes = [mroi.pack_signs(project(vectors)) for vectors in (self.queries, self.places)]
        return np.asarray(mroi.hamming_distances(*codes)) / bits


def draw(kind: str, values: int, bits: int, seed: int) -> Callable[[np.ndarray], jnp.ndarray]:
    """The projection that `lsh-conv3` uses with these settings."""
    if kind == "structured":
        return mroi.StructuredProjection.draw(values, bits, seed=seed)
    matrix = mroi.gaussian_matrix(values, bits, seed=seed, dtype=jnp.bfloat16)
    return functools.partial(mroi.project, matrix=list(map(jnp.asarray, row_blocks(matrix))))


def main() -> None:
    pairs, extractor = routes.pairs(), common.load("holistic-conv3")
    judged = [Judged(extractor, pair) for pair in pairs]
    lengths = [int(bits) for bits in runner.unless_quick(_BITS, ["256"])]
    drawn, plots = runner.figure(columns=len(pairs))
    whole = [x.curve(x.cosines) for x in judged]
    for pair, curve, axes in zip(pairs, whole, plots, strict=True):
        routes.draw_curve(axes, curve, "floats", pair.name)
    whole_f1 = np.array([curve.best_f1 for curve in whole])
    rows: list[list[object]] = [["floats", None, *whole_f1, 1.0, None, None]]

    for kind in _KINDS.value:
        for bits in lengths:
            f1s, gaps = [], []
            for seed in range(runner.unless_quick(_SEEDS, 1)):
                project = draw(kind, extractor.recipe.floats, bits, seed)
                for pair, x, axes in zip(pairs, judged, plots, strict=True):
                    shares = x.hashed(project, bits)
                    curve = x.curve(np.cos(np.pi * shares))
                    f1s.append(curve.best_f1)
                    gaps.append(shares - np.arccos(x.cosines.clip(-1, 1)) / np.pi)
                    if seed == 0 and kind == _KINDS.value[0]:
                        routes.draw_curve(axes, curve, f"{bits} bits", pair.name)
            f1 = np.reshape(f1s, (-1, len(pairs))).mean(axis=0)
            gap = np.concatenate(gaps, axis=None)
            law = float(gap.mean()), float(np.sqrt(np.mean(gap**2)))
            rows.append([kind, bits, *f1, float(np.mean(f1 / whole_f1)), *law])

    rows.append(
        ["Table VI", None, *(paper.figure_for(paper.TABLE_VI, x, "alexnet") for x in pairs)]
    )
    law_columns = ["Differing bits minus angle/π: mean", "Root mean square"]
    header = ["Hyperplanes", "Bits", *(pair.name for pair in pairs), "Share of F1 kept"]
    runner.table([*header, *law_columns], rows, f"Mean best F1, with {pairs[0].rule_in_words}")
    runner.save(drawn)


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [*routes.obeyed(), *common.flags_for("holistic")])
