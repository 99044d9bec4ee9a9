"""Products of 8-bit integers, which CPUs with VNNI multiply twice as fast as bfloat16."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int8

from mroi_jax.kernels.products import product

Vector = Array | np.ndarray

_DEVIATIONS_KEPT = 4.5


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


def _as_integers(levels: jax.Array, kernel: jax.Array, input_axis: int = 0) -> jax.Array:
    # VNNI multiplies unsigned by signed bytes. Unless an algorithm is named, JAX widens operands
    # of two types to int32 first, which is 15 times slower.
    algorithm = jax.lax.DotAlgorithmPreset.DEFAULT
    axes = (((1,), (input_axis,)), ((), ()))
    sums = jax.lax.dot_general(levels, kernel, axes, algorithm, preferred_element_type=jnp.int32)
    return sums.astype(jnp.float32)


def _as_floats(levels: jax.Array, kernel: jax.Array) -> jax.Array:
    return product("ri,io->ro", levels, kernel, jnp.bfloat16)  # It holds every byte exactly.


@jax.jit
def unit_levels(vectors: Float[Array, "*batch values"]) -> Int8[Array, "*batch values"]:
    """Rounds unit vectors from a Gaussian projection, whose values all have the same spread."""
    levels = vectors.astype(jnp.float32) * _unit_gain(vectors)
    return levels.round().clip(-127, 127).astype(jnp.int8)


def rough_cosines(
    vectors: Float[Array, "vectors values"], others: Int8[Array, "others values"]
) -> Float[Array, "vectors others"]:
    """For a CPU, with others from `unit_levels`. For 1,024 values they are off by about 0.0005."""
    # One side must be unsigned. A row of zeros measures what its offset adds.
    unsigned = jnp.pad(unit_levels(vectors), ((0, 1), (0, 0))).view(jnp.uint8) ^ 128
    sums = _as_integers(unsigned, others, input_axis=1)
    return (sums[:-1] - sums[-1:]) / _unit_gain(vectors) ** 2


def _unit_gain(vectors: jax.Array) -> float:
    return 127 / _DEVIATIONS_KEPT * math.sqrt(vectors.shape[-1])
