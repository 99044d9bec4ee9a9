"""Matches the landmarks of two images.

Places come on the last axes here, so that every step runs across them in vector registers.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int32, Real, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.hamming import hamming_distances
from mroi_jax.kernels.hashing import WORD_BITS


class LandmarkPairs(NamedTuple):
    """For each landmark of a query: its nearest in a place, and whether that one chose it too."""

    partner: Int32[Array, " landmarks *places"]
    distance: Real[Array, " landmarks *places"]
    mutual: Bool[Array, " landmarks *places"]


@jax.jit
def mutual_nearest(
    distances: Real[Array, "landmarks others *places"],
    mask: Bool[Array, "landmarks others *places"] | None = None,
) -> LandmarkPairs:
    """Finds mutual nearest neighbours by any distance, among the pairs that `mask` allows.

    Ties go to the lower index.
    """
    is_float = jnp.issubdtype(distances.dtype, jnp.floating)
    never = jnp.inf if is_float else jnp.iinfo(distances.dtype).max
    if mask is not None:
        distances = jnp.where(mask, distances, never)
    distance, partner = _first_minimum(distances, axis=1)
    _, chosen_by_other = _first_minimum(distances, axis=0)
    own_index = jax.lax.broadcasted_iota(jnp.int32, partner.shape, 0)
    mutual = jnp.take_along_axis(chosen_by_other, partner, axis=0, mode="clip") == own_index
    return LandmarkPairs(partner, distance, mutual & (distance < never))


def _first_minimum(values: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    """The minimum and its first index, by plain reductions: argmin is 5 times slower on CPU."""
    length = values.shape[axis]
    indices = jax.lax.broadcasted_iota(jnp.int32, values.shape, axis)
    if values.dtype == jnp.int16 and length <= 2**16:
        packed = (values.astype(jnp.int32) << 16 | indices).min(axis=axis)
        return (packed >> 16).astype(jnp.int16), packed & 0xFFFF
    minimum = values.min(axis=axis, keepdims=True)
    return minimum.squeeze(axis), jnp.where(values == minimum, indices, length - 1).min(axis=axis)


@functools.partial(jax.jit, static_argnames="window")
def match_windows(
    query: UInt32[Array, "rows columns words"],
    places: UInt32[Array, "places rows columns words"],
    window: int = 3,
) -> LandmarkPairs:
    """Matches landmarks that are `window` x `window` cells, numbered row by row.

    Two landmarks' distance is the share of differing bits over their aligned cells. Landmarks
    overlap, so the distances between cells are computed once and shared.
    """
    rows, columns, words = query.shape
    if not 1 <= window <= min(rows, columns, *places.shape[1:3]):
        raise MroiError(f"a window of {window} does not fit {query.shape} and {places.shape}")
    place_cells = jnp.moveaxis(places, 0, 2).reshape(-1, words)
    bits = hamming_distances(query.reshape(-1, words), place_cells)
    landmark_bits = window**2 * words * WORD_BITS
    if landmark_bits < 2**15:
        bits = bits.astype(jnp.int16)  # Leaves room to carry an index in the same word.
    bits = bits.reshape(rows, columns, *places.shape[1:3], len(places))
    bits = _slide(_slide(bits, window, axes=(0, 2)), window, axes=(1, 3))
    pairs = mutual_nearest(bits.reshape(bits.shape[0] * bits.shape[1], -1, len(places)))
    return pairs._replace(distance=pairs.distance.astype(jnp.float32) / landmark_bits)


def _slide(values: jax.Array, window: int, axes: tuple[int, int]) -> jax.Array:
    """Sums `window` values along the diagonal of two axes, which moves both landmarks in step."""

    def shifted(offset: int) -> jax.Array:
        part = values
        for axis in axes:
            stop = values.shape[axis] - window + 1 + offset
            part = jax.lax.slice_in_dim(part, offset, stop, axis=axis)
        return part

    return functools.reduce(jnp.add, map(shifted, range(window)))


@jax.jit
def match_score(pairs: LandmarkPairs) -> Float[Array, "*places"]:
    """Sums `1 - 2 * distance` over the mutual pairs, and divides by the number of landmarks.

    For distances that are shares of differing bits: 1 for equal images, near 0 for unrelated ones.
    """
    return jnp.where(pairs.mutual, 1 - 2 * pairs.distance, 0).mean(axis=0)
