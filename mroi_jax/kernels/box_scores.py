"""Scores two images by their mutually matched boxes. Places are on the last axis."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mroi_jax.kernels.matching import LandmarkPairs

_SHIFT_SIGMA = 0.1  # Of the image's side.

Corners = Float[Array, "4 landmarks places"]


@jax.jit
def shape_score(
    pairs: LandmarkPairs,
    query_boxes: Float[Array, "landmarks 4"],
    place_boxes: Float[Array, "places others 4"],
) -> Float[Array, " places"]:
    """Hou's sum of `1 - d * s`, for cosine distances d. The factor s grows as the shapes differ.

    Boxes are (left, top, right, bottom) edges, as shares of their image.
    """
    factor = _shape_factor(*_paired_corners(pairs, query_boxes, place_boxes))
    return jnp.where(pairs.mutual, 1 - pairs.distance * factor, 0).sum(axis=0)


@jax.jit
def shift_score(
    pairs: LandmarkPairs,
    query_boxes: Float[Array, "landmarks 4"],
    place_boxes: Float[Array, "places others 4"],
) -> Float[Array, " places"]:
    """Sums the pairs' weights, less so the more their shifts disagree. Boxes are as above.

    A pair weighs the square of its similarity, `1 - d`, divided by the shape factor. The score is
    `sqrt(sum(w[i] * w[j] * gaussian(shift[i] - shift[j])))`: the plain sum if all move alike.
    """
    ours, theirs = _paired_corners(pairs, query_boxes, place_boxes)
    similarity = jnp.where(pairs.mutual, jnp.maximum(1 - pairs.distance, 0), 0)
    weights = similarity**2 / _shape_factor(ours, theirs)
    moved = theirs - ours
    x, y = (moved[:2] + moved[2:]) / 2
    squared_gaps = (x[:, None] - x[None]) ** 2 + (y[:, None] - y[None]) ** 2
    support = (weights[:, None] * jnp.exp(squared_gaps / (-2 * _SHIFT_SIGMA**2))).sum(axis=0)
    return jnp.sqrt((weights * support).sum(axis=0))


def _paired_corners(
    pairs: LandmarkPairs, query_boxes: jax.Array, place_boxes: jax.Array
) -> tuple[Corners, Corners]:
    theirs = jnp.take_along_axis(place_boxes.T, pairs.partner[None], axis=1, mode="clip")
    return query_boxes.T[..., None].astype(jnp.float32), theirs.astype(jnp.float32)


def _shape_factor(ours: Corners, theirs: Corners) -> Float[Array, "landmarks places"]:
    our_sides, their_sides = ours[2:] - ours[:2], theirs[2:] - theirs[:2]
    longer = jnp.maximum(jnp.maximum(our_sides, their_sides), 1e-6)  # Padding has no size.
    return jnp.exp(0.5 * (abs(our_sides - their_sides) / longer).sum(axis=0))
