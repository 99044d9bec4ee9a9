"""Products of 8-bit integers, which CPUs with VNNI multiply twice as fast as bfloat16."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int8

from mroi_jax.kernels.products import product

Vector = Array | np.ndarray


class Int8Kernel(NamedTuple):
    """Weights of `levels * scale`."""

    levels: Int8[Vector, "*inputs outputs"]
    scale: Float[Vector, " outputs"]

    @classmethod
    def of(cls, kernel: np.ndarray, scale_dtype: DTypeLike = np.float32) -> Self:
        """Rounds weights on the host, each output's to its own range."""
        largest = np.abs(kernel).reshape(-1, kernel.shape[-1]).max(axis=0)
        scale = (np.maximum(largest, 1e-20) / 127).astype(scale_dtype)
        return cls(np.rint(kernel / scale).clip(-127, 127).astype(np.int8), scale)

    def as_floats(self) -> jax.Array:
        return jnp.broadcast_to(self.scale, self.levels.shape) * self.levels


class Int8Linear(NamedTuple):
    """Inputs become levels from 0 to 255, as `inputs * gain + offset`, rounded down and clipped."""

    gain: Float[Vector, " inputs"]
    offset: Float[Vector, " inputs"]
    kernel: Int8[Vector, "inputs outputs"]
    scale: Float[Vector, " outputs"]
    bias: Float[Vector, " outputs"]


def quantize(
    kernel: Float[np.ndarray, "inputs outputs"],
    bias: Float[np.ndarray, " outputs"],
    ranges: Float[np.ndarray, "3 inputs"],
) -> Int8Linear:
    """Rounds a layer on the host, given the lowest, mean and highest value of each input.

    Fixed ranges cost no pass over the inputs, and keep each result independent of its batch.
    """
    lowest, mean, highest = ranges
    step = np.maximum(highest - lowest, 1e-6) / 255
    rounded, scale = Int8Kernel.of(kernel * step[:, None])
    # With this bias, rounding the kernel adds no error at the mean input.
    bias = bias + mean @ kernel - (mean - lowest) / step @ rounded * scale
    return Int8Linear(1 / step, 0.5 - lowest / step, rounded, scale, bias)


def int8_linear(
    layer: Int8Linear, inputs: Float[Array, "rows inputs"]
) -> Float[Array, "rows outputs"]:
    """Applies the layer. Gradients pass through the rounding as if it were not there."""
    levels = jnp.clip(inputs * layer.gain[None] + layer.offset[None], 0, 255)
    return rounded_product(levels, layer.kernel) * layer.scale[None] + layer.bias[None]


def levels_of_each(images: Float[Array, " batch *values"]) -> tuple[jax.Array, jax.Array]:
    """Rounds values that are never negative to uint8, and gives the step of each image's levels."""
    highest = images.max(axis=range(1, images.ndim), keepdims=True).astype(jnp.float32)
    steps = jnp.maximum(highest, 1e-20) / 255
    return (images / steps + 0.5).astype(jnp.uint8), steps.ravel()


@jax.custom_jvp
def rounded_product(levels: jax.Array, kernel: jax.Array) -> jax.Array:
    """Multiplies levels from 0 to 255, rounded down, by int8 ones. The sums come as float32."""
    return jax.lax.platform_dependent(
        levels.astype(jnp.uint8), kernel, cpu=_as_integers, default=_as_floats
    )


@rounded_product.defjvp
def _straight_through(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    return rounded_product(*primals), product("ri,io->ro", tangents[0], primals[1], jnp.float32)


def _as_integers(levels: jax.Array, kernel: jax.Array) -> jax.Array:
    # VNNI multiplies unsigned by signed bytes. Unless an algorithm is named, JAX widens operands
    # of two types to int32 first, which is 15 times slower.
    algorithm = jax.lax.DotAlgorithmPreset.DEFAULT
    sums = jax.lax.dot(levels, kernel, precision=algorithm, preferred_element_type=jnp.int32)
    return sums.astype(jnp.float32)


def _as_floats(levels: jax.Array, kernel: jax.Array) -> jax.Array:
    return product("ri,io->ro", levels, kernel, jnp.bfloat16)  # It holds every byte exactly.
