"""`adapt_extractor`: fits a recipe's heads to a user's own recordings."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.loading import Weights, choose_recipe, load_extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.extraction.saving import check_save_target, save_extractor
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.methods.weighted_cells import WeightedCells, seeded_heads
from mroi_jax.sources.listing import Sources, list_frames
from mroi_jax.sources.reading import OnUnreadable
from mroi_jax.training.examples import Examples, frames_to_view
from mroi_jax.training.head_inputs import HeadInputs

RADIUS = 25.0
MAX_FRAMES = 6000  # Each takes 0.5 MB of memory.
MAX_VIEWS = 1000

_FEWEST_PLACES = 40
_FEWEST_HELD_OUT = 8


@dataclasses.dataclass(frozen=True)
class Adapted:
    """What `adapt_extractor` achieved.

    Attributes:
        extractor: With the new heads, whether or not they were saved.
        recall_before: Recall@1 on the held-out queries, from 0 to 1, as is `recall_after`.
        queries: How many of those there were.
        saved: False if the new heads were worse.
    """

    extractor: Extractor = dataclasses.field(repr=False)
    recall_before: float
    recall_after: float
    queries: int
    saved: bool


def adapt_extractor(
    output: str | os.PathLike[str],
    sources: Sources,
    recipe: str | Recipe = "default",
    *,
    network: str | None = None,
    weights: Weights = None,
    radius: float = RADIUS,
    from_scratch: bool = False,
    overwrite: bool = False,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
    **options: Any,
) -> Adapted:
    """Learns the heads from positions or frame order, and saves an extractor unless it is worse.

    A fifth of the places is held out. It decides when training stops, and judges the result.

    Args:
        output: The folder to write, which `weights` then loads.
        network: A name in the catalogue, in place of the recipe's.
        radius: Within how many metres two frames show the same place.
        from_scratch: Starts from a seeded projection and equal weights, not from fitted heads.
        **options: Those of `SourceOptions`, such as `positions`.
    """
    from mroi_jax.training.heads import fit_heads  # optax is slow to import.

    recipe = choose_recipe(recipe, weights, network=network)
    if not isinstance(recipe.method, WeightedCells):
        raise MroiError(f"{recipe.name} has no heads to learn; adapt default or accurate")
    if not 0 < radius < math.inf:
        raise MroiError(f"the radius is {radius:g}; give more than 0 metres")
    check_save_target(Path(output), overwrite=overwrite)
    frames = list_frames(sources, options=SourceOptions(**options), size=recipe.size_for)
    views = min(MAX_VIEWS, len(frames))
    checked_examples(frames, frames_to_view(frames, views), radius)

    extractor = load_extractor(recipe, weights=weights)
    inputs = HeadInputs.of(extractor, frames, views, on_unreadable=on_unreadable, progress=progress)
    examples = checked_examples(inputs.frames, inputs.viewed, radius)
    start = extractor.parameters
    if from_scratch:
        start = seeded_heads(inputs.guide.shape[-1], recipe.method.seed)
    heads, before, after, queries = fit_heads(inputs, examples, start)
    adapted = dataclasses.replace(extractor, parameters=extractor.parameters | heads)
    if after >= before:
        save_extractor(adapted, output, overwrite=overwrite)
    return Adapted(adapted, before, after, queries, saved=after >= before)


def checked_examples(frames: Sequence[Frame], viewed: np.ndarray, radius: float) -> Examples:
    """Refuses frames from which nothing could be learned, or nothing be held out."""
    if len(frames) > MAX_FRAMES:
        raise MroiError(
            f"{len(frames):,} frames are past the limit of {MAX_FRAMES:,}; "
            "thin them, as with --every_metres 5 or --every_nth 10"
        )
    if frames and not any(x.position or x.number is not None for x in frames):
        raise MroiError(
            "adapting needs to know which frames show the same place, and these have neither "
            "positions nor an order; name a video or a folder, or give --positions"
        )
    too_few = MroiError(
        f"adapting needs {_FEWEST_PLACES} or more different places, of which it holds a fifth out, "
        f"and these {len(frames):,} frames show too few; record more, or indoors lower --radius"
    )
    if len(frames) < _FEWEST_PLACES:
        raise too_few
    examples = Examples.of(frames, viewed, radius)
    counts = [sum(map(len, examples.queries(held_out=side))) for side in (False, True)]
    if min(counts) < _FEWEST_HELD_OUT or examples.is_wrong.mean() < 0.5:
        raise too_few
    return examples
