"""Finds the plain surround of a picture: black bars, or the corners outside a fisheye's circle."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mroi_jax.kernels.resize import Size, resize_area

_PLAIN_GREY_LEVELS = 8
_MOST_OF_A_CELL = 0.1  # The surround's edge is the same in every frame too.


@functools.partial(jax.jit, static_argnames="grid")
def inside_surround(
    pixels: Float[Array, "batch height width 3"], grid: Size
) -> Bool[Array, "batch cells"]:
    """True for the cells that show the scene, which in most pictures is all of them.

    A surround has the colour of the corner and reaches the edge. It also lies on opposite sides
    alike, which sets it apart from a night sky.
    """
    is_plain = abs(pixels - pixels[:, :1, :1]).max(axis=-1) <= _PLAIN_GREY_LEVELS
    is_plain &= is_plain[:, ::-1, ::-1]

    def reaches_edge(axis: int) -> jax.Array:
        steps = jax.lax.broadcasted_iota(jnp.int32, is_plain.shape, axis)
        return steps < steps.min(axis, keepdims=True, where=~is_plain, initial=steps.shape[axis])

    surround = reaches_edge(1) | reaches_edge(2)
    surround |= surround[:, ::-1, ::-1]
    shares = resize_area(surround[..., None].astype(jnp.float32), grid)
    is_scene = shares <= _MOST_OF_A_CELL
    # A picture that is plain in the middle too has no surround.
    is_scene |= ~is_scene[:, grid[0] // 2, grid[1] // 2, None, None]
    return is_scene.reshape(len(pixels), -1)
