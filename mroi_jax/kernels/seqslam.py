"""SeqSLAM (Milford and Wyeth 2012), with OpenSeqSLAM's constants."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int32

PATCH = 8
NEIGHBOURS = 5  # On each side: for the contrast enhancement, and barred from second place.
SPEEDS_IN_TENTHS = range(8, 13)

# No value lies further below the mean of its 11 than this many standard deviations.
_LOWEST_DEVIATION = 2 * NEIGHBOURS / (2 * NEIGHBOURS + 1) ** 0.5
_UNRELATED_DIFFERENCE = 2 / np.pi**0.5  # The mean of |a - b| for two standard normal values.
_LANES = 64


@jax.jit
def normalize_patches(
    grey: Float[Array, "batch height width"],
) -> Float[Array, "batch height width"]:
    """Gives every 8x8 patch a mean of 0 and a standard deviation of 1. A flat one becomes 0."""
    batch, height, width = grey.shape
    patches = grey.reshape(batch, height // PATCH, PATCH, width // PATCH, PATCH)
    patches -= patches.mean(axis=(2, 4), keepdims=True)
    deviation = patches.std(axis=(2, 4), keepdims=True, ddof=1)
    # Below this, all that varies is rounding error.
    return (patches / jnp.where(deviation > 1e-3, deviation, jnp.inf)).reshape(grey.shape)


@jax.jit
def difference_score(
    query: Float[Array, " values"], places: Float[Array, "places values"]
) -> Float[Array, " places"]:
    """The sum of absolute differences, scaled to 1 for equal images and 0 for unrelated ones."""
    gaps = abs(places.astype(jnp.float32) - query.astype(jnp.float32)[None])
    # One long reduction is several times slower on CPU.
    parts = len(query) // _LANES if len(query) % _LANES == 0 else 1
    total = functools.reduce(jnp.add, jnp.split(gaps, parts, axis=1)).sum(axis=1)
    return 1 - total / (len(query) * _UNRELATED_DIFFERENCE)


@jax.jit
def enhance_contrast(scores: Float[Array, " places"]) -> Float[Array, " places"]:
    """Standardises each score among its neighbours on the route, and scales it to at most 1.

    A place that was not scored comes in as -inf, and leaves as 0.
    """
    padded = jnp.pad(scores, NEIGHBOURS, constant_values=-jnp.inf)
    window = jnp.stack([padded[start : start + len(scores)] for start in range(2 * NEIGHBOURS + 1)])
    exists = window > -jnp.inf
    mean, deviation = window.mean(axis=0, where=exists), window.std(axis=0, where=exists, ddof=1)
    is_defined = (scores > -jnp.inf) & (deviation > 1e-6)
    return jnp.where(is_defined, (scores - mean) / (deviation * _LOWEST_DEVIATION), 0)


@jax.jit
def sequence_scores(
    enhanced: Float[Array, "frames places"], traverses: Int32[Array, " places"]
) -> Float[Array, " places"]:
    """For the middle frame and each place: the best sum along a straight line through them.

    The original pins a line's first place and reports the fifth after it, whatever the speed.
    So does this. Steps that leave the place's traverse add nothing.
    """
    frames, places = enhanced.shape
    scores = jnp.pad(enhanced, ((0, 0), (frames, frames)))
    owners = jnp.pad(traverses, frames, constant_values=-1)

    def step(frame: int, tenths: int) -> jax.Array:
        start = frames + tenths * frame // 10 - frames // 2
        there = slice(start, start + places)
        return jnp.where(owners[there] == traverses, scores[frame, there], 0)

    lines = [sum(step(frame, tenths) for frame in range(frames)) for tenths in SPEEDS_IN_TENTHS]
    # The three lines through a lone frame tie, so its own scores must decide.
    return jnp.stack(lines).max(axis=0) + 1e-4 * enhanced[frames // 2]
