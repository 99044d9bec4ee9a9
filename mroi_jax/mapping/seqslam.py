"""Runs SeqSLAM over a stream of frames, holding one sequence's scores at a time."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.kernels.seqslam import NEIGHBOURS, enhance_contrast, sequence_scores
from mroi_jax.kernels.top_k import largest
from mroi_jax.mapping.ranking import Ranking, accept_best
from mroi_jax.mapping.route import Route
from mroi_jax.mapping.shelves import capacity_for, padded


def seqslam_rankings(
    recipe: Recipe, route: Route, frames: Iterable[np.ndarray], length: int, least: float
) -> Iterator[Ranking]:
    """Ranks the places for each frame of one traverse, given its scores by place id.

    An answer waits for the second half of its sequence. Near the ends, sequences are shorter.
    """
    assert recipe.seqslam_frames is not None
    half, capacity = -(-recipe.seqslam_frames // 2), capacity_for(len(route))
    stops = jax.device_put([padded(x, capacity) for x in (route.place_ids, route.traverses)])
    spare = np.full(capacity - len(route), -np.inf, np.float32)
    ordered = (np.append(scores[route.place_ids], spare) for scores in frames)
    first = list(itertools.islice(ordered, 2))
    # Enhanced, every local peak looks alike, and only a sequence can choose among them.
    prepare = enhance_contrast if len(first) > 1 else functools.partial(jnp.maximum, 0)
    rows = map(prepare, itertools.chain(first, ordered))
    nothing = jnp.zeros(capacity)
    window = collections.deque([nothing] * half, maxlen=2 * half + 1)
    for row in itertools.chain(rows, [nothing] * half):
        window.append(row)
        if len(window) == window.maxlen:
            count = sum(held is not nothing for held in window)
            yield jax.device_get(_rank(recipe, list(window), count, *stops, length, least))


@functools.partial(jax.jit, static_argnames=("recipe", "length"))
def _rank(
    recipe: Recipe,
    window: list[jax.Array],
    frames: int,
    place_ids: jax.Array,
    traverses: jax.Array,
    length: int,
    least: float,
) -> Ranking:
    """One minus a score is the original's cost, and the confidence follows its ratio of costs."""
    scores = sequence_scores(jnp.stack(window), traverses) / frames
    scores = jnp.where(place_ids != NO_PLACE, scores, -jnp.inf)
    best, stops = largest(scores, length)
    is_rival = (abs(jnp.arange(len(scores)) - stops[0]) > NEIGHBOURS) | (
        traverses != traverses[stops[0]]
    )
    rival = scores.max(where=is_rival, initial=0)
    found = jnp.where(best > -jnp.inf, place_ids[stops], NO_PLACE)
    best = jnp.where(found != NO_PLACE, best, 0)
    lead = (1 - rival) / jnp.maximum(1 - best, 1e-6)
    confidence = recipe.calibration.confidence(lead, background=jnp.zeros(()))[None]
    return Ranking(found[None], best[None], confidence, accept_best(best[None], confidence, least))
