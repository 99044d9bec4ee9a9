"""Resizing as OpenCV does it: `INTER_AREA` along an axis that shrinks, and else `INTER_LINEAR`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

Size = tuple[int, int]  # Height and width, or rows and columns.


@functools.partial(jax.jit, static_argnames="size")
def resize_area(
    images: Real[Array, "*batch height width channels"], size: tuple[int, int]
) -> Float[Array, "*batch new_height new_width channels"]:
    """Gives each pixel of a `size` = (height, width) grid the mean of the area that it covers.

    An axis that grows is interpolated instead, since a network takes blocks for edges.
    """
    for axis, length in zip((images.ndim - 3, images.ndim - 2), size, strict=True):
        images = _resize_axis(images, axis, length)
    return images.astype(jnp.float32)


def _resize_axis(images: jax.Array, axis: int, length: int) -> jax.Array:
    old_length = images.shape[axis]
    if old_length == length:
        return images
    if old_length < length:
        shape = [length if other == axis else side for other, side in enumerate(images.shape)]
        return jax.image.resize(images.astype(jnp.float32), shape, "linear")
    # Measured in 1/length of an old pixel, every edge is a whole number.
    starts = np.arange(length) * old_length
    stops = starts + old_length
    first = starts // length
    taps = int((-(-stops // length) - first).max())
    shape = [length if other == axis else 1 for other in range(images.ndim)]

    def tap(offset: int) -> jax.Array:
        pixels = first + offset
        overlap = np.minimum(stops, (pixels + 1) * length) - np.maximum(starts, pixels * length)
        weights = (overlap.clip(min=0) / old_length).astype(np.float32).reshape(shape)
        return jnp.take(images, pixels, axis=axis, mode="clip").astype(jnp.float32) * weights

    return functools.reduce(jnp.add, map(tap, range(taps)))
