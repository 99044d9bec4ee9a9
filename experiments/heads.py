"""Fits the heads that ship with a recipe, into mroi_jax/pretrained/heads.npz.

python -m experiments.heads [--recipe NAME]

This is `mroi adapt --from_scratch` on streets, ordinary photos and two buildings at once.
"""

import dataclasses
from pathlib import Path

import numpy as np

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.methods.weighted_cells import seeded_heads
from mroi_jax.pretrained import heads
from mroi_jax.sources.listing import list_frames
from mroi_jax.training.adapting import MAX_VIEWS, RADIUS, checked_examples
from mroi_jax.training.head_inputs import HeadInputs
from mroi_jax.training.heads import Fitted, fit_heads


def london(side: str) -> list[mroi.Frame]:
    """The frames of `london_west/ref` or `query`, with their positions."""
    folder = Path(common.DATA.value, "london_west")
    return list_frames(folder / side, options=mroi.SourceOptions(positions=folder / f"{side}.csv"))


def training_inputs(extractor: mroi.Extractor) -> HeadInputs:
    """London's references come first, and then its queries."""
    data = Path(common.DATA.value)
    # The scenes' names are numbered, but their order is no route.
    scenes = [dataclasses.replace(x, number=None) for x in list_frames(data / "scenes")]
    indoors = list_frames([data / "tower_floors", data / "rtabmap_loop" / "images"])[::2]
    frames = [*london("ref"), *london("query"), *scenes, *indoors]
    return HeadInputs.of(extractor, frames, MAX_VIEWS, progress=True)


def fit_from_scratch(inputs: HeadInputs) -> Fitted:
    start = seeded_heads(inputs.guide.shape[-1], inputs.method.seed)
    return fit_heads(inputs, checked_examples(inputs.frames, inputs.viewed, RADIUS), start)


def main() -> None:
    extractor = common.load(common.RECIPE.value)
    fitted, layer = fit_from_scratch(training_inputs(extractor)), extractor.recipe.layers[-1]
    with np.load(heads.PATH) as shipped:
        arrays = dict(shipped)
    arrays |= {f"{layer}/{name}": x.astype(np.float16) for name, x in fitted.heads.items()}
    np.savez_compressed(heads.PATH, **arrays)
    runner.say(
        f"Recall@1 on {fitted.queries} held-out queries: "
        f"{fitted.before:.1%} with seeded heads, {fitted.after:.1%} with these"
    )


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, *common.recipe_flags()])
