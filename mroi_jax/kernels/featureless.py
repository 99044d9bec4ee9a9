"""Tells frames that could be anywhere: a bare surface, sensor noise, or the sky."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mroi_jax.kernels.blank import detail, has_enough_detail
from mroi_jax.kernels.resize import resize_area

_FINE_SIZE, _COARSE_SIZE = (40, 64), (10, 16)
_OVER_NOISE = 1.2

_SKY_BRIGHTNESS, _SKY_TINT = 140, 4  # Grey levels.
_BLUE_OVER_RED = 30
_SHARE_OF_SKY, _SHARE_OF_BLUE = 0.9, 0.2


@jax.jit
def is_featureless(pixels: Float[Array, "batch height width 3"]) -> Bool[Array, " batch"]:
    """Two such frames match each other far better than they match anything else in a map.

    A scene has more detail at a coarse scale than at a fine one, and noise has less.
    """
    fine = resize_area(pixels, _FINE_SIZE)
    noise = detail(fine).mean(axis=(1, 2), keepdims=True)
    has_shapes = has_enough_detail(resize_area(fine, _COARSE_SIZE), _OVER_NOISE * noise)
    return ~has_shapes | _is_sky(fine)


def _is_sky(pixels: Float[Array, "batch height width 3"]) -> Bool[Array, " batch"]:
    """Nearly all of it is bright and between white and blue, and a good part is blue."""
    red, green, blue = jnp.moveaxis(pixels, -1, 0)
    is_sky = (blue >= _SKY_BRIGHTNESS) & (blue + _SKY_TINT >= green) & (green + _SKY_TINT >= red)
    is_blue = blue - red >= _BLUE_OVER_RED
    shares = [part.mean(axis=(1, 2)) for part in (is_sky, is_blue)]
    return (shares[0] >= _SHARE_OF_SKY) & (shares[1] >= _SHARE_OF_BLUE)
