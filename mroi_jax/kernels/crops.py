"""Cuts boxes out of an image, each resized to one size."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


@functools.partial(jax.jit, static_argnames="side")
def crop_and_resize(
    image: Float[Array, "height width channels"], box_xyxy: Float[Array, " 4"], side: int
) -> Float[Array, "side side channels"]:
    """Resizes an inclusive box to a square, as OpenCV's bilinear filter does with a slice."""
    box = jnp.round(box_xyxy)
    for axis, first, last in ((0, box[1], box[3]), (1, box[0], box[2])):
        centres = (np.arange(side, dtype=np.float32) + 0.5) / side
        source = (first + centres * (last - first + 1) - 0.5).clip(first, last)
        below = jnp.floor(source).astype(jnp.int32)
        share = jnp.expand_dims(source - below, (1 - axis, 2))
        lower, upper = (jnp.take(image, below + step, axis, mode="clip") for step in (0, 1))
        image = lower + (upper - lower) * share
    return image
