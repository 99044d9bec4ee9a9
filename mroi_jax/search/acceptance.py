"""From scores to confidence, and from confidence to `accepted`. docs/decisions.md has the rule."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int32

from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.methods.calibration import confidence_for_rate
from mroi_jax.search.shortlist import Shortlist

# The background is the mean of this part of the rivals, by falling score. Those before it may show
# the right place too, and those after it say little about lookalikes.
_BACKGROUND_BAND = (0.15, 0.5)


class Ranked(NamedTuple):
    """Each query's places, best first, before a rate of false accepts has been chosen."""

    place_ids: Int32[Array | np.ndarray, "batch ranks"]
    scores: Float[Array | np.ndarray, "batch ranks"]
    confidence: Float[Array | np.ndarray, "batch ranks"]


class Ranking(NamedTuple):
    """Each query's best places, best first. Past the last place, ids are -1 and scores are 0."""

    place_ids: Int32[Array | np.ndarray, "batch ranks"]
    scores: Float[Array | np.ndarray, "batch ranks"]
    confidence: Float[Array | np.ndarray, "batch ranks"]
    accepted: Bool[Array | np.ndarray, "batch ranks"]


def decide(ranked: Ranked, false_accepts: float) -> Ranking:
    """Accepts each best place that is confident enough. It works on the host and inside `jit`.

    A blank frame scores 0, and is refused at any rate of false accepts.
    """
    is_best = np.arange(ranked.scores.shape[1])[None] == 0
    is_confident = ranked.confidence >= confidence_for_rate(false_accepts)
    accepted: Any = is_best & is_confident & (ranked.scores > 0)
    return Ranking(*ranked, accepted)


@functools.partial(jax.jit, static_argnames="recipe")
def order_by_score(
    recipe: Recipe, shortlist: Shortlist, scores: Float[Array, "batch ranks"]
) -> Ranked:
    """Sorts the candidates, with ties to the lower id, and gives each its confidence."""
    scores = jnp.where(shortlist.place_ids != NO_PLACE, scores, -jnp.inf)
    own = recipe.method.candidate_count  # A larger top_k must not move the confidence.
    background = _background(scores[:, :own], shortlist.is_distinct[:, :own])
    negated, place_ids = jax.lax.sort((-scores, jnp.asarray(shortlist.place_ids)), num_keys=2)
    scores = jnp.where(place_ids != NO_PLACE, -negated, 0)
    return Ranked(place_ids, scores, recipe.calibration.confidence(scores, background[:, None]))


def _background(
    scores: Float[Array, "batch ranks"], is_distinct: Bool[Array | np.ndarray, "batch ranks"]
) -> Float[Array, " batch"]:
    """What a lookalike scores for each query, or 0 if the map shows none."""
    ranks = jnp.arange(scores.shape[1])[None]
    is_rival = is_distinct & (scores > 0) & (ranks != scores.argmax(axis=1, keepdims=True))
    falling = jax.lax.top_k(jnp.where(is_rival, scores, 0), scores.shape[1])[0]
    start, stop = (share * is_rival.sum(axis=1, keepdims=True) for share in _BACKGROUND_BAND)
    weights = (jnp.minimum(ranks + 1, stop) - jnp.maximum(ranks, start)).clip(min=0)
    return (weights * falling).sum(axis=1) / jnp.maximum(weights.sum(axis=1), 1e-6)
