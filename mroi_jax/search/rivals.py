"""Sums up a query's other candidates, against which its best one is judged."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

# Parts of the rivals, by falling score. Those before the first may show the right place too.
BACKGROUND = (0.3, 0.5)
MIDDLE, BOTTOM = (0.4, 0.6), (0.85, 1.0)

_LOWEST_SCORE = 1e-3


def log_scores(scores: jax.Array) -> jax.Array:
    """A *lead* is a difference of these, so it does not depend on the level of the scores."""
    return jnp.log(jnp.maximum(scores, _LOWEST_SCORE))


def all_but_the_best(scores: Float[Array, "batch ranks"]) -> Bool[Array, "batch ranks"]:
    """A place that scores 0 is blank, or absent, and so no rival."""
    is_best = jnp.arange(scores.shape[1])[None] == scores.argmax(axis=1, keepdims=True)
    return (scores > 0) & ~is_best


def means_of_parts(
    values: Float[Array, "batch ranks"],
    is_counted: Bool[Array, "batch ranks"],
    *parts: tuple[float, float],
) -> list[Float[Array, " batch"]]:
    """For each part, such as the top tenth, the mean of the counted values in it, or else 0."""
    falling = jax.lax.top_k(jnp.where(is_counted, values, -jnp.inf), values.shape[1])[0]
    falling = jnp.where(falling > -jnp.inf, falling, 0)
    ranks, count = np.arange(values.shape[1])[None], is_counted.sum(axis=1, keepdims=True)

    def mean(start: float, stop: float) -> jax.Array:
        weights = jnp.minimum(ranks + 1, stop * count) - jnp.maximum(ranks, start * count)
        weights = weights.clip(min=0)
        return (weights * falling).sum(axis=1) / weights.sum(axis=1).clip(min=1e-6)

    return [mean(*part) for part in parts]
