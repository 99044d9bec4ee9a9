"""Tells blank frames from those that show something."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from mroi_jax.kernels.resize import resize_area

# In a thumbnail this small, sensor noise averages out.
_THUMBNAIL_SIZE = (20, 32)
_DETAIL_GREY_LEVELS = 1.0
_LEAST_SHARE_OF_DETAIL = 0.1


@jax.jit
def shows_something(pixels: Float[Array, "batch height width 3"]) -> Bool[Array, " batch"]:
    """False for a blank frame. A network gives all those one pattern, so they would match."""
    return has_enough_detail(resize_area(pixels, _THUMBNAIL_SIZE))


def has_enough_detail(
    pixels: Float[Array, "batch height width 3"], noise: ArrayLike = 0
) -> Bool[Array, " batch"]:
    """Vignetting has no detail, and a time stamp covers too little of the frame."""
    has_detail = detail(pixels) >= jnp.maximum(noise, _DETAIL_GREY_LEVELS)
    return has_detail.mean(axis=(1, 2)) >= _LEAST_SHARE_OF_DETAIL


def detail(pixels: Float[Array, "batch height width 3"]) -> Float[Array, "batch rows columns"]:
    """Each inner pixel's difference from its neighbours' mean."""
    above, below = pixels[:, :-2, 1:-1], pixels[:, 2:, 1:-1]
    around = above + below + pixels[:, 1:-1, :-2] + pixels[:, 1:-1, 2:]
    return abs(pixels[:, 1:-1, 1:-1] - around / 4).max(axis=-1)
