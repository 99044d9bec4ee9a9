"""Tells blank frames from those that show something."""

import jax
from jaxtyping import Array, Bool, Float

from mroi_jax.kernels.resize import resize_area

# In a thumbnail this small, sensor noise averages out.
_THUMBNAIL_SIZE = (20, 32)
_DETAIL_GREY_LEVELS = 1.0
_LEAST_SHARE_OF_DETAIL = 0.1


@jax.jit
def shows_something(pixels: Float[Array, "batch height width 3"]) -> Bool[Array, " batch"]:
    """False for a blank frame. A network gives all those one pattern, so they would match.

    Detail is a pixel's difference from its neighbours' mean. Vignetting has none, and a time
    stamp covers too little of the frame.
    """
    small = resize_area(pixels, _THUMBNAIL_SIZE)
    around = small[:, :-2, 1:-1] + small[:, 2:, 1:-1] + small[:, 1:-1, :-2] + small[:, 1:-1, 2:]
    has_detail = abs(small[:, 1:-1, 1:-1] - around / 4).max(axis=-1) >= _DETAIL_GREY_LEVELS
    return has_detail.mean(axis=(1, 2)) >= _LEAST_SHARE_OF_DETAIL
