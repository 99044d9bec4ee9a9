"""Pairs the landmarks of two images that choose each other."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int32, Real


class LandmarkPairs(NamedTuple):
    """For each landmark of a query: its nearest in a place, and whether that one chose it too."""

    partner: Int32[Array, " landmarks *places"]
    distance: Real[Array, " landmarks *places"]
    mutual: Bool[Array, " landmarks *places"]


@functools.partial(jax.jit, static_argnames="axis")
def mutual_nearest(
    distances: Real[Array, " landmarks *others_and_places"],
    mask: Bool[Array, " landmarks *others_and_places"] | None = None,
    *,
    axis: int = 1,
) -> LandmarkPairs:
    """Finds mutual nearest neighbours by any distance, among the pairs that `mask` allows.

    The other image's landmarks lie along `axis`, and any further axes hold more such images.
    Ties go to the lower index.
    """
    is_float = jnp.issubdtype(distances.dtype, jnp.floating)
    never = jnp.inf if is_float else jnp.iinfo(distances.dtype).max
    if mask is not None:
        distances = jnp.where(mask, distances, never)
    distance, partner = _first_minimum(distances, axis)
    chosen_by_other = jnp.moveaxis(_first_minimum(distances, 0)[1], axis % distances.ndim - 1, 0)
    own_index = jax.lax.broadcasted_iota(jnp.int32, partner.shape, 0)
    mutual = jnp.take_along_axis(chosen_by_other, partner, axis=0, mode="clip") == own_index
    return LandmarkPairs(partner, distance, mutual & (distance < never))


def _first_minimum(values: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    """The minimum and its first index, by plain reductions: argmin is 5 times slower on CPU."""
    length = values.shape[axis]
    indices = jax.lax.broadcasted_iota(jnp.int32, values.shape, axis % values.ndim)
    if values.dtype == jnp.int16 and length <= 2**16:
        packed = (values.astype(jnp.int32) << 16 | indices).min(axis=axis)
        return (packed >> 16).astype(jnp.int16), packed & 0xFFFF
    minimum = values.min(axis=axis, keepdims=True)
    # A CPU reduces floats several times quicker than integers.
    first = jnp.where(values == minimum, indices.astype(jnp.float32), length - 1).min(axis=axis)
    return minimum.squeeze(axis), first.astype(jnp.int32)
